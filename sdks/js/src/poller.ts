/**
 * Follows the server's config, and keeps the last good one on disk.
 *
 * A later version from the same store is taken at once. Anything else may come from a replica that
 * lags, so it is taken only when the database confirms that the held config is none of its own.
 */

import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { Config } from "./config.js";
import { cause, type Log } from "./log.js";
import { type Answer, problem, type Transport } from "./transport.js";

// With no config every answer is the default, so waiting is costly.
const SECONDS_WITHOUT_CONFIG = 1;

export class Poller {
  config: Config | null = null;
  problem = "the server has not answered yet";
  /** When the poll began that last confirmed the config. */
  confirmedAt: number | null = null;
  private etag?: string;
  private timer?: NodeJS.Timeout;
  private isStopped = false;
  private running = Promise.resolve(false);
  private next?: Promise<boolean>;

  constructor(
    private readonly transport: Transport,
    private readonly log: Log,
    private readonly seconds: number,
    private readonly snapshotPath: string | undefined,
    private readonly onReplaced: () => void,
  ) {
    if (snapshotPath === undefined || !existsSync(snapshotPath)) return;
    try {
      this.config = new Config(readFileSync(snapshotPath, "utf8"), log);
    } catch (error) {
      log.warn("load", `The saved config ${snapshotPath} is of no use: ${cause(error)}`);
    }
  }

  /** Whether a poll that began after this call confirmed the config. Polls never overlap. */
  refresh(): Promise<boolean> {
    return (this.next ??= this.running.then(() => {
      this.next = undefined;
      return (this.running = this.pollAndSchedule());
    }));
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private async pollAndSchedule(): Promise<boolean> {
    clearTimeout(this.timer);
    const began = Date.now();
    const isConfirmed =
      !this.isStopped && (await this.poll().catch((error: unknown) => this.fail(error)));
    if (isConfirmed) this.confirmedAt = began;
    const seconds = this.config ? this.seconds : Math.min(this.seconds, SECONDS_WITHOUT_CONFIG);
    const pause = seconds * (1000 - 200 * Math.random()); // A cluster's workers should not poll in step.
    if (!this.isStopped) this.timer = setTimeout(() => void this.refresh(), pause).unref();
    return isConfirmed;
  }

  private fail(error: unknown): false {
    this.problem = cause(error);
    const isRefused = /^HTTP 40[13]/.test(this.problem);
    let holding = this.config ? `version ${this.config.version} is kept` : "none is held";
    if (isRefused) holding += ", so no pause or other change arrives until the token is replaced";
    const message = `Config poll failed and ${holding}: ${this.problem}`;
    if (!this.isStopped) this.log.warn(isRefused ? "token" : "poll", message);
    return false;
  }

  /** False where the answer came from a replica that lags. */
  private async poll(): Promise<boolean> {
    const headers = this.etag ? { "if-none-match": this.etag } : undefined;
    const answer = await this.transport.send({ path: "/v1/config", headers });
    if (answer.status === 304 && headers) return true;
    if (answer.status !== 200) throw new Error(problem(answer));
    const [held, offered] = [this.config, new Config(answer.body, this.log)];
    const isSameStore = offered.storeId === held?.storeId;
    if (!held || (isSameStore && offered.version >= held.version)) this.take(offered, answer);
    if (!held || (isSameStore && offered.version === held.version)) return true;
    // A store that was restored and then changed has a later version too.
    if (await this.isReplaced(held, offered)) {
      if (this.config !== offered) this.take(offered, answer);
      const what = isSameStore
        ? "The store was restored from a backup"
        : "The server has another store";
      this.log.warn(
        "store",
        `${what}. Now serving version ${offered.version}; users may change groups`,
      );
      this.onReplaced();
    }
    return this.config === offered;
  }

  private async isReplaced(held: Config, offered: Config): Promise<boolean> {
    const path = `/v1/config/known?config_version=${held.version}`;
    const answer = await this.transport.send({ path });
    if (answer.status !== 200) throw new Error(problem(answer));
    const store = JSON.parse(answer.body) as { store_id: string; known: boolean };
    return store.store_id === offered.storeId && (offered.storeId !== held.storeId || !store.known);
  }

  private take(config: Config, { etag, body }: Answer): void {
    [this.config, this.etag] = [config, etag];
    try {
      if (this.snapshotPath !== undefined) savePrivately(this.snapshotPath, body);
    } catch (error) {
      this.log.warn("save", `The config could not be saved: ${cause(error)}`);
    }
  }
}

/** A reader finds the old file or the new one, whole. Salts are for no other user. */
function savePrivately(path: string, text: string): void {
  const draft = `${path}.${randomUUID()}`;
  mkdirSync(dirname(path), { recursive: true });
  try {
    writeFileSync(draft, text, { mode: 0o600, flush: true });
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}
