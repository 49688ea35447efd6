export { type AssignOptions, Client, type ClientOptions, type Decision } from "./client.js";
export type { Attributes, Id, ReporterOptions, TrackOptions } from "./reporter.js";
export { Reporter } from "./reporter.js";
