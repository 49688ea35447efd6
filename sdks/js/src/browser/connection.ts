import { Shelf } from "./shelf.js";

export const DAY = 86_400_000;

/** One server, as a page sees it: its calls, its clock, and what is kept for it. */
export class Connection {
  readonly shelf: Shelf;
  readonly #url: string;
  readonly #token: string;

  constructor(url: string, token: string, storage?: Storage | null) {
    this.#url = url.replace(/\/+$/, "");
    this.#token = token;
    this.shelf = new Shelf(`assign ${this.#url} `, storage);
  }

  /** What to add to this device's clock, which may be hours off. Unknown before an answer. */
  get skew(): number | undefined {
    return this.shelf.get("skew") as number | undefined;
  }

  /** Never rejects. The status is 0 where there was no answer. The request outlives the page. */
  async post<T>(path: string, body: unknown): Promise<[status: number, answer?: T]> {
    let status = 0;
    try {
      const began = Date.now();
      const response = await fetch(`${this.#url}/v1/${path}`, {
        method: "POST",
        headers: { authorization: `Bearer ${this.#token}` },
        body: JSON.stringify(body),
        credentials: "omit",
        keepalive: true,
        signal: AbortSignal.timeout(20_000),
      });
      this.#setClock(began, Date.parse(response.headers.get("date") ?? ""));
      status = response.status;
      if (response.ok) return [status, (await response.json()) as T];
      warn(await response.text());
    } catch (error) {
      warn(error);
    }
    return [status];
  }

  // The header is cut to seconds. A skew that still fits it stays, so that records keep their order.
  #setClock(began: number, server: number): void {
    const [skew, now] = [this.skew ?? 0, Date.now()];
    const isOff = server < began + skew - 2_000 || server > now + skew + 1_000;
    this.shelf.set("skew", isOff ? server + 500 - now : skew);
  }
}

export function warn(problem: unknown): void {
  console.warn("ab-assign:", problem);
}
