// One decision in Node, against GrowthBook's SDK: two groups, and one `in` condition on `country`.
// node benchmarks/node_decision.js [USERS]
const assert = require("node:assert");
const { mkdtempSync, rmSync } = require("node:fs");
const { createServer } = require("node:http");
const { once } = require("node:events");
const { tmpdir } = require("node:os");
const fromSdk = require("node:module").createRequire(`${__dirname}/../sdks/js/`);
const { Client } = fromSdk("ab-assign");
const { GrowthBookClient } = fromSdk("@growthbook/growthbook");

const USERS = Number(process.argv[2] ?? 20_000);
const ROUNDS = 15;
const COUNTRIES = ["US", "DE"];

/** Stands in for the server, whose work is no part of a decision. */
async function serveConfig() {
  const { definition } = require("../conformance/vectors.json");
  const targeting = [{ attribute: "country", op: "in", value: COUNTRIES }];
  const experiments = [{ ...definition, targeting }];
  const reply = { format: 1, store_id: "s", config_version: 1, experiments, rejected: [] };
  const server = createServer((request, response) =>
    request.resume().on("end", () => response.end(JSON.stringify(reply))),
  );
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

function growthbook(options) {
  const condition = { country: { $in: COUNTRIES } };
  const rules = [{ condition, variations: ["control", "treatment"], hashVersion: 2 }];
  const payload = { features: { checkout: { defaultValue: "none", rules } } };
  const client = new GrowthBookClient(options).initSync({ payload });
  return (id) => client.getFeatureValue("checkout", "none", { attributes: { id, country: "US" } });
}

/** As a service decides: it yields between users, so each exposure is a write of its own. */
async function inTurns(ids, decide) {
  const groups = [];
  for (const id of ids) groups.push(await decide(id));
  return groups;
}

async function main() {
  const spoolDir = mkdtempSync(`${tmpdir()}/assign-benchmark-`);
  const client = await Client.connect(await serveConfig(), "token", { spoolDir });
  const ours = (expose) => (id) =>
    client.assign("checkout", id, { country: "US" }, { expose }).group;
  // Each has the name of its peer. GrowthBook's callback does nothing, where ours spools a record.
  const contenders = [
    ["assign, no exposure", ours(false), "growthbook"],
    ["assign, a first exposure", ours(true), "growthbook, with a callback"],
    ["the same, one in each turn", ours(true), "growthbook, one in each turn"],
    ["growthbook, one in each turn", growthbook({ trackingCallback() {} })],
    ["growthbook", growthbook({})],
    ["growthbook, with a callback", growthbook({ trackingCallback() {} })],
  ];
  const best = {};
  // Rounds are interleaved, so that a slow spell of the machine hits every contender.
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, [name, decide]] of contenders.entries()) {
      const ids = Array.from({ length: USERS }, (_, number) => `user${index}${round}-${number}`);
      const started = performance.now();
      const groups = name.endsWith("each turn") ? await inTurns(ids, decide) : ids.map(decide);
      best[name] = Math.min(best[name] ?? Infinity, ((performance.now() - started) * 1000) / USERS);
      assert.deepEqual(new Set(groups), new Set(["control", "treatment"]), name);
      assert.ok(await client.flush());
    }
  }
  await client.close();
  rmSync(spoolDir, { recursive: true });
  assert.equal(client.dropped.exposures, 0);
  for (const [name, , peer = name] of contenders) {
    const ratio = (best[name] / best[peer]).toFixed(2);
    console.log(`${name.padEnd(30)}${best[name].toFixed(2)} µs  ${ratio}× ${peer}`);
  }
}

main();
