/** Gives each open client a last turn, without changing when or how the process ends. */

import type { Sender } from "./sender.js";

const SIGNALS = ["SIGTERM", "SIGINT"] as const;
const open = new Set<Sender>();

function onExit(): void {
  for (const sender of open) sender.flushBlocking(true);
}

// It runs first and once, so a library that acts only as the sole listener finds itself alone.
function onSignal(signal: NodeJS.Signals): void {
  const isEnding = process.listenerCount(signal) === 0;
  for (const sender of open) sender.flushBlocking(isEnding);
  if (isEnding) process.kill(process.pid, signal); // Listening had turned the default off.
}

export function flushAtShutdown(sender: Sender): void {
  if (open.add(sender).size > 1) return;
  process.on("exit", onExit);
  for (const signal of SIGNALS) process.prependOnceListener(signal, onSignal);
}

export function skipAtShutdown(sender: Sender): void {
  if (!open.delete(sender) || open.size) return;
  process.off("exit", onExit);
  for (const signal of SIGNALS) process.off(signal, onSignal);
}
