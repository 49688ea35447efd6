/** The JSON that `/v1/config` serves. docs/hashing.md specifies it. */

export type Attributes = object;
/** Includes its start and excludes its end. */
export type Range = [number, number];

export interface AttributeTest {
  attribute: string;
  op: string;
  value?: unknown;
}
export type Condition = AttributeTest | { all: Condition[] } | { any: Condition[] };

export interface Hash {
  function: string;
  seed: string;
  slots: number;
}

export interface Origin {
  id_attribute: string;
  gates: { name: string; hash: Hash; slots: Range[] }[];
  split: { hash: Hash; variations: { slots: Range; buckets: Range }[] } | null;
}

export interface Definition {
  key: string;
  status: string;
  winner: string | null;
  start_at: string | null;
  end_at: string | null;
  overrides: { user_id: string; group: string; expires_at: string | null }[];
  holdout: { key: string; salt: string; buckets: number } | null;
  targeting: Condition[];
  layer: { key: string; salt: string; ranges: Range[] } | null;
  traffic_buckets: number;
  groups: { key: string; payload: unknown; ranges: Range[] }[];
  hash_scheme: string;
  salt: string;
  phase: number;
  origin?: Origin;
  unit?: string;
  segments?: string[];
}

export interface ConfigDocument {
  format: number;
  store_id: string;
  config_version: number;
  experiments: Definition[];
}

/** Those of assign/engine/meanings.py. A definition that names another is `unsupported`. */
export const MEANINGS = [
  "assigned_elsewhere",
  "dates",
  "erased_ids",
  "growthbook_js",
  "list_contains",
  "nested_attributes",
  "unit",
  "user_id",
  "winner_audience",
] as const;

export function means(definition: Definition, meaning: (typeof MEANINGS)[number]): boolean {
  return definition.hash_scheme.split("+").includes(meaning, 1);
}
