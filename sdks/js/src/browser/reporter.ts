/**
 * Sends a page's exposures and events.
 *
 * Each is shelved at once under a name of its own, so tabs never overwrite each other, and stays
 * until the server has confirmed it. Any tab or later load may send it, as a repeat counts once.
 */

import { Connection, DAY, warn } from "./connection.js";

export type Id = string | number;
export type Attributes = Record<string, unknown>;

export interface ReporterOptions {
  /** `localStorage` by default. With null, nothing outlasts the page. */
  storage?: Storage | null;
}

export interface TrackOptions {
  value?: number;
  attributes?: Attributes;
  payload?: unknown;
  /** Without it, the event goes to every public experiment that the user was exposed to. */
  experiment?: string;
  /** Such as an order's number. It is random by default. */
  id?: Id;
}

/** What is needed of OpenFeature's evaluation details. */
interface Evaluation {
  flagKey: string;
  variant?: string;
  flagMetadata: Attributes;
}

type Kind = "exposures" | "events";

const MAX_WAITING = 1_000;
const MAX_BATCH_RECORDS = 100;
// A closing page may have 64 kB under way, for both kinds.
const MAX_BATCH_BYTES = 30_000;

export class Reporter {
  /** @internal */
  readonly connection: Connection;
  /** For `OpenFeature.addHooks`. It reports an exposure when a flag is read. */
  readonly hook = {
    after: (
      { context }: { context: Attributes },
      { flagKey, variant, flagMetadata }: Evaluation,
    ) => {
      const { targetingKey, ...attributes } = context;
      // While the context changes, the provider still gives the last user's flags.
      if (variant && flagMetadata.user_id === String(targetingKey))
        this.expose(flagKey, variant, flagMetadata.config_version, targetingKey, attributes);
    },
  };
  readonly #exposed = new Set<string>();
  readonly #underWay = new Set<string>();
  readonly #open = new AbortController();
  #round = Promise.resolve(true);
  #retry?: number;
  #pause = 1_000;

  constructor(url: string, token: string, options: ReporterOptions = {}) {
    this.connection = new Connection(url, token, options.storage);
    // A page that is hidden may never run again, so this waits for no earlier round.
    for (const type of ["online", "pagehide", "visibilitychange"])
      this.listen(type, () => void this.#sendAll());
    void this.flush();
  }

  /** Records an event. The options may stand in the value's place. */
  track(userId: Id, name: string, value?: number | TrackOptions, options?: TrackOptions): void {
    const given = { ...(typeof value === "object" ? value : { value }), ...options };
    // JSON would turn NaN into no value.
    if (Number.isFinite(given.value ?? 0))
      this.#add("events", { ...given, id: given.id ?? randomId(), user_id: userId, name });
    else warn("an event's value must be a finite number");
  }

  /** Whether all that waited has gone. What has not is tried again. */
  flush(): Promise<boolean> {
    return (this.#round = this.#round.then(() => this.#sendAll(true)));
  }

  /** Flushes, and stops listening and retrying. */
  close(): Promise<boolean> {
    this.#open.abort();
    return this.flush();
  }

  /** @internal */
  listen(type: string, listener: () => void): void {
    addEventListener(type, listener, { signal: this.#open.signal });
  }

  /** @internal */
  expose(experiment: string, group: string, version: unknown, user: unknown, given: Attributes) {
    const exposure = { experiment, group, config_version: version, user_id: user };
    this.#add("exposures", { ...exposure, attributes: given });
  }

  #add(kind: Kind, record: object): void {
    const { shelf } = this.connection;
    try {
      const text = JSON.stringify(record);
      if (this.#exposed.has(text)) return;
      if (bytes(text) > MAX_BATCH_BYTES) throw new Error("a record is over 30 kB");
      if (shelf.names(kind).length >= MAX_WAITING) throw new Error("too many records wait");
      shelf.set(`${kind} ${Date.now()} ${randomId()}`, text);
      if (kind === "exposures") this.#exposed.add(text);
      if (this.#retry === undefined) void this.flush();
    } catch (error) {
      warn(error);
    }
  }

  async #sendAll(mayWait = false): Promise<boolean> {
    const sent = await Promise.all([
      this.#send("exposures", mayWait),
      this.#send("events", mayWait),
    ]);
    const isDone = sent.every(Boolean);
    clearTimeout(this.#retry);
    this.#retry = undefined;
    this.#pause = isDone ? 1_000 : Math.min(2 * this.#pause, 60_000);
    if (!isDone && !this.#open.signal.aborted)
      this.#retry = setTimeout(() => void this.flush(), this.#pause * (1 - Math.random() / 2));
    return isDone;
  }

  async #send(kind: Kind, mayWait: boolean): Promise<boolean> {
    const { connection } = this;
    // An empty batch asks the time.
    if (mayWait && connection.skew === undefined && connection.shelf.names(kind).length)
      await connection.post(kind, { [kind]: [] });
    for (let batch; (batch = this.#nextBatch(kind)).size;) {
      const [names, skew] = [[...batch.keys()], connection.skew ?? 0];
      for (const name of names) this.#underWay.add(name);
      const [status, receipt] = await connection.post<{ rejected?: { message: string }[] }>(kind, {
        [kind]: [...batch.values()],
      });
      for (const name of names) this.#underWay.delete(name);
      if (!receipt?.rejected && ![400, 413, 422].includes(status)) return false;
      // They may have been refused for the times that the old skew gave them.
      if (receipt?.rejected?.length && connection.skew !== skew) return false;
      for (const { message } of receipt?.rejected ?? []) warn(message);
      for (const name of names) connection.shelf.remove(name);
    }
    return true;
  }

  #nextBatch(kind: Kind): Map<string, object> {
    const { shelf, skew = 0 } = this.connection;
    const batch = new Map<string, object>();
    let size = 0;
    for (const name of shelf.names(kind)) {
      const [text, time] = [shelf.get(name), Number(name.split(" ")[1])];
      if (typeof text !== "string" || !(time > Date.now() - DAY)) shelf.remove(name);
      else if (!this.#underWay.has(name)) {
        if (batch.size === MAX_BATCH_RECORDS || (size += bytes(text)) > MAX_BATCH_BYTES) break;
        batch.set(name, { ...(JSON.parse(text) as object), time: new Date(time + skew) });
      }
    }
    return batch;
  }
}

function bytes(text: string): number {
  return new TextEncoder().encode(text).length;
}

// `randomUUID` is missing from pages that are not served over HTTPS.
function randomId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
