/**
 * The spool: a file of JSON lines for each batch that waits, so that it outlives its process.
 *
 * One user's processes share a private folder for each server. Node cannot lock a file, so a file's
 * name says who holds it and since when. Taking one from a living holder does no harm: both then
 * send the same batch, which the server counts once.
 */

import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { homedir, hostname, tmpdir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { cause, type Log } from "./log.js";

export type Kind = "exposures" | "events";

const MAX_BYTES = 1 << 30;
// A write costs more than a decision, so a loop over many users writes this many at a time.
const RUN = 100;
// In milliseconds. After this, a holder on another host, or whose pid is in use, counts as ended.
const HOLD = 300_000;
const KEEP_FOR_ANOTHER_STORE = 7 * 86_400_000;

const NAME = /^(\d+)-\d+\.(\w+)-(\d+)-([\w-]+)\.(.*)\.(exposures|events)$/;

export interface SpoolFile {
  readonly kind: Kind;
  readonly storeId: string | undefined;
  /** Undefined where the batch is only in memory. */
  path?: string;
  descriptor?: number;
}

export class Spool {
  private readonly host = digest(hostname());
  private readonly id = randomUUID();
  private serial = 0;
  /** Exposures since the caller last yielded. */
  private run = 0;
  private unwritten?: { file: SpoolFile; text: string };
  /** Crashing again and again through an outage must not fill the disk. */
  private isFull?: boolean;
  private abandoned: string[] = [];

  constructor(
    private readonly parent: string | undefined,
    private readonly url: string,
    private readonly log: Log,
  ) {}

  create(kind: Kind, storeId: string | undefined): SpoolFile {
    const file: SpoolFile = { kind, storeId };
    try {
      const folder = this.folder();
      if ((this.isFull ??= sizeOf(folder) > MAX_BYTES)) throw new Error(`${folder} holds 1 GB`);
      const path = join(folder, this.name(file, Date.now()));
      [file.descriptor, file.path] = [fs.openSync(path, "ax", 0o600), path];
    } catch (error) {
      this.warnOfMemory(error);
    }
    return file;
  }

  append(file: SpoolFile, line: string): void {
    if (this.unwritten?.file !== file) this.write();
    (this.unwritten ??= { file, text: "" }).text += line + "\n";
    if (file.kind === "exposures" && ++this.run === 1) {
      queueMicrotask(() => {
        this.run = 0;
        this.write();
      });
    }
    if (file.kind === "events" || this.run <= RUN || this.run % RUN === 0) this.write();
  }

  close(file: SpoolFile): void {
    this.write();
    const { descriptor } = file;
    file.descriptor = undefined;
    if (descriptor !== undefined) succeeds(fs.closeSync, descriptor);
  }

  delete(file: SpoolFile): void {
    if (file.path !== undefined) succeeds(fs.unlinkSync, file.path);
    file.path = undefined;
  }

  /** For any client to take at once. False if the batch is not on disk. */
  leave(file: SpoolFile): boolean {
    if (file.path === undefined) return false;
    const [held, left] = [file.path, join(dirname(file.path), this.name(file, 0))];
    if (!succeeds(fs.renameSync, held, left)) return fs.existsSync(held);
    file.path = left;
    this.log.warn("left", `What was not sent waits in ${dirname(left)} for another client`);
    return true;
  }

  /** A file whose holder has ended, with its whole lines. Of several clients, one gets each. */
  take(storeId: string): [SpoolFile, string[]] | undefined {
    try {
      const folder = this.folder();
      if (!this.abandoned.length) {
        const names = fs.readdirSync(folder).filter((name) => this.isAbandoned(name));
        this.abandoned = names.sort().reverse();
        if (this.isFull) this.isFull = undefined;
      }
      for (let name; (name = this.abandoned.pop());) {
        const [, , , , , store = "", kind] = NAME.exec(name) ?? [];
        const file = { kind: kind as Kind, storeId: decodeURIComponent(store) || undefined };
        const [held, path] = [join(folder, name), join(folder, this.name(file, Date.now()))];
        const age = Date.now() - (fs.statSync(held, { throwIfNoEntry: false })?.mtimeMs ?? 0);
        if ((file.storeId ?? storeId) !== storeId && age < KEEP_FOR_ANOTHER_STORE) continue;
        if (!succeeds(fs.renameSync, held, path)) continue;
        return [{ ...file, path }, fs.readFileSync(path, "utf8").split("\n").slice(0, -1)];
      }
    } catch (error) {
      this.log.warn("take", `The spool cannot be read: ${cause(error)}`);
    }
    return undefined;
  }

  private write(): void {
    if (!this.unwritten) return;
    const { file, text } = this.unwritten;
    this.unwritten = undefined;
    try {
      if (file.descriptor !== undefined) fs.writeFileSync(file.descriptor, text);
    } catch (error) {
      this.warnOfMemory(error);
      this.close(file);
      this.delete(file); // A part of a batch would be another batch to the server.
    }
  }

  private name({ kind, storeId = "" }: SpoolFile, since: number): string {
    const [serial, store] = [String(++this.serial).padStart(9, "0"), encodeURIComponent(storeId)];
    return `${since}-${serial}.${this.host}-${process.pid}-${this.id}.${store}.${kind}`;
  }

  private isAbandoned(name: string): boolean {
    const [, since, host, pid, holder] = NAME.exec(name) ?? [];
    if (!holder || holder === this.id) return false;
    const age = Date.now() - Number(since);
    if (age > HOLD || host !== this.host) return age > HOLD;
    // A container's process has the same pid at every start.
    if (Number(pid) === process.pid) return age > process.uptime() * 1000;
    return !succeeds(() => process.kill(Number(pid), 0));
  }

  /** Made and checked at each use: a cleaner may remove it, and a worker may change user. */
  private folder(): string {
    const user = process.geteuid?.();
    // Not the token: after it is replaced, the next start sends what the old one could not.
    const name = `assign-js-spool-${user ?? 0}-${digest(this.url)}`;
    const path = join(this.parent ?? defaultParent(user), name);
    fs.mkdirSync(path, { recursive: true, mode: 0o700 });
    const found = fs.lstatSync(path);
    if (!found.isDirectory() || (user !== undefined && (found.uid !== user || found.mode & 0o077)))
      throw new Error(`${path} is not a folder that this user alone can open`);
    return path;
  }

  private warnOfMemory(error: unknown): void {
    const message = "Exposures and events are kept in memory, and lost if this process is killed";
    this.log.warn("memory", `${message}: ${cause(error)}`);
  }
}

/** The user's state folder outlasts a reboot. A service's user may have none of its own. */
function defaultParent(user: number | undefined): string {
  try {
    const given = process.env.XDG_STATE_HOME ?? "";
    const state = isAbsolute(given) ? given : join(homedir(), ".local", "state");
    let nearest = state;
    while (!fs.existsSync(nearest) && nearest !== dirname(nearest)) nearest = dirname(nearest);
    fs.accessSync(nearest, fs.constants.W_OK);
    const isOwn = user === undefined || fs.statSync(nearest).uid === user;
    return isOwn && isAbsolute(state) ? state : tmpdir();
  } catch {
    return tmpdir();
  }
}

function sizeOf(folder: string): number {
  const size = (name: string) => fs.statSync(join(folder, name), { throwIfNoEntry: false })?.size;
  return fs.readdirSync(folder).reduce((sum, name) => sum + (size(name) ?? 0), 0);
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}

function succeeds<Given extends unknown[]>(call: (...given: Given) => unknown, ...given: Given) {
  try {
    call(...given);
    return true;
  } catch {
    return false;
  }
}
