/**
 * Sends the queued records in the background.
 *
 * A batch is sent unchanged until its fate is known, so it counts once. A record is dropped when the
 * server refuses that very record. Any other failure is waited out, since the queues are bounded.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { isObject } from "./engine/values.js";
import type { Log } from "./log.js";
import { type Batch, Queue } from "./queue.js";
import type { ExposureRecord } from "./records.js";
import type { Reporter } from "./reporter.js";
import type { Kind, Spool } from "./spool.js";
import { type Answer, inTime, problem, type Request, type Transport } from "./transport.js";

// In milliseconds.
const SEND_PAUSE = 1_000;
const MAX_RETRY_PAUSE = 5_000;
const HURRIED_RETRY_PAUSE = 250;
/** Tests lengthen these. */
export const patience = { usual: 5_000, brief: 1_000 };

const MAX_ADOPTED = 16;

const NOT_CAUSED_BY_THE_BATCH = [0, 401, 403, 408, 429, 502, 503, 504];
const CAUSED_BY_A_RECORD = [400, 413];
const FINAL = [...CAUSED_BY_A_RECORD, 409, 422];

export class Sender {
  private readonly queues: Record<Kind, Queue>;
  private timer?: NodeJS.Timeout;
  private round?: Promise<boolean>;
  private failures = 0;
  private isClosed = false;
  private hasLeft = false;

  /** `forget` gets each exposure that is dropped. */
  constructor(
    private readonly transport: Transport,
    private readonly reporter: Reporter,
    private readonly log: Log,
    limit: number,
    private readonly forget: (exposure: ExposureRecord) => void,
    private readonly spool: Spool,
    private readonly storeId: () => string | undefined,
  ) {
    this.queues = {
      exposures: new Queue("exposures", limit, spool),
      events: new Queue("events", limit, spool),
    };
  }

  /** False where the record is dropped. */
  add(kind: Kind, line: string): boolean {
    const queue = this.queues[kind];
    if (this.isClosed || !queue.add(line, this.storeId())) {
      this.drop(kind, line, this.isClosed ? "the client is closed" : "the queue is full");
      return false;
    }
    if (queue.isFilling && !this.failures) void this.send();
    return true;
  }

  /** Starts a round, unless one is under way. False if some records must wait. */
  send(): Promise<boolean> {
    return (this.round ??= this.sendWaiting().then((isSent) => {
      this.round = undefined;
      this.failures = isSent ? 0 : this.failures + 1;
      const hasAdopted = isSent && !this.isClosed && this.adopt();
      const backoff =
        Math.min(SEND_PAUSE * 2 ** this.failures, MAX_RETRY_PAUSE) * (1 - Math.random() / 2);
      const isBehind = hasAdopted || Object.values(this.queues).some((queue) => queue.isFilling);
      const pause = !isSent ? backoff : isBehind ? 0 : SEND_PAUSE;
      clearTimeout(this.timer);
      if (!this.isClosed) this.timer = setTimeout(() => void this.send(), pause).unref();
      return isSent;
    }));
  }

  /** With no time limit, it waits for as long as batches keep being settled. */
  async flush(milliseconds?: number): Promise<boolean> {
    let deadline = performance.now() + (milliseconds ?? patience.usual);
    do {
      const sealed = Object.values(this.queues).map((queue) => queue.seal());
      const waiting = () => sealed.flatMap((batches) => batches()).length;
      for (let before; (before = waiting());) {
        const left = deadline - performance.now();
        if (!(left > 0)) return false;
        const isSent = await inTime(this.send(), Math.min(left, HURRIED_RETRY_PAUSE));
        if (milliseconds === undefined && waiting() < before)
          deadline = performance.now() + patience.usual;
        if (isSent === false) await sleep(Math.min(left, HURRIED_RETRY_PAUSE));
      }
    } while (this.adopt());
    return true;
  }

  async close(milliseconds?: number): Promise<void> {
    this.isClosed = true;
    await this.flush(milliseconds);
    clearTimeout(this.timer);
    this.abandon();
    await inTime(this.report(), patience.brief);
  }

