/** What counts as an id, whose id an experiment hashes, and the sealed form of an erased one. */

import type { Attributes } from "./definition.js";
import { sha256 } from "./hashing.js";
import { attributeAt, plain } from "./values.js";

export type Id = string | number | bigint;

export const USER_ID = "user_id";
const MAX_ID_LENGTH = 256;
const SEALED = /^erased:[0-9a-f]{16}:[0-9a-f]{32}$/;

/** Whether text can be hashed as UTF-8, and kept in every database. */
export function isStorable(text: string): boolean {
  return text.isWellFormed() && !text.includes("\0");
}

function asId(value: unknown): string | null {
  const text = typeof value === "bigint" || Number.isSafeInteger(value) ? String(value) : value;
  if (typeof text !== "string" || !text || text.length > 2 * MAX_ID_LENGTH) return null;
  const fits = text.length <= MAX_ID_LENGTH || Array.from(text).length <= MAX_ID_LENGTH;
  return fits && isStorable(text) ? text : null;
}

/** The text that is hashed. A number past 2⁵³ is refused, as it may have lost digits. */
export function idText(value: unknown, name = "userId"): string {
  const text = asId(value);
  if (text !== null) return text;
  const kinds = "a safe integer, a bigint, or 1 to 256 characters with no NUL or lone surrogate";
  throw new TypeError(`${name} must be ${kinds}`);
}

/** The id that is hashed and counted. Null if the attribute is absent, or is no valid id. */
export function unitOf(unit: string, userId: string, attributes: Attributes): string | null {
  if (unit === USER_ID) return userId;
  const value = attributeAt(unit, attributes);
  return asId(typeof value === "object" ? plain(value) : value);
}

export function seal(salt: string, id: string): string {
  return `erased:${salt}:${sha256(`${salt}:${id}`).slice(0, 32)}`;
}

/** Gives the one of `values` that is an id's seal, if any. Null if none of them is sealed. */
export function recogniser(values: unknown[]): ((id: string) => string | undefined) | null {
  const sealed = new Set(values.map(String).filter((value) => SEALED.test(value)));
  const salts = [...new Set([...sealed].map((value) => value.slice(7, 23)))];
  if (!sealed.size) return null;
  // UTF-8 would turn a lone surrogate into U+FFFD, and so into another id.
  return (id) =>
    salts.map((salt) => seal(salt, id)).find((s) => sealed.has(s) && id.isWellFormed());
}
