/** Exposures and events as JSON, written at once so that no later mutation reaches them. */

import { randomUUID } from "node:crypto";
import type { Decision } from "./engine/decision.js";
import type { Attributes } from "./engine/definition.js";
import { type Id, idText } from "./engine/ids.js";
import { isObject, plain } from "./engine/values.js";
import { MAX_BATCH_BYTES } from "./queue.js";

/** As the server receives it. */
export interface ExposureRecord {
  experiment?: string;
  /** In place of `experiment`, where the group is `held_out` or `included`. */
  holdout?: string;
  user_id: string;
  group: string;
  time: string;
  config_version: number;
  attributes?: Record<string, unknown>;
}

/** As the server receives it. */
export interface EventRecord {
  id: string;
  user_id: string;
  time: string;
  name?: string;
  value?: number;
  experiment?: string;
  group?: string;
  config_version?: number;
  attributes?: Record<string, unknown>;
  payload?: unknown;
}

export interface TrackOptions {
  value?: number;
  attributes?: Attributes;
  payload?: unknown;
  /** Without it, the event goes to every experiment that the user was exposed to. */
  experiment?: string;
  group?: string;
  /** Such as an order's number. It is random by default. */
  id?: Id;
  time?: Date;
}

/** The options may stand in the value's place. */
export type TrackArguments = [
  userId: Id,
  name?: string,
  value?: number | TrackOptions,
  options?: TrackOptions,
];

/** What a holdout's members are remembered under. No experiment has such a key. */
export function holdoutName(key: string): string {
  return `holdout/${key}`;
}

export function trackOptions([, , value, options]: TrackArguments): TrackOptions {
  return isObject(value)
    ? { ...value, ...options }
    : { value: value as number | undefined, ...options };
}

export function asAttributes(given: unknown): Record<string, unknown> {
  const attributes = plain(given ?? {});
  if (isObject(attributes) && !(attributes instanceof Map)) return attributes;
  throw new TypeError("attributes must be a plain object");
}

/** Throws for what JSON would hide. The server checks the rest. */
export function newEvent(userId: Id, name: string | undefined, options: TrackOptions): EventRecord {
  const { id, time, value, experiment, group, attributes, payload, ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined)
    throw new TypeError(`${unknown} is no option; put your own data in payload`);
  if (!Number.isFinite(value ?? 0)) throw new TypeError("value must be a finite number");
  return {
    id: id === undefined ? randomUUID() : idText(id, "id"),
    user_id: idText(userId),
    time: time ? time.toISOString() : timeNow(),
    name,
    value,
    experiment,
    group,
    attributes: attributes && asAttributes(attributes),
    payload,
  };
}

// Node 20 cannot write a bigint as JSON, so its digits go in as text that nothing else can hold.
const DIGITS = randomUUID();
const MARKED_DIGITS = new RegExp(`"${DIGITS}(-?\\d+)"`, "g");

export function eventJson(event: EventRecord): string {
  const json = JSON.stringify(event, (_, item: unknown) =>
    typeof item === "bigint" ? DIGITS + String(item) : item instanceof Set ? plain(item) : item,
  );
  if (Buffer.byteLength(json) > MAX_BATCH_BYTES)
    throw new RangeError("one is larger than a batch may be");
  return json.replace(MARKED_DIGITS, "$1");
}

const subjects = new WeakMap<Decision, string>();

/** What a group's exposures share. It is written once, as a decision is built once. */
export function subjectOf(decision: Decision): string {
  let subject = subjects.get(decision);
  if (subject === undefined) {
    const { experiment, group, configVersion } = decision;
    subject = JSON.stringify({ experiment, group, config_version: configVersion });
    subjects.set(decision, subject);
  }
  return subject;
}

/** `subject` is its experiment or holdout, group and config version, as JSON. */
export function exposureJson(
  subject: string,
  userId: string,
  attributes: [string, string][],
): string {
  const rest = attributes.length
    ? `,"attributes":${JSON.stringify(Object.fromEntries(attributes))}`
    : "";
  return `${subject.slice(0, -1)},"user_id":${JSON.stringify(userId)},"time":"${timeNow()}"${rest}}`;
}

let written = { at: 0, text: "" };

/** Writing a time costs as much as a decision, and many records share a millisecond. */
function timeNow(): string {
  const at = Date.now();
  if (at !== written.at) written = { at, text: new Date(at).toISOString() };
  return written.text;
}
