export { type AssignOptions, Client, type ClientOptions } from "./client.js";
export type { Decision, Reason } from "./engine/decision.js";
export type { Attributes } from "./engine/definition.js";
export type { Id } from "./engine/ids.js";
export type { Logger } from "./log.js";
export type { EventRecord, ExposureRecord, TrackOptions } from "./records.js";
