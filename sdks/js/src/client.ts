/** The client. `connect` rejects bad settings, and nothing else in it throws. */

import { basename, extname, resolve } from "node:path";
import { inspect } from "node:util";
import type { Config } from "./config.js";
import { type Decision, noGroup } from "./engine/decision.js";
import type { Attributes, Definition } from "./engine/definition.js";
import { holdoutSide, segmentsOf } from "./engine/exposures.js";
import { type Id, idText, isStorable, unitOf } from "./engine/ids.js";
import { cause, Log, type Logger } from "./log.js";
import { Poller } from "./poller.js";
import { RecentExposures } from "./recent-exposures.js";
import {
  asAttributes,
  holdoutName,
  newEvent,
  eventJson,
  exposureJson,
  subjectOf,
  trackOptions,
} from "./records.js";
import type { EventRecord, ExposureRecord, TrackArguments } from "./records.js";
import { Reporter } from "./reporter.js";
import { Sender } from "./sender.js";
import { flushAtShutdown, skipAtShutdown } from "./shutdown.js";
import { type Kind, Spool } from "./spool.js";
import { inTime, Transport } from "./transport.js";

export interface ClientOptions {
  /** Labels this service on the health pages. The program's name by default. */
  name?: string;
  /** A file for the last good config, to start from during an outage. */
  snapshotPath?: string;
  /** Where the client makes its private folder for unsent records. `~/.local/state` by default. */
  spoolDir?: string;
  /** 2 by default. */
  pollSeconds?: number;
  /** How long `connect` and `refresh` wait for a poll. 3 by default. */
  startTimeoutSeconds?: number;
  /** How many exposures may wait, and as many events. 500,000 by default. */
  maxQueued?: number;
  /** Gets each exposure exactly as it will be sent. */
  onExposure?: (exposure: ExposureRecord) => unknown;
  /** Gets each event exactly as it will be sent. */
  onEvent?: (event: EventRecord) => unknown;
  /** `console` by default. */
  logger?: Logger;
}

export interface AssignOptions {
  /** The group for a user who has none. */
  default?: string;
  /** False where the user will not see the result. */
  expose?: boolean;
}

/** Decides locally, from a config that it polls. Connect once, and share the client. */
export abstract class Client {
  /** Waits for the first poll, but resolves whether or not the server answers. */
  static async connect(url: string, token: string, options: ClientOptions = {}): Promise<Client> {
    const client = new ConnectedClient(url, token, options);
    await client.start();
    return client;
  }

  /** Null while there is no config, and every answer is the default. */
  abstract readonly configVersion: number | null;
  /** Seconds since the server last confirmed the config. Null if it has yet to. */
  abstract readonly configAge: number | null;
  /** How many records of this client will not reach the server. */
  abstract readonly dropped: { exposures: number; events: number };

  /** The user's group, if they have one. `reason` says why. */
  abstract assign(
    experiment: string,
    userId: Id,
    attributes?: Attributes | null,
    options?: AssignOptions,
  ): Decision;
  /** Records an event. */
  abstract track(...event: TrackArguments): void;
  /** Polls now. True if that succeeded in time. */
  abstract refresh(timeoutSeconds?: number): Promise<boolean>;
  /** Waits for what is recorded by now, or until nothing is confirmed for 5 s. False if some waits. */
  abstract flush(timeoutSeconds?: number): Promise<boolean>;
  /** Flushes and stops. Afterwards `assign` answers from the last config, and records are dropped. */
  abstract close(timeoutSeconds?: number): Promise<void>;

  private failedAt = -Infinity;

  /** For a process that is frozen between requests. After a failure it waits for no poll that long. */
  async refreshIfOlder(seconds: number): Promise<void> {
    const isOld = (this.configAge ?? Infinity) > seconds;
    if (isOld && Date.now() - this.failedAt > seconds * 1000 && !(await this.refresh()))
      this.failedAt = Date.now();
  }
}

