/** A stand-in for `Client` in your own tests. It starts no timer and opens no connection. */

import { type AssignOptions, Client } from "./client.js";
import { type Decision, noGroup, shared } from "./engine/decision.js";
import type { Attributes } from "./engine/definition.js";
import { type Id, idText, unitOf, USER_ID } from "./engine/ids.js";
import {
  asAttributes,
  eventJson,
  type EventRecord,
  newEvent,
  type TrackArguments,
  type TrackOptions,
  trackOptions,
} from "./records.js";

export interface ForceOptions {
  /** A user's id or a unit's. Without it, the group is for all others. */
  userId?: Id;
  payload?: unknown;
  /** Once it is named, a call without that attribute gets no group. */
  unit?: string;
}

/**
 * Gives the groups that you force, and otherwise the default.
 *
 * Bad input throws here, so that the test shows what production would only log.
 */
export class FakeClient extends Client {
  readonly configVersion = 0;
  readonly configAge = 0;
  readonly dropped = { exposures: 0, events: 0 };
  readonly exposures: { experiment: string; userId: string; group: string }[] = [];
  readonly events: ({ userId: string; name?: string } & TrackOptions)[] = [];
  private readonly forced = new Map<string, Decision>();
  private readonly units = new Map<string, string>();

  /** A `group` of null keeps the user out. */
  force(
    experiment: string,
    group: string | null,
    { userId, payload = null, unit }: ForceOptions = {},
  ): void {
    const reason = group === null ? "outside_traffic" : "assigned";
    const decision = shared({ ...noGroup(experiment, reason, 0), group, payload });
    this.forced.set(`${experiment}\0${userId === undefined ? "" : idText(userId)}`, decision);
    if (unit !== undefined) this.units.set(experiment, unit);
  }

  assign(
    experiment: string,
    id: Id,
    attributes?: Attributes | null,
    options?: AssignOptions,
  ): Decision {
    const userId = idText(id);
    const unitId = unitOf(this.units.get(experiment) ?? USER_ID, userId, asAttributes(attributes));
    const candidates = unitId === null ? [userId] : [userId, unitId, ""];
    const decision =
      candidates.map((whom) => this.forced.get(`${experiment}\0${whom}`)).find(Boolean) ??
      noGroup(experiment, unitId === null ? "no_unit" : "unknown_experiment", 0);
    const { group } = decision;
    if (group === null) return { ...decision, group: options?.default ?? null };
    const isKnown = this.exposures.some(
      (e) => e.experiment === experiment && e.userId === userId && e.group === group,
    );
    if ((options?.expose ?? true) && !isKnown) this.exposures.push({ experiment, userId, group });
    return decision;
  }

  track(...given: TrackArguments): void {
    const options = trackOptions(given);
    const sent = JSON.parse(eventJson(newEvent(given[0], given[1], options))) as EventRecord;
    const { user_id: userId, name, attributes, payload } = sent;
    const fields = Object.entries<unknown>({ name, ...options, attributes, payload }).filter(
      ([, value]) => value !== undefined,
    );
    this.events.push({ userId, ...structuredClone(Object.fromEntries(fields)) });
  }

  refresh(): Promise<boolean> {
    return Promise.resolve(true);
  }

  flush(): Promise<boolean> {
    return Promise.resolve(true);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}
