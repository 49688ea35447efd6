/** Tells the server which config this process holds, what it dropped, and what stale code asks. */

import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { MEANINGS } from "./engine/definition.js";
import type { Log } from "./log.js";
import type { Poller } from "./poller.js";
import type { Kind } from "./spool.js";
import { type Answer, type Request, VERSION } from "./transport.js";

const HEARTBEAT_MILLISECONDS = 30_000;
const MAX_EXPERIMENTS = 1_000;

export class Reporter {
  readonly dropped = { exposures: 0, events: 0 };
  /** The experiments that are over, and were asked for since the server was last told. */
  readonly asked = new Set<string>();
  private readonly drops = {
    exposures: new Map<string, number>(),
    events: new Map<string, number>(),
  };
  private readonly id = randomUUID();
  private sequence = 0;
  private lastTold = "";
  private dueAt = 0;
  private asksDueAt = 0;

  constructor(
    private readonly name: string,
    private readonly poller: Poller,
    private readonly log: Log,
  ) {}

  /** Counts one record that will not reach the server. */
  drop(kind: Kind, experiment: unknown, why: string, detail = ""): void {
    // The empty key stands for a record that named no experiment.
    const key =
      typeof experiment === "string" && /^[ -~]{1,128}$/.test(experiment) ? experiment : "";
    const counts = this.drops[kind];
    if (counts.has(key) || counts.size < MAX_EXPERIMENTS)
      counts.set(key, (counts.get(key) ?? 0) + 1);
    this.dropped[kind] += 1;
    this.log.warn(kind + why, `Dropping ${kind}, because ${why}${detail}`);
  }

  /** Null unless something has changed or the heartbeat is due. */
  report(closed: boolean): Request | null {
    const state = {
      store_id: this.poller.config?.storeId,
      config_version: this.poller.config?.version,
      closed,
      dropped_exposures: Object.fromEntries(this.drops.exposures),
      dropped_events: Object.fromEntries(this.drops.events),
    };
    if (JSON.stringify(state) === this.lastTold && performance.now() < this.dueAt) return null;
    [this.lastTold, this.dueAt] = [JSON.stringify(state), 0];
    const { id, name } = this;
    const identity = {
      id,
      name,
      host: hostname().slice(0, 200),
      version: [VERSION, ...MEANINGS].join("+"),
    };
    return {
      path: "/v1/clients",
      body: JSON.stringify({ ...identity, ...state, sequence: ++this.sequence }),
    };
  }

  /** One that is lost is not sent again, as code that still asks will ask again. */
  asks(closed: boolean): Request | null {
    if (!this.asked.size || (!closed && performance.now() < this.asksDueAt)) return null;
    const body = JSON.stringify({ experiments: [...this.asked] });
    this.asked.clear();
    this.asksDueAt = performance.now() + HEARTBEAT_MILLISECONDS;
    return { path: "/v1/asks", body };
  }

  confirm(answer: Answer): void {
    if (answer.status === 204) this.dueAt = performance.now() + HEARTBEAT_MILLISECONDS;
  }
}
