/** From an id to a slot, as other systems do it. Changing anything here moves their users. */

import type { Hash } from "../definition.js";

type Characters = (text: string) => number[];
type HashFunction = (seed: string, id: string) => number;

const utf16Units: Characters = (text) => text.split("").map((unit) => unit.charCodeAt(0));
const codePoints: Characters = (text) => Array.from(text, (each) => each.codePointAt(0) ?? 0);

function fnv(characters: number[]): number {
  return characters.reduce((state, each) => Math.imul(state ^ each, 0x01000193), 0x811c9dc5) >>> 0;
}

function murmur32(text: string, hash: number): number {
  const rotate = (word: number, by: number) => (word << by) | (word >>> (32 - by));
  const bytes = Buffer.from(`${text}\0\0\0\0`);
  const length = bytes.length - 4;
  for (let at = 0; at < length; at += 4) {
    hash ^= Math.imul(rotate(Math.imul(bytes.readInt32LE(at), 0xcc9e2d51), 15), 0x1b873593);
    if (at + 4 <= length) hash = Math.imul(rotate(hash, 13), 5) + 0xe6546b64;
  }
  hash ^= length;
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}

const FUNCTIONS = new Map<string, HashFunction>([
  ["growthbook_v1", (seed, id) => fnv(utf16Units(id + seed))],
  ["growthbook_v2", (seed, id) => fnv(utf16Units(String(fnv(utf16Units(seed + id)))))],
  ["growthbook_v1_code_points", (seed, id) => fnv(codePoints(id + seed))],
  ["growthbook_v2_code_points", (seed, id) => fnv(utf16Units(String(fnv(codePoints(seed + id)))))],
  ["unleash_rollout", (seed, id) => murmur32(`${seed}:${id}`, 0)],
  ["unleash_variant", (seed, id) => murmur32(`${seed}:${id}`, 86028157)],
]);

export function compileHash({ function: name, seed, slots }: Hash): (id: string) => number {
  const hash = FUNCTIONS.get(name);
  if (!hash) throw new Error(`unknown hash function ${name}`);
  return (id) => hash(seed, id) % slots;
}
