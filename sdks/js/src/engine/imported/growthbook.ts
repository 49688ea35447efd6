/** GrowthBook's tests of one attribute. Types are strict, but for the tests that begin `js_`. */

import { comparison, field, isList, isNumber, isObject, plain, type Test } from "../values.js";

/** One step of a dotted name, into an object or a list. */
export function inside(value: unknown, step: string): unknown {
  if (!isList(value)) return field(value, step);
  if (step === "length") return value.length;
  return /^(0|[1-9]\d{0,9})$/.test(step) ? plain(value[Number(step)]) : null;
}

export function compileTest(name: string, wanted: unknown): Test {
  if (name.startsWith("js_")) return convertingTest(name.slice("js_".length), wanted);
  if (name === "is") return (actual) => actual === wanted;
  if (name === "has") return anyItem(compileTest("is", wanted));
  if (name === "in" || name === "in_any_case") {
    const fold = (value: unknown) =>
      name === "in_any_case" && typeof value === "string" ? value.toLowerCase() : value;
    const members = new Set((wanted as unknown[]).map(fold));
    const isMember: Test = (actual) => members.has(fold(actual));
    const hasMember = anyItem(isMember);
    return (actual) => isMember(actual) || hasMember(actual);
  }
  if (name === "matches" || name === "matches_any_case") {
    return matches(wanted as string, name === "matches_any_case");
  }
  if (name.startsWith("size_")) {
    const holds = compileTest(name.slice("size_".length), wanted);
    return (actual) => isList(actual) && holds(actual.length);
  }
  if (name.startsWith("version_"))
    return comparison(name.slice("version_".length), version, wanted);
  if (isNumber(wanted))
    return comparison(name, (value) => (isNumber(value) ? value : null), wanted);
  return comparison(name, (value) => (typeof value === "string" ? value : null), wanted);
}

function anyItem(holds: Test): Test {
  return (actual) => isList(actual) && actual.some((item) => holds(plain(item)));
}

/** GrowthBook compares versions as text, with numbers right-aligned in five columns. */
function version(value: unknown): string | null {
  if (typeof value !== "string") return null;
  const parts = (value || "0").replace(/^v|\+.*/gs, "").split(/[-.]/);
  if (parts.length === 3) parts.push("~"); // which sorts after its pre-releases
  return parts.map((part) => (/^\d+$/.test(part) ? part.padStart(5) : part)).join("-");
}

/** As Python reads the pattern: its `.`, its `$`, and its Turkish i in any case. */
function matches(pattern: string, anyCase: boolean): Test {
  const fold = (text: string) => (anyCase ? text.replace(/[İı]/g, "i") : text);
  // At either end, `.*` changes only how long a search takes.
  const trimmed = fold(pattern).replace(/^\.\*|(?<!\\)\.\*$/g, "");
  const source = trimmed.replace(/\\.|\[[^\]]*\]|[.$]/g, (token) => {
    if (token.startsWith("\\")) return `\\x${token.charCodeAt(1).toString(16)}`;
    return token === "." ? "[^\\n]" : token === "$" ? "(?=\\n?$)" : token;
  });
  const search = new RegExp(source, anyCase ? "iu" : "u");
  return (actual) => typeof actual === "string" && search.test(fold(actual));
}

function convertingTest(name: string, wanted: unknown): Test {
  if (name === "has") return anyItem(convertingTest("is", wanted));
  if (name === "is") {
    if (typeof wanted === "boolean")
      return (actual) => actual !== null && Boolean(actual) === wanted;
    if (typeof wanted === "string") return (actual) => toText(actual) === wanted;
    return isNumber(wanted) ? comparison("eq", toNumber, wanted) : compileTest(name, wanted);
  }
  const holds = compileTest(name, wanted);
  if (name.startsWith("matches")) return (actual) => holds(toText(actual));
  if (name.startsWith("version_")) {
    return (actual) => holds(isNumber(actual) || typeof actual === "string" ? toText(actual) : "0");
  }
  const asNumbers = comparison(name, toNumber, wanted);
  return (actual) =>
    typeof wanted === "string" && !isNumeric(actual) ? holds(toText(actual)) : asNumbers(actual);
}

function isNumeric(value: unknown): boolean {
  return value === null || typeof value === "boolean" || isNumber(value);
}

function toNumber(value: unknown): number {
  return Number(isNumeric(value) ? value : toText(value));
}

/** `String` of the value's JSON, which has no bigint and no `toString` of its own. */
function toText(value: unknown): string {
  if (isList(value))
    return value
      .map(plain)
      .map((item) => (item === null ? "" : toText(item)))
      .join();
  return isObject(value) ? "[object Object]" : String(isNumber(value) ? Number(value) : value);
}
