/** Texts that outlast the page. Where its storage is blocked or full, they last in memory. */
export class Shelf {
  readonly #unsaved = new Map<string, string>();
  readonly #prefix: string;
  readonly #storage: Storage | null | undefined;

  constructor(prefix: string, storage?: Storage | null) {
    this.#prefix = prefix;
    this.#storage = storage === undefined ? attempt(() => localStorage) : storage;
  }

  get(name: string): unknown {
    const key = this.#prefix + name;
    return attempt(
      () => JSON.parse(this.#unsaved.get(key) ?? this.#storage?.getItem(key) ?? "") as unknown,
    );
  }

  set(name: string, value: unknown): void {
    const [key, text] = [this.#prefix + name, JSON.stringify(value)];
    this.remove(name);
    this.#unsaved.set(key, text);
    attempt(() => {
      this.#storage?.setItem(key, text);
      if (this.#storage) this.#unsaved.delete(key);
    });
  }

  remove(name: string): void {
    this.#unsaved.delete(this.#prefix + name);
    attempt(() => this.#storage?.removeItem(this.#prefix + name));
  }

  /** In order. */
  names(start: string): string[] {
    return [...this.#unsaved.keys(), ...Object.keys(this.#storage ?? {})]
      .filter((key) => key.startsWith(this.#prefix + start))
      .map((key) => key.slice(this.#prefix.length))
      .sort();
  }
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
