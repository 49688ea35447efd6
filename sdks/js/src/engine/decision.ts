/** Why the user has this group, or none. Listed in the order in which they are checked. */
export type Reason =
  | "no_config"
  | "invalid_input"
  | "unknown_experiment"
  | "unsupported"
  | "assigned_elsewhere"
  | "draft"
  | "paused"
  | "stopped"
  | "winner"
  | "archived"
  | "not_started"
  | "ended"
  | "override"
  | "no_unit"
  | "holdout"
  | "not_targeted"
  | "outside_layer"
  | "outside_traffic"
  | "assigned";

export interface Decision {
  readonly experiment: string;
  readonly group: string | null;
  /** Each read gives a copy of your own. */
  readonly payload: unknown;
  readonly reason: Reason;
  readonly configVersion: number;
  readonly saltFingerprint: string | null;
  readonly phase: number | null;
}

export function noGroup(experiment: string, reason: Reason, configVersion: number): Decision {
  const nothing = { group: null, payload: null, saltFingerprint: null, phase: null };
  return { experiment, reason, configVersion, ...nothing };
}

/** A decision holds nothing about the user, so it is built once, and no caller can change it. */
export function shared(fields: Decision): Decision {
  // A payload reads as `JSON.parse` would give it: a bigint would break the caller's own JSON.
  const text = JSON.stringify(fields.payload, (_, item: unknown) =>
    typeof item === "bigint" ? Number(item) : item,
  );
  const copy = (): unknown => JSON.parse(text);
  const decision = { ...fields, payload: copy() };
  if (/^[[{]/.test(text)) Object.defineProperty(decision, "payload", { get: copy });
  return Object.freeze(decision);
}
