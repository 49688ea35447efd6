/** HTTP to the one server that the client was given. No redirect or proxy ever sees the token. */

import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { cause } from "./log.js";

export const VERSION = "0.1.0";
const TIMEOUT_SECONDS = 10;
const MAX_TIMEOUT_SECONDS = 160;

export interface Request {
  path: string;
  /** Makes it a POST. */
  body?: string;
  headers?: Record<string, string>;
}

/** The status is 0 where no whole answer arrived, and the body then says why. */
export interface Answer {
  status: number;
  body: string;
  etag?: string;
}

// Source text, since a bundler would leave a file behind.
const POSTING_THREAD = `import("node:worker_threads").then(({ workerData: { port, done } }) =>
  port.on("message", async ({ url, headers, body }) => {
    try {
      const { request } = await import(url.startsWith("https") ? "node:https" : "node:http");
      const { text } = await import("node:stream/consumers");
      const response = await new Promise((resolve, reject) =>
        request(url, { method: "POST", headers }, resolve).on("error", reject).end(body));
      port.postMessage({ status: response.statusCode, body: await text(response) });
    } catch (error) {
      port.postMessage({ status: 0, body: error.message || error.code });
    }
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  }))`;

export class Transport {
  readonly #headers: Record<string, string>;
  readonly url: string;
  private readonly protocol: typeof http | typeof https;
  private readonly agent: http.Agent;
  // A request that the server needs longer for would otherwise time out on every retry.
  private readonly longerTimeouts = new Map<string, number>();
  private isClosed = false;
  private thread?: ReturnType<typeof startThread>;

  constructor(url: string, token: unknown) {
    if (typeof token !== "string" || !/^[!-~]+$/.test(token.trim())) {
      throw new TypeError("token must be a token from `assign token create`");
    }
    const parts = URL.canParse(url) ? new URL(url) : null;
    if (
      !parts ||
      !/^https?:$/.test(parts.protocol) ||
      parts.username ||
      parts.search ||
      parts.hash
    ) {
      throw new TypeError("url must look like http://HOST:PORT or https://HOST/PATH");
    }
    this.url = parts.origin + parts.pathname.replace(/\/+$/, "");
    this.protocol = parts.protocol === "https:" ? https : http;
    this.agent = new this.protocol.Agent({ keepAlive: true });
    this.#headers = {
      authorization: `Bearer ${token.trim()}`,
      "content-type": "application/json",
      "user-agent": `assign-js/${VERSION}`,
    };
  }

  /** Never rejects, and does not keep the process alive. */
  async send(request: Request): Promise<Answer> {
    const { path, body } = request;
    const seconds = this.longerTimeouts.get(path) ?? TIMEOUT_SECONDS;
    this.longerTimeouts.delete(path);
    const signal = AbortSignal.timeout(seconds * 1000);
    const sent = this.protocol.request(this.url + path, {
      method: body === undefined ? "GET" : "POST",
      headers: { ...this.#headers, ...request.headers },
      agent: this.agent,
      signal,
    });
    try {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
        sent.on("socket", (socket) => socket.unref());
        sent.on("response", resolve).on("error", reject).end(body);
      });
      return {
        status: response.statusCode ?? 0,
        body: await text(response),
        etag: response.headers.etag,
      };
    } catch (error) {
      if (signal.aborted) this.longerTimeouts.set(path, Math.min(2 * seconds, MAX_TIMEOUT_SECONDS));
      // The server may have hung up on an idle connection. Every request can be repeated.
      else if (sent.reusedSocket && !this.isClosed) return this.send(request);
      return { status: 0, body: signal.aborted ? `none in ${seconds} s` : cause(error) };
    }
  }

  /** For a process that is ending, whose event loop will not turn again. */
  postBlocking({ path, body, headers }: Request, milliseconds: number): Answer {
    try {
      const { port, done } = (this.thread ??= startThread());
      Atomics.store(done, 0, 0);
      port.postMessage({ url: this.url + path, headers: { ...this.#headers, ...headers }, body });
      Atomics.wait(done, 0, 0, milliseconds);
      const answer = receiveMessageOnPort(port)?.message as Answer | undefined;
      if (!answer) this.stopThread(); // or its late answer would be taken for the next one's
      return answer ?? { status: 0, body: "none in time" };
    } catch (error) {
      return { status: 0, body: cause(error) };
    }
  }

  close(): void {
    this.isClosed = true;
    this.agent.destroy();
    this.stopThread();
  }

  private stopThread(): void {
    void this.thread?.worker.terminate();
    this.thread = undefined;
  }
}

function startThread() {
  const { port1, port2 } = new MessageChannel();
  const done = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { port: port2, done };
  const worker = new Worker(POSTING_THREAD, {
    eval: true,
    execArgv: [],
    workerData,
    transferList: [port2],
  });
  worker.unref();
  return { worker, port: port1, done };
}

export function problem({ status, body }: Answer): string {
  if (!status) return `no answer from the server: ${body}`;
  try {
    return `HTTP ${status}, ${(JSON.parse(body) as { error: Error }).error.message}`;
  } catch {
    return `HTTP ${status}${status >= 300 && status < 400 ? ", a redirect, which is not followed" : ""}`;
  }
}

/** Undefined if the time runs out first. Until then, it keeps the process alive. */
export async function inTime<T>(work: Promise<T>, milliseconds: number): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(resolve, Math.min(milliseconds, 2 ** 31 - 1), undefined);
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}
