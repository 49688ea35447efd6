/** Exposures or events that wait, as lines of JSON in batches. The spool has a copy of each. */

import type { Kind, Spool, SpoolFile } from "./spool.js";

// Below the 1 MB that common proxies let through by default.
export const MAX_BATCH_BYTES = 512 << 10;
const MAX_BATCH_RECORDS = 1_000;
const MAX_BYTES = 64 << 20;

export interface Batch {
  lines: string[];
  bytes: number;
  /** The halves of a batch share it. */
  file: SpoolFile;
  /** Another process left it. It takes no room from this one's records. */
  isAdopted: boolean;
  /** Grows with each new batch. The halves of a batch keep it. */
  serial: number;
}

export class Queue {
  batches: Batch[] = [];
  private open?: Batch;
  private serial = 0;
  private records = 0;
  private bytes = 0;

  constructor(
    readonly kind: Kind,
    private readonly limit: number,
    private readonly spool: Spool,
  ) {}

  get isFilling(): boolean {
    return this.records >= Math.min(MAX_BATCH_RECORDS, this.limit / 2);
  }

  /** False where there is no room. */
  add(line: string, storeId: string | undefined): boolean {
    const bytes = Buffer.byteLength(line);
    if (this.records >= this.limit || this.bytes + bytes > MAX_BYTES) return false;
    let batch = this.open;
    if (
      !batch ||
      batch.file.storeId !== storeId ||
      batch.lines.length >= MAX_BATCH_RECORDS ||
      batch.bytes + bytes > MAX_BATCH_BYTES
    ) {
      this.seal();
      const file = this.spool.create(this.kind, storeId);
      batch = this.open = { lines: [], bytes: 0, file, isAdopted: false, serial: ++this.serial };
      this.batches.push(batch);
    }
    this.spool.append(batch.file, line);
    batch.lines.push(line);
    batch.bytes += bytes;
    this.bytes += bytes;
    this.records += 1;
    return true;
  }

  /** It must go as the same batch, which may have arrived before. */
  adopt(file: SpoolFile, lines: string[]): void {
    this.seal();
    this.batches.push({ lines, bytes: 0, file, isAdopted: true, serial: ++this.serial });
  }

  /** Fixes the batches so far. The function lists those of them that still wait. */
  seal(): () => Batch[] {
    const last = this.serial;
    if (this.open) this.spool.close(this.open.file);
    this.open = undefined;
    return () => this.batches.filter(({ serial }) => serial <= last);
  }

  remove(batch: Batch): void {
    this.batches = this.batches.filter((other) => other !== batch);
    if (!this.batches.some(({ file }) => file === batch.file)) this.spool.delete(batch.file);
    if (batch.isAdopted) return;
    this.records -= batch.lines.length;
    this.bytes -= batch.bytes;
  }

  /** Gives up every batch. Returns the lines that do not stay on disk. */
  leave(): string[] {
    const batches = this.seal()();
    [this.batches, this.records, this.bytes] = [[], 0, 0];
    return batches.flatMap(({ file, lines }) => (this.spool.leave(file) ? [] : lines));
  }

  halve(batch: Batch): void {
    const middle = batch.lines.length >> 1;
    const halves = [batch.lines.slice(0, middle), batch.lines.slice(middle)];
    const parts = halves.map((lines) => ({
      ...batch,
      lines,
      bytes: Buffer.byteLength(lines.join("")),
    }));
    this.batches.splice(this.batches.indexOf(batch), 1, ...parts);
  }

  putLast(batch: Batch): void {
    this.batches = [...this.batches.filter((other) => other !== batch), batch];
  }
}
