/** Logging from code that runs on every request, where one fault must not flood the log. */

const REPEAT_MILLISECONDS = 60_000;
const MAX_TOPICS = 1_000;

/** `console` is one, and so is a pino or winston logger. */
export interface Logger {
  warn(message: string): unknown;
}

/** Each topic is logged at most once a minute. */
export class Log {
  private readonly topics = new Set<string>();
  private clearAt = 0;

  constructor(private readonly logger: Logger) {}

  warn(topic: string, message: string): void {
    if (performance.now() >= this.clearAt) {
      this.clearAt = performance.now() + REPEAT_MILLISECONDS;
      this.topics.clear();
    }
    if (this.topics.has(topic) || this.topics.size >= MAX_TOPICS) return;
    this.topics.add(topic);
    try {
      this.logger.warn(`ab-assign: ${message}`);
    } catch {
      // There is nowhere left to say so, and a decision must not throw.
    }
  }
}

export function cause(error: unknown): string {
  // A refused connection to a name with several addresses has a code, and no message.
  const { message, code } = Object(error) as { message?: unknown; code?: unknown };
  const text = [message, code, error].find((each) => typeof each === "string" && each);
  return typeof text === "string" ? text : "an unknown error";
}
