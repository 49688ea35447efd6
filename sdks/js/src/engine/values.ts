/**
 * Reading an attribute as text, a number, a version or an instant.
 *
 * A value reads as its JSON would on the server, so that a decision here and one there agree.
 */

import type { Attributes } from "./definition.js";

const NUMBER = /^[+-]?(\d{1,300}(\.\d*)?|\.\d+)([eE][+-]?\d+)?$/;
const VERSION = /^[vV]?(\d{1,30}(?:\.\d{1,30}){0,9})(?:-([\w.-]{1,200}))?(?:\+[\w.-]+)?$/;
const MOMENT =
  /^(\d{4}-\d\d-\d\d)(?:[T ]([01]\d|2[0-3]):(\d\d)(?::(\d\d)(?:\.(\d+))?)? ?(?:Z|UTC|([+-]\d\d)(?::?([0-5]\d))?)?)?$/i;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export type Ordered = string | number | bigint | Ordered[];
export type Test = (actual: unknown) => boolean;

/** `JSON.parse`, but a whole number past 2⁵³ is an exact bigint. */
export function parseExactly(json: string): unknown {
  // Node 20 shows a reviver no source text. NUL can mark the digits, as no config may hold one.
  const marked = json.replace(STRING_OR_NUMBER, (token) => {
    if (token.startsWith('"') || Math.abs(Number(token)) < 2 ** 53) return token;
    return `"\\u0000${String(BigInt(/[.eE]/.test(token) ? Number(token) : token))}"`;
  });
  if (marked === json) return JSON.parse(json);
  return JSON.parse(marked, (_, item: unknown) =>
    typeof item === "string" && item.startsWith("\0") ? BigInt(item.slice(1)) : item,
  );
}

/** One level of a value as JSON has it. Just the whole numbers past 2⁵³ are bigints. */
export function plain(value: unknown): unknown {
  switch (typeof value) {
    case "string":
    case "boolean":
      return value;
    case "number":
      if (Math.abs(value) < 2 ** 53) return value;
      if (!Number.isFinite(value)) return null;
      return BigInt(Math.abs(value) < 1e21 ? String(value) : value); // as JSON spells it
    case "bigint":
      return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    case "object":
      if (value instanceof Set) return [...value];
      if (value && "toJSON" in value && typeof value.toJSON === "function") {
        return (value as { toJSON(): unknown }).toJSON() ?? null;
      }
      return value;
    default:
      return null;
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function isList(value: unknown): value is unknown[] {
  return Array.isArray(value);
}

export function isNumber(value: unknown): value is number | bigint {
  return typeof value === "number" || typeof value === "bigint";
}

/** Own keys only, so that `constructor` and `__proto__` are names like any other. */
function own(holder: unknown, name: string): unknown {
  return isObject(holder) && Object.hasOwn(holder, name) ? holder[name] : null;
}

export function field(holder: unknown, name: string): unknown {
  return plain(own(holder, name));
}

/** As it was given. A dot reaches into an object, and a key with the whole name comes first. */
export function attributeAt(name: string, attributes: Attributes): unknown {
  const inside = (holder: unknown, step: string) => own(plain(holder), step);
  return own(attributes, name) ?? name.split(".").reduce(inside, attributes);
}

export function asText(value: unknown): string | null {
  if (typeof value === "string") return value;
  if (typeof value === "number" && value !== 0 && Math.abs(value) < 1e-4) {
    return value.toExponential().replace(/e-(\d)$/, "e-0$1"); // as Python writes it
  }
  return isNumber(value) || typeof value === "boolean" ? String(value) : null;
}

export function asNumber(value: unknown): number | bigint | null {
  if (typeof value !== "string") return isNumber(value) ? value : null;
  if (!NUMBER.test(value)) return null;
  return /[.eE]/.test(value) ? Number(value) : BigInt(value);
}

/** Sorts by Semantic Versioning's precedence, with missing parts read as 0. */
export function asVersion(value: unknown): Ordered | null {
  const [, release, preRelease] = VERSION.exec(asText(value) ?? "") ?? [];
  if (release === undefined) return null;
  const numbers = release.split(".").map(BigInt);
  while (numbers.at(-1) === 0n) numbers.pop();
  return [numbers, preReleaseOrder(preRelease)];
}

export function preReleaseOrder(text: string | undefined): Ordered {
  if (text === undefined) return [1];
  return [
    0,
    ...text.split(".").map((part) => (/^\d+$/.test(part) ? [0, BigInt(part)] : [1, part])),
  ];
}

/** In microseconds. A date is its first instant, and a time without a zone is in UTC. */
export function asMoment(value: unknown): bigint | null {
  const [, date, hour = "00", minute = "00", second = "00", fraction = "", ...zone] =
    MOMENT.exec(asText(value) ?? "") ?? [];
  if (date === undefined || date.startsWith("0000")) return null;
  const time = Date.parse(
    `${date}T${hour}:${minute}:${second}${zone[0] ?? "+00"}:${zone[1] ?? "00"}`,
  );
  // `Date` would take February 30 for a day in March.
  if (Number.isNaN(time) || !new Date(date).toISOString().startsWith(date)) return null;
  return BigInt(time) * 1000n + BigInt(fraction.slice(0, 6).padEnd(6, "0"));
}

/** Negative, zero or positive, or NaN where one is NaN. Lists compare item by item. */
function order(a: Ordered, b: Ordered): number {
  if (!Array.isArray(a) && !Array.isArray(b)) return a < b ? -1 : a > b ? 1 : a >= b ? 0 : NaN;
  if (!Array.isArray(a) || !Array.isArray(b)) return NaN;
  for (const [index, item] of a.entries()) {
    const other = b[index];
    const sign = other === undefined ? 1 : order(item, other);
    if (sign) return sign;
  }
  return a.length - b.length;
}

const SIGNS = new Map<string, (sign: number) => boolean>([
  ["eq", (sign) => sign === 0],
  ["ne", (sign) => sign !== 0],
  ["lt", (sign) => sign < 0],
  ["lte", (sign) => sign <= 0],
  ["gt", (sign) => sign > 0],
  ["gte", (sign) => sign >= 0],
]);

/** Fails for a value that `read` cannot read. `op` is one such as `gte`. */
export function comparison(
  op: string,
  read: (value: unknown) => Ordered | null,
  wanted: unknown,
): Test {
  const [holds, bound] = [SIGNS.get(op), read(wanted)];
  if (!holds || bound === null) throw new Error(`cannot compare by ${op} with ${String(wanted)}`);
  return (actual) => {
    const value = read(actual);
    return value !== null && holds(order(value, bound));
  };
}

export const TEXT_TESTS = new Map<string, (text: string, part: string) => boolean>([
  ["starts_with", (text, part) => text.startsWith(part)],
  ["ends_with", (text, part) => text.endsWith(part)],
  ["contains", (text, part) => text.includes(part)],
]);
