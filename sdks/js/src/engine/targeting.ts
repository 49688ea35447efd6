/** Compiles targeting conditions into one predicate. The server has already validated them. */

import { means } from "./definition.js";
import type { Attributes, AttributeTest, Condition, Definition } from "./definition.js";
import { recogniser, USER_ID } from "./ids.js";
import * as growthbook from "./imported/growthbook.js";
import * as unleash from "./imported/unleash.js";
import { asMoment, asNumber, asText, asVersion, comparison } from "./values.js";
import { field, isList, plain, type Test, TEXT_TESTS } from "./values.js";

type Predicate = (userId: string, attributes: Attributes) => boolean;
type Reader = (userId: string, attributes: Attributes) => unknown;

export function compileTargeting(definition: Definition): Predicate {
  function compile(condition: Condition): Predicate {
    if ("attribute" in condition) {
      const [read, holds] = [reader(condition, definition), valueTest(condition, definition)];
      return (userId, attributes) => holds(read(userId, attributes));
    }
    const isAll = "all" in condition;
    const parts = (isAll ? condition.all : condition.any).map(compile);
    return (userId, attributes) => {
      for (const part of parts) if (part(userId, attributes) !== isAll) return !isAll;
      return isAll;
    };
  }
  return compile({ all: definition.targeting });
}

function reader({ attribute: name, op }: AttributeTest, definition: Definition): Reader {
  const top = (key: string): Reader =>
    key === definition.origin?.id_attribute
      ? (userId) => userId
      : (_, attributes) => field(attributes, key);
  const [first = "", ...steps] = name.split(".");
  const [whole, root] = [top(name), top(first)];
  if (op.startsWith("growthbook."))
    return (...user) => steps.reduce(growthbook.inside, root(...user));
  if (op.startsWith("unleash.")) return (...user) => unleash.asText(whole(...user));
  if (name === USER_ID && means(definition, "user_id")) return (userId) => userId;
  if (!steps.length || !means(definition, "nested_attributes")) return whole;
  return (...user) => whole(...user) ?? steps.reduce(field, root(...user));
}

function valueTest({ op, value = null }: AttributeTest, definition: Definition): Test {
  const holds =
    importedTest(op, value) ?? nativeTest(op, value, means(definition, "list_contains"));
  const recognise = means(definition, "erased_ids") && recogniser([value].flat());
  if (!recognise) return holds;
  const sealed = (item: unknown) => {
    const text = asText(plain(item)) ?? "";
    return recognise(op.endsWith("any_case") ? text.toLowerCase() : text) ?? item;
  };
  return (actual) => holds(isList(actual) ? actual.map(sealed) : sealed(actual));
}

/** Each has an exact opposite, which holds on an absent attribute too. */
function importedTest(op: string, wanted: unknown): Test | null {
  const [, system, not, name] = /^(growthbook|unleash)\.(not_)?(.+)$/.exec(op) ?? [];
  if (name === undefined) return null;
  const holds = (system === "growthbook" ? growthbook : unleash).compileTest(name, wanted);
  return not ? (actual) => !holds(actual) : holds;
}

function nativeTest(op: string, wanted: unknown, containsItems: boolean): Test {
  if (op === "exists" || op === "not_exists")
    return (actual) => (actual !== null) === (op === "exists");
  if (op === "in" || op === "not_in") return membership(wanted as unknown[], op === "in");
  if (op === "before" || op === "after")
    return comparison(op === "before" ? "lt" : "gt", asMoment, wanted);
  if (op.startsWith("version_")) return comparison(op.slice("version_".length), asVersion, wanted);
  const holds = TEXT_TESTS.get(op);
  if (!holds) return comparison(op, asNumber, wanted);
  return (actual) => {
    if (op === "contains" && containsItems && isList(actual)) {
      return actual.some((item) => asText(plain(item)) === wanted);
    }
    const text = asText(actual);
    return text !== null && holds(text, wanted as string);
  };
}

function membership(members: unknown[], wanted: boolean): Test {
  const texts = new Set(members.map(asText));
  // As Python and spreadsheets write them into files.
  if (members.includes(true)) texts.add("True").add("TRUE");
  if (members.includes(false)) texts.add("False").add("FALSE");
  return (actual) => {
    if (isList(actual)) return actual.some((item) => texts.has(asText(plain(item)))) === wanted;
    const text = asText(actual);
    return text !== null && texts.has(text) === wanted;
  };
}
