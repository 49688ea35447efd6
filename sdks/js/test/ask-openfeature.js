// Reads {url, token, questions: [[type, key, default, context]]} on stdin, and writes what
// OpenFeature answers to each. With "core", it asks through the library that the provider's
// later releases are built on. With "local", it asks our own provider.
import { json } from "node:stream/consumers";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";
import { Client } from "ab-assign";
import { AssignProvider } from "ab-assign/openfeature";
import { OFREPApi, toResolutionDetails } from "ofrep-core-2";
import "./patient.js";

const { url, token, questions } = await json(process.stdin);
const options = { baseUrl: url, headers: [["Authorization", `Bearer ${token}`]] };
const local =
  process.argv[2] === "local" &&
  new AssignProvider(await Client.connect(url, token, { startTimeoutSeconds: 20 }));
await OpenFeature.setProviderAndWait(local || new OFREPProvider(options));
const client = OpenFeature.getClient();
const api = new OFREPApi(options);
const types = {
  boolean: "Boolean",
  string: "String",
  integer: "Number",
  float: "Number",
  object: "Object",
};

async function ask([type, key, fallback, context]) {
  if (process.argv[2] === "core") {
    return toResolutionDetails((await api.postEvaluateFlag(key, { context })).value, fallback);
  }
  return client[`get${types[type]}Details`](key, fallback, context);
}

const answers = [];
for (const question of questions) {
  const { value, variant, reason, errorCode } = await ask(question);
  answers.push([value, variant ?? null, reason, errorCode ?? null]);
}
console.log(JSON.stringify(answers));
