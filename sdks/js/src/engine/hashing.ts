/** From a salt and an id to buckets. Changing anything here moves every user. */

import { createHash } from "node:crypto";
import type { Range } from "./definition.js";

export const BUCKETS = 1_000_000;

// Room for a salt and the longest id, so that a hash allocates no bytes.
const message = Buffer.alloc(2048);
const words = new DataView(message.buffer);
const C1 = 0x87c37b91114253d5n;
const C2 = 0x4cf5ad432745937fn;

// V8 keeps a bigint in a register where each result is at once cut to 64 bits.
const add = (a: bigint, b: bigint) => BigInt.asUintN(64, a + b);
const times = (a: bigint, b: bigint) => BigInt.asUintN(64, a * b);
const rotate = (a: bigint, by: bigint) => BigInt.asUintN(64, (a << by) | (a >> (64n - by)));

function avalanche(h: bigint): bigint {
  h = times(h ^ (h >> 33n), 0xff51afd7ed558ccdn);
  h = times(h ^ (h >> 33n), 0xc4ceb9fe1a85ec53n);
  return h ^ (h >> 33n);
}

/** The traffic bucket and the group bucket, from the halves of MurmurHash3_x64_128. */
export function buckets(salt: string, id: string): [number, number] {
  const length = message.write(`${salt}:${id}`);
  words.setBigUint64(length, 0n); // The last block is padded with zeros.
  words.setBigUint64(length + 8, 0n);
  let [low, high] = [0n, 0n];
  for (let at = 0; at <= length; at += 16) {
    const isWhole = at + 16 <= length;
    low ^= times(rotate(times(words.getBigUint64(at, true), C1), 31n), C2);
    if (isWhole) low = add(times(add(rotate(low, 27n), high), 5n), 0x52dce729n);
    high ^= times(rotate(times(words.getBigUint64(at + 8, true), C2), 33n), C1);
    if (isWhole) high = add(times(add(rotate(high, 31n), low), 5n), 0x38495ab5n);
  }
  high ^= BigInt(length);
  low = add(low ^ BigInt(length), high);
  high = avalanche(add(high, low));
  low = add(avalanche(low), high);
  return [Number(low % 1_000_000n), Number(add(high, low) % 1_000_000n)];
}

export function within([start, end]: Range, bucket: number): boolean {
  return start <= bucket && bucket < end;
}

export function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/** Tells two salts apart without giving either away. */
export function fingerprint(salt: string): string {
  return sha256(salt).slice(0, 8);
}
