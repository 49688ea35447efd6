// Lets pytest drive a client: each line of stdin is the body of an async function, and its `given`.
import { createInterface } from "node:readline";
import { Client } from "ab-assign";
import "./patient.js";

const AsyncFunction = (async () => {}).constructor;
const logged = [];
const logger = { warn: (message) => logged.push(message) };
Object.assign(globalThis, { Client, logged, logger });

for await (const line of createInterface({ input: process.stdin })) {
  const [code, given] = JSON.parse(line);
  console.log(JSON.stringify((await AsyncFunction("given", code)(given)) ?? null));
}
