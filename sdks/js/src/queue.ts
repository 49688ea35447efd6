/** Exposures or events that wait in memory, as lines of JSON in batches. */

export type Kind = "exposures" | "events";

// Below the 1 MB that common proxies let through by default.
export const MAX_BATCH_BYTES = 512 << 10;
const MAX_BATCH_RECORDS = 1_000;
const MAX_BYTES = 64 << 20;

export interface Batch {
  lines: string[];
  bytes: number;
  storeId: string | undefined;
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
      batch.storeId !== storeId ||
      batch.lines.length >= MAX_BATCH_RECORDS ||
      batch.bytes + bytes > MAX_BATCH_BYTES
    ) {
      batch = this.open = { lines: [], bytes: 0, storeId, serial: ++this.serial };
      this.batches.push(batch);
    }
    batch.lines.push(line);
    batch.bytes += bytes;
    this.bytes += bytes;
    this.records += 1;
    return true;
  }

  /** Fixes the batches so far. The function lists those of them that still wait. */
  seal(): () => Batch[] {
    const last = this.serial;
    this.open = undefined;
    return () => this.batches.filter(({ serial }) => serial <= last);
  }

  remove(batch: Batch): void {
    this.batches = this.batches.filter((other) => other !== batch);
    this.records -= batch.lines.length;
    this.bytes -= batch.bytes;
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