class ConnectedClient extends Client {
  private readonly log: Log;
  private readonly transport: Transport;
  private readonly poller: Poller;
  private readonly reporter: Reporter;
  private readonly sender: Sender;
  private readonly exposed = new RecentExposures();
  /** For each experiment, when this client first exposed someone to its latest phase. */
  private readonly phases = new Map<string, { phase: number | null; since: number }>();
  private closing?: Promise<void>;

  constructor(
    url: string,
    token: string,
    private readonly options: ClientOptions,
  ) {
    super();
    const { name = programName(), snapshotPath, pollSeconds = 2, maxQueued = 500_000 } = options;
    if (!isStorable(name) || name.length > 200)
      throw new TypeError("name must be text of at most 200 characters");
    if (!(pollSeconds > 0 && pollSeconds <= 1e6))
      throw new RangeError("pollSeconds must be above 0 and at most a million");
    if (!(maxQueued > 0)) throw new RangeError("maxQueued must be above 0");
    const path = snapshotPath ? resolve(snapshotPath) : undefined;
    this.log = new Log(options.logger ?? console);
    this.transport = new Transport(url, token);
    // A store that was replaced lacks exposures that were sent, so they may be sent again.
    this.poller = new Poller(this.transport, this.log, pollSeconds, path, () => {
      this.exposed.clear();
    });
    this.reporter = new Reporter(name, this.poller, this.log);
    const forget = ({ experiment, holdout = "", user_id }: ExposureRecord) => {
      this.exposed.forget(experiment ?? holdoutName(holdout), user_id);
    };
    const spool = new Spool(
      options.spoolDir ? resolve(options.spoolDir) : undefined,
      this.transport.url,
      this.log,
    );
    const storeId = () => this.poller.config?.storeId;
    this.sender = new Sender(
      this.transport,
      this.reporter,
      this.log,
      maxQueued,
      forget,
      spool,
      storeId,
    );
  }

  async start(): Promise<void> {
    await this.refresh();
    flushAtShutdown(this.sender);
    void this.sender.send();
  }

  get configVersion() {
    return this.poller.config?.version ?? null;
  }

  get configAge() {
    return this.poller.confirmedAt === null ? null : (Date.now() - this.poller.confirmedAt) / 1000;
  }

  get dropped() {
    return { ...this.reporter.dropped };
  }

  assign(
    key: string,
    userId: Id,
    attributes?: Attributes | null,
    options?: AssignOptions,
  ): Decision {
    const decision = this.decide(key, userId, attributes, options?.expose ?? true);
    return decision.group === null && options?.default !== undefined
      ? { ...decision, group: options.default }
      : decision;
  }

  track(...given: TrackArguments): void {
    let options;
    try {
      options = trackOptions(given);
      const [event, { config }] = [newEvent(given[0], given[1], options), this.poller];
      if (config && (!options.time || this.wasInPhase(event, options.time, config)))
        this.address(event, config);
      this.record("events", eventJson(event));
    } catch (error) {
      this.reporter.drop("events", options?.experiment, "they are invalid: ", cause(error));
    }
  }

  async refresh(timeoutSeconds = this.options.startTimeoutSeconds ?? 3): Promise<boolean> {
    return (await inTime(this.poller.refresh(), timeoutSeconds * 1000)) ?? false;
  }

  flush(timeoutSeconds?: number): Promise<boolean> {
    return this.sender.flush(timeoutSeconds && timeoutSeconds * 1000);
  }

  close(timeoutSeconds?: number): Promise<void> {
    this.poller.stop();
    return (this.closing ??= this.sender.close(timeoutSeconds && timeoutSeconds * 1000).then(() => {
      skipAtShutdown(this.sender);
      this.transport.close();
    }));
  }

