/** Unleash's tests of one context field. Everything is text there, and lists count as absent. */

import {
  comparison,
  isNumber,
  type Ordered,
  preReleaseOrder,
  type Test,
  TEXT_TESTS,
} from "../values.js";

const NUMBER = /^[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)$/i;
const SEMVER =
  /^(\d+\.\d+\.\d+)(?:-([\dA-Z-]+(?:\.[\dA-Z-]+)*))?(?:\+[\dA-Z-]+(?:\.[\dA-Z-]+)*)?$/i;

export function asText(value: unknown): string | null {
  if (typeof value === "string" || typeof value === "boolean") return String(value);
  if (!isNumber(value) || !Number.isFinite(Number(value))) return null;
  const isPlain =
    value >= -(2n ** 63n) && value < 2n ** 64n && (!value || Math.abs(Number(value)) >= 1e-5);
  return isPlain ? String(value) : Number(value).toExponential();
}

export function compileTest(name: string, wanted: unknown): Test {
  if (name === "in") {
    const members = new Set(wanted as unknown[]);
    return (actual) => members.has(actual);
  }
  const holds = TEXT_TESTS.get(name.replace(/_any_case$/, ""));
  if (holds) {
    const fold = (text: string) => (name.endsWith("_any_case") ? text.toLowerCase() : text);
    const parts = (wanted as string[]).map(fold);
    return (actual) =>
      typeof actual === "string" && parts.some((part) => holds(fold(actual), part));
  }
  if (name.startsWith("version_"))
    return comparison(name.slice("version_".length), version, wanted);
  if (name !== "eq") return comparison(name, number, wanted);
  return (actual) => Math.abs(number(actual) - number(wanted)) < Number.EPSILON;
}

function number(text: unknown): number {
  if (typeof text !== "string" || !NUMBER.test(text)) return NaN;
  return Number(text.replace(/inf.*/i, "Infinity"));
}

/** Semantic Versioning to the letter: "v1.2.3", "1.2" and "01.2.3" are not versions. */
function version(text: unknown): Ordered | null {
  const [, release, preRelease] = (typeof text === "string" ? SEMVER.exec(text) : null) ?? [];
  if (release === undefined || /(^|\.)0\d+(\.|$)/.test(`${release}.${preRelease ?? ""}`))
    return null;
  const numbers = release.split(".").map(BigInt);
  return numbers.some((part) => part >= 2n ** 64n) ? null : [numbers, preReleaseOrder(preRelease)];
}
