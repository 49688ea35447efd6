/** Batches that a process could not send before it ended, left beside its saved config. */

import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { cause, type Log } from "./log.js";
import { savePrivately } from "./poller.js";
import type { Batch, Kind } from "./queue.js";

export type UnsentBatch = Pick<Batch, "lines" | "storeId"> & { kind: Kind };

const ENDING = ".unsent";

export class Unsent {
  constructor(
    private readonly snapshotPath: string,
    private readonly log: Log,
  ) {}

  /** False where they could not be written. */
  leave(batches: UnsentBatch[]): boolean {
    const path = `${this.snapshotPath}.${randomUUID()}${ENDING}`;
    try {
      savePrivately(path, JSON.stringify(batches));
      this.log.warn("left", `What was not sent waits in ${path} for the next start`);
      return true;
    } catch (error) {
      this.log.warn("leave", `What was not sent could not be saved: ${cause(error)}`);
      return false;
    }
  }

  /** One file's batches, or null once none is left. Of several processes, one gets each file. */
  take(): UnsentBatch[] | null {
    const [folder, start] = [dirname(this.snapshotPath), `${basename(this.snapshotPath)}.`];
    try {
      const names = existsSync(folder) ? readdirSync(folder) : [];
      const name = names.find((each) => each.startsWith(start) && each.endsWith(ENDING));
      if (name === undefined) return null;
      const taken = join(folder, `${name}.taken`);
      renameSync(join(folder, name), taken);
      const batches = JSON.parse(readFileSync(taken, "utf8")) as UnsentBatch[];
      rmSync(taken);
      return batches;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return []; // Another process has it.
      this.log.warn("take", `Unsent records in ${folder} could not be read: ${cause(error)}`);
      return null;
    }
  }
}
