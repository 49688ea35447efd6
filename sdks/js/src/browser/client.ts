/** One user's groups, fetched in one request and kept for the next load. Nothing in it throws. */

import { DAY, warn } from "./connection.js";
import type { Attributes, Id, ReporterOptions, TrackOptions } from "./reporter.js";
import { Reporter } from "./reporter.js";

export interface ClientOptions extends ReporterOptions {
  /** How long to wait for the server when no groups are kept. 3 by default. */
  startTimeoutSeconds?: number;
  /** How long to wait for it before using the kept groups. 0.25 by default. */
  keptTimeoutSeconds?: number;
  /** How often a visible page asks again. 300 by default. */
  pollSeconds?: number;
  /** Called when an answer changes the groups, after `connect` has resolved. */
  onChange?: () => void;
}

export interface AssignOptions {
  /** The group for a user who has none. */
  default?: string;
  /** False where the user will not see the result. */
  expose?: boolean;
}

export interface Decision {
  group: string | null;
  payload: unknown;
  reason: string;
}

interface Assignment extends Decision {
  experiment: string;
  config_version: number;
}

interface Kept {
  /** The user and the attributes, as JSON. */
  who: string;
  at: number;
  assignments?: Assignment[];
}

export class Client {
  readonly #reporter: Reporter;
  readonly #options: ClientOptions;
  readonly #poll: number;
  readonly #toldOf = new Set<string>();
  #user = { user_id: "" as Id, attributes: {} as Attributes };
  #assignments?: Assignment[];
  #onChange?: () => void;
  #asked = 0;
  #answered = 0;

  /** Resolves whether or not the server answers. */
  static async connect(
    url: string,
    token: string,
    userId: Id,
    attributes?: Attributes,
    options: ClientOptions = {},
  ): Promise<Client> {
    const client = new Client(new Reporter(url, token, options), options);
    await client.identify(userId, attributes);
    client.#onChange = options.onChange;
    return client;
  }

  private constructor(reporter: Reporter, options: ClientOptions) {
    this.#reporter = reporter;
    this.#options = options;
    const poll = () => {
      if (!document.hidden) void this.refresh();
    };
    reporter.listen("online", poll);
    reporter.listen("visibilitychange", poll);
    this.#poll = setInterval(poll, (options.pollSeconds ?? 300) * 1_000);
  }

  /** Changes the user or the attributes, and waits for their groups as `connect` does. */
  async identify(userId: Id, attributes: Attributes = {}): Promise<void> {
    const { startTimeoutSeconds = 3, keptTimeoutSeconds = 0.25 } = this.#options;
    const kept = this.#reporter.connection.shelf.get("groups") as Kept | undefined;
    let who = '{"user_id":null}';
    try {
      who = JSON.stringify({ user_id: userId, attributes });
    } catch (error) {
      warn(error);
    }
    this.#user = JSON.parse(who) as { user_id: Id; attributes: Attributes };
    this.#assignments =
      kept?.who === who && kept.at > Date.now() - DAY ? kept.assignments : undefined;
    this.#answered = this.#asked; // Answers that are under way are the last user's.
    const seconds = this.#assignments ? keptTimeoutSeconds : startTimeoutSeconds;
    await Promise.race([this.refresh(), new Promise((done) => setTimeout(done, seconds * 1_000))]);
  }

  /** The user's group, if they have one. Reading it is the exposure. */
  assign(experiment: string, options: AssignOptions = {}): Decision {
    const found = this.#assignments?.find((each) => each.experiment === experiment);
    const { user_id, attributes } = this.#user;
    if (found?.reason === "assigned" && found.group && options.expose !== false)
      this.#reporter.expose(experiment, found.group, found.config_version, user_id, attributes);
    // A request for all groups does not show that code still reads an experiment that is over.
    if (found && ["stopped", "winner"].includes(found.reason) && !this.#toldOf.has(experiment)) {
      this.#toldOf.add(experiment);
      void this.#reporter.connection.post("assign", { experiment, user_id, expose: false });
    }
    return {
      group: found?.group ?? options.default ?? null,
      payload: found?.payload ?? null,
      reason: found?.reason ?? (this.#assignments ? "unknown_experiment" : "no_config"),
    };
  }

  /** Records an event, with the user's attributes, among which may be an experiment's unit. */
  track(name: string, value?: number | TrackOptions, options?: TrackOptions): void {
    const given = { ...(typeof value === "object" ? value : { value }), ...options };
    const attributes = { ...this.#user.attributes, ...given.attributes };
    this.#reporter.track(this.#user.user_id, name, { ...given, attributes });
  }

  /** Asks the server now. True if it answered. */
  async refresh(): Promise<boolean> {
    const [{ connection }, turn] = [this.#reporter, ++this.#asked];
    const [status, answer] = await connection.post<Partial<Kept>>("assign/all", this.#user);
    const assignments = answer?.assignments;
    // A token that is refused has no groups, not even kept ones.
    if (turn > this.#answered && (assignments || status === 401 || status === 403)) {
      const before = JSON.stringify(this.#assignments);
      [this.#answered, this.#assignments] = [turn, assignments];
      const kept: Kept = { who: JSON.stringify(this.#user), at: Date.now(), assignments };
      connection.shelf.set("groups", kept);
      if (this.#onChange && JSON.stringify(assignments) !== before) queueMicrotask(this.#onChange);
    }
    return !!assignments;
  }

  /** Whether all that waited has gone. What has not is tried again. */
  flush(): Promise<boolean> {
    return this.#reporter.flush();
  }

  /** Flushes, and stops polling. */
  close(): Promise<boolean> {
    clearInterval(this.#poll);
    return this.#reporter.close();
  }
}