  private decide(key: string, userId: Id, given: unknown, expose: boolean): Decision {
    const { config } = this.poller;
    try {
      if (!config) {
        this.log.warn(
          "no config",
          `assign() gives defaults, as there is no config: ${this.poller.problem}`,
        );
        return noGroup(key, "no_config", 0);
      }
      const experiment = config.experiment(key);
      if (!experiment) {
        const shown = inspect(key, { maxStringLength: 200 });
        this.log.warn(shown, `assign() gave the default, as the config has no experiment ${shown}`);
        return noGroup(key, "unknown_experiment", config.version);
      }
      const [id, attributes] = [idText(userId), asAttributes(given)];
      if (experiment.isOver) this.reporter.asked.add(key);
      const decision = experiment.decide(id, attributes, Date.now);
      if (expose) this.expose(experiment.definition, decision, id, attributes);
      return decision;
    } catch (error) {
      this.log.warn(cause(error), `assign() gave the default: ${cause(error)}`);
      return noGroup(key, "invalid_input", config?.version ?? 0);
    }
  }

  private expose(
    definition: Definition,
    decision: Decision,
    userId: string,
    attributes: Attributes,
  ): void {
    const { key, unit, segments, holdout } = definition;
    const { group, phase, reason, configVersion } = decision;
    const unitId = unit && unitOf(unit, userId, attributes);
    const ofUnit: [string, string][] = unit && unitId ? [[unit, unitId]] : [];
    const seen = unit ? { group, phase, unitId } : decision;
    if (reason === "assigned" && this.exposed.add(key, userId, seen)) {
      if (this.phases.get(key)?.phase !== phase) this.phases.set(key, { phase, since: Date.now() });
      const reported = segments ? [...segmentsOf(segments, attributes), ...ofUnit] : ofUnit;
      this.record("exposures", exposureJson(subjectOf(decision), userId, reported));
    }
    const side = holdout && holdoutSide(definition, reason);
    if (!side) return;
    const membership = { group: side + holdout.salt, phase: null, unitId };
    if (this.exposed.add(holdoutName(holdout.key), userId, membership)) {
      const subject = { holdout: holdout.key, group: side, config_version: configVersion };
      this.record("exposures", exposureJson(JSON.stringify(subject), userId, ofUnit));
    }
  }

  /** Otherwise this config says nothing about what a user saw at that time. */
  private wasInPhase(event: EventRecord, time: Date, config: Config): boolean {
    const key = event.experiment ?? "";
    const phase = config.experiment(key)?.definition.phase;
    const since = this.phases.get(key)?.since ?? Infinity;
    return this.exposed.get(key, event.user_id)?.phase === phase && time.getTime() >= since;
  }

  /** Gives an event that names an experiment the group and the unit that its user has here. */
  private address(event: EventRecord, config: Config): void {
    event.config_version = config.version;
    const experiment = config.experiment(event.experiment ?? "");
    if (!experiment) return;
    const { key, unit } = experiment.definition;
    const seen = this.exposed.get(key, event.user_id);
    if (unit && seen?.unitId && unitOf(unit, event.user_id, event.attributes ?? {}) === null) {
      event.attributes = { ...event.attributes, [unit]: seen.unitId };
    }
    const { reason, group, phase } = experiment.decide(
      event.user_id,
      event.attributes ?? {},
      Date.now,
    );
    if (reason === "assigned") event.group ??= group ?? undefined;
    // The user passed the targeting when exposed, so the event need not repeat those attributes.
    else if (reason === "not_targeted" && seen?.phase === phase)
      event.group ??= seen.group ?? undefined;
  }

  private record(kind: Kind, line: string): void {
    const callback = kind === "events" ? this.options.onEvent : this.options.onExposure;
    if (!this.sender.add(kind, line) || !callback) return;
    // The promise catches what a callback throws, whether it is async or not.
    new Promise((done) => {
      done(callback(JSON.parse(line) as ExposureRecord & EventRecord));
    }).catch((error: unknown) => {
      this.log.warn(`callback ${kind}`, `The callback for ${kind} failed: ${cause(error)}`);
    });
  }
}

function programName(): string {
  const program = process.argv[1] ?? "node";
  return (process.env.npm_package_name ?? basename(program, extname(program))).slice(0, 200);
}
