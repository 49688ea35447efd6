// The vectors of docs/hashing.md, but for `allocation`: an SDK reads ranges, and never makes them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Config } from "../dist/esm/config.js";
import { buckets, fingerprint } from "../dist/esm/engine/hashing.js";
import { idText, seal } from "../dist/esm/engine/ids.js";
import { compileHash } from "../dist/esm/engine/imported/hashes.js";
import { compileTargeting } from "../dist/esm/engine/targeting.js";
import { parseExactly } from "../dist/esm/engine/values.js";
import { eventJson as exactJson } from "../dist/esm/records.js";

const text = readFileSync(new URL("../../../conformance/vectors.json", import.meta.url), "utf8");
const vectors = parseExactly(text);

function section(name, check) {
  test(name, () => {
    assert.ok(vectors[name].length);
    vectors[name].forEach(check);
  });
}

function matches(targeting, attributes) {
  return compileTargeting({ ...vectors.definition, targeting })("user", attributes);
}

function decider(changes) {
  const experiments = [{ ...vectors.definition, ...changes }];
  const json = exactJson({ format: 1, store_id: "s", config_version: 7, experiments });
  return new Config(json, { warn() {} }).experiment(experiments[0].key).decide;
}

section("hashing", ({ salt, user_id, traffic_bucket, group_bucket }) => {
  assert.deepEqual(buckets(salt, user_id), [traffic_bucket, group_bucket]);
});

section("fingerprints", (given) => assert.equal(fingerprint(given.salt), given.fingerprint));

section("sealed_ids", (given) => assert.equal(seal(given.salt, given.user_id), given.sealed));

section("user_ids", ({ json, text }) => {
  // JavaScript has no 42.0 other than 42, so a fraction stands in for it.
  const value = /^\d+[.e]/.test(json) ? Number(json) + 0.5 : parseExactly(json);
  if (text === null) assert.throws(() => idText(value), /userId must/);
  else assert.equal(idText(value), text);
});

section("targeting", (given) => {
  assert.equal(matches(given.targeting, given.attributes), given.matches, exactJson(given));
});

section("decisions", ({ name, changes, user_id, attributes, time, group, reason }) => {
  const clock = () => Date.parse(time) + Number(`0.${/\.\d{3}(\d+)/.exec(time)?.[1] ?? 0}`);
  const found = decider(changes)(user_id, attributes, clock);
  const payload = group && { shown: group };
  const expected = { ...found, group, reason, payload, configVersion: 7 };
  assert.deepEqual({ ...found }, expected, name);
});

section("imported_hashing", ({ hash, slots }) => {
  for (const [id, slot] of Object.entries(slots)) assert.equal(compileHash(hash)(id), slot);
});

section("imported_operators", ({ op, value, holds, fails }) => {
  // Unleash tells 1.0 from 1, which are one value here.
  const failing = fails.filter((a) => !(op === "unleash.in" && holds.includes(a)));
  for (const [name, wanted] of [
    [op, true],
    [op.replace(".", ".not_"), false],
  ]) {
    const passes = (a) => matches([{ attribute: "a", op: name, value }], { a }) === wanted;
    assert.deepEqual([holds.filter(passes), failing.filter(passes)], [holds, []], name);
  }
});

section("imported_decisions", ({ name, changes, users }) => {
  for (const [id, expected] of Object.entries(users)) {
    const { group, reason } = decider(changes)(id, {}, Date.now);
    assert.deepEqual([group, reason], expected, name);
  }
});
