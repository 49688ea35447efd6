import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "ab-assign";
import { FakeClient } from "ab-assign/testing";

test("the fake gives what is forced, and keeps exposures and events", () => {
  const client = new FakeClient();
  client.force("checkout", "treatment", { payload: { steps: [1] } });
  client.force("checkout", "control", { userId: 7 });
  client.force("checkout", null, { userId: "out" });

  client.assign("checkout", "ann").payload.steps.push(2);
  assert.deepEqual(client.assign("checkout", "ann").payload, { steps: [1] });
  assert.equal(client.assign("checkout", "7", {}, { expose: false }).group, "control");
  assert.equal(client.assign("checkout", "out", {}, { default: "mine" }).group, "mine");
  assert.equal(client.assign("other", "ann").reason, "unknown_experiment");
  client.track("ann", "purchase", 59.9);
  client.track(7, "view", { payload: { page: { toJSON: () => 1 } } });

  assert.ok(client instanceof Client);
  assert.deepEqual(client.exposures, [
    { experiment: "checkout", userId: "ann", group: "treatment" },
  ]);
  assert.deepEqual(client.events, [
    { userId: "ann", name: "purchase", value: 59.9 },
    { userId: "7", name: "view", payload: { page: 1 } },
  ]);
});

test("the fake needs the unit once it is named", () => {
  const client = new FakeClient();
  client.force("plan", "new", { unit: "account", userId: "acme" });
  assert.equal(client.assign("plan", "ann").reason, "no_unit");
  assert.equal(client.assign("plan", "ann", { account: "acme" }).group, "new");
});

test("the fake throws at what production would only log", () => {
  const client = new FakeClient();
  assert.throws(() => client.assign("checkout", 2 ** 53), /userId/);
  assert.throws(() => client.assign("checkout", "ann", new Map()), /attributes/);
  assert.throws(() => client.track("ann", "purchase", NaN), /value/);
  assert.throws(() => client.track("ann", "purchase", { amount: 5 }), /amount is no option/);
  assert.throws(() => client.track("ann", "view", { payload: "x".repeat(1e6) }), /larger/);
});