  /** Sends without the event loop. If the process may yet go on, it is brief and drops nothing. */
  flushBlocking(isEnding: boolean): void {
    const wait = isEnding ? patience.usual : patience.brief;
    let deadline = performance.now() + wait;
    const left = () => deadline - performance.now();
    const queues = Object.values(this.queues);
    for (const queue of queues) queue.seal();
    while (
      left() > 0 &&
      (queues.some(({ batches }) => batches.length) || (isEnding && this.adopt()))
    ) {
      for (const queue of queues) {
        for (let batch; (batch = queue.batches[0]) && left() > 0;) {
          if (!this.settle(queue, batch, this.transport.postBlocking(request(batch), left()))) {
            Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, HURRIED_RETRY_PAUSE);
            break;
          }
          if (isEnding) deadline = performance.now() + wait;
        }
      }
    }
    if (!isEnding) return;
    this.abandon();
    for (const report of [this.reporter.report(true), this.reporter.asks(true)]) {
      if (report) this.transport.postBlocking(report, patience.brief);
    }
  }

  /** Takes over a few of the batches that ended processes left. True while any of them waits. */
  private adopt(): boolean {
    const storeId = this.storeId();
    const waits = () =>
      Object.values(this.queues).some(({ batches }) => batches.some((batch) => batch.isAdopted));
    if (storeId === undefined || this.hasLeft || waits()) return waits();
    for (let taken, count = 0; count < MAX_ADOPTED && (taken = this.spool.take(storeId));) {
      const [file, lines] = taken;
      const whole = lines.filter(isRecord);
      for (let damaged = lines.length - whole.length; damaged--;)
        this.reporter.drop(file.kind, undefined, "their lines in the spool are damaged");
      if (whole.length) {
        this.queues[file.kind].adopt(file, whole);
        count += 1;
      } else this.spool.delete(file);
    }
    return waits();
  }

  private async sendWaiting(): Promise<boolean> {
    await Promise.resolve(); // A loop that is adding records first runs to its end.
    let isSent = true;
    const sealed = Object.values(this.queues).map((queue) => [queue, queue.seal()] as const);
    for (const [queue, waiting] of sealed) {
      for (let batch; (batch = waiting()[0]);) {
        if (this.settle(queue, batch, await this.transport.send(request(batch)))) continue;
        isSent = false;
        break;
      }
    }
    if (!this.isClosed) await this.report();
    return isSent;
  }

  private async report(): Promise<void> {
    const report = this.reporter.report(this.isClosed);
    if (report) this.reporter.confirm(await this.transport.send(report));
    const asks = this.reporter.asks(this.isClosed);
    if (asks) await this.transport.send(asks);
  }

  /** Acts on the answer to a batch. False if the batch must be sent again later. */
  private settle(queue: Queue, batch: Batch, answer: Answer): boolean {
    if (!queue.batches.includes(batch)) return true; // It was settled while this answer was awaited.
    const [{ kind }, { lines }, rejected] = [queue, batch, rejections(answer)];
    if (rejected) {
      for (const { index, code, message } of rejected) {
        this.drop(kind, lines[index] ?? "{}", `the server rejected them (${code}): `, message);
      }
    } else if (CAUSED_BY_A_RECORD.includes(answer.status) && lines.length > 1) {
      queue.halve(batch);
      return true;
    } else if (FINAL.includes(answer.status)) {
      for (const line of lines)
        this.drop(kind, line, "the server refused their batch: ", problem(answer));
    } else {
      const isOutage = NOT_CAUSED_BY_THE_BATCH.includes(answer.status);
      if (!isOutage || answer.body.includes('"unreadable_record"')) queue.putLast(batch);
      this.log.warn(kind, `Sending ${kind} failed and will be tried again: ${problem(answer)}`);
      return false;
    }
    queue.remove(batch);
    return true;
  }

  private abandon(): void {
    this.hasLeft = true;
    for (const queue of Object.values(this.queues)) {
      const [lines, why] = [queue.leave(), "the client closed before the server confirmed them: "];
      for (const line of lines) this.drop(queue.kind, line, why, String(lines.length));
    }
  }

  private drop(kind: Kind, line: string, why: string, detail?: string): void {
    const record = JSON.parse(line) as ExposureRecord;
    if (kind === "exposures") this.forget(record);
    this.reporter.drop(kind, record.experiment, why, detail);
  }
}

function isRecord(line: string): boolean {
  try {
    return isObject(JSON.parse(line));
  } catch {
    return false;
  }
}

function request({ lines, file: { kind, storeId } }: Batch): Request {
  const headers = storeId === undefined ? undefined : { "assign-store": storeId };
  return { path: `/v1/${kind}`, body: `{"${kind}":[${lines.join()}]}`, headers };
}

/** Null unless the answer is the server's receipt, which a proxy's page is not. */
function rejections({ status, body }: Answer) {
  try {
    const receipt = JSON.parse(body) as {
      rejected: { index: number; code: string; message: string }[];
    };
    return status === 200
      ? receipt.rejected.map(({ index, code, message }) => ({ index, code, message }))
      : null;
  } catch {
    return null;
  }
}
