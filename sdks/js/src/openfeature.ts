/** An OpenFeature provider that decides locally. Its answers are those of the server's OFREP. */

import { ErrorCode } from "@openfeature/server-sdk";
import type {
  EvaluationContext,
  JsonValue,
  Provider,
  ResolutionDetails,
  TrackingEventDetails,
} from "@openfeature/server-sdk";
import type { Client } from "./client.js";
import type { Reason } from "./engine/decision.js";

const REASONS: Partial<Record<Reason, string>> = {
  assigned: "SPLIT",
  override: "TARGETING_MATCH",
  winner: "STATIC",
};
const ERRORS: Partial<Record<Reason, ErrorCode>> = {
  no_config: ErrorCode.PROVIDER_NOT_READY,
  invalid_input: ErrorCode.INVALID_CONTEXT,
  unknown_experiment: ErrorCode.FLAG_NOT_FOUND,
  unsupported: ErrorCode.PARSE_ERROR,
};

export class AssignProvider implements Provider {
  readonly metadata = { name: "assign" };
  readonly runsOn = "server";

  constructor(private readonly client: Client) {}

  resolveBooleanEvaluation(key: string, fallback: boolean, context: EvaluationContext) {
    return Promise.resolve(this.resolve("boolean", key, fallback, context));
  }

  resolveStringEvaluation(key: string, fallback: string, context: EvaluationContext) {
    return Promise.resolve(this.resolve("string", key, fallback, context));
  }

  resolveNumberEvaluation(key: string, fallback: number, context: EvaluationContext) {
    return Promise.resolve(this.resolve("number", key, fallback, context));
  }

  resolveObjectEvaluation<T extends JsonValue>(
    key: string,
    fallback: T,
    context: EvaluationContext,
  ) {
    return Promise.resolve(this.resolve("object", key, fallback, context));
  }

  /** The details other than `value` are the event's payload. */
  track(
    name: string,
    { targetingKey = "", ...attributes }: EvaluationContext,
    details: TrackingEventDetails = {},
  ): void {
    const { value, ...payload } = details;
    this.client.track(targetingKey, name, value, {
      attributes: unlessEmpty(attributes),
      payload: unlessEmpty(payload),
    });
  }

  /** The client stays open, as the rest of the program may share it. */
  async onClose(): Promise<void> {
    await this.client.flush();
  }

  private resolve<T>(
    type: string,
    key: string,
    fallback: T,
    context: EvaluationContext,
  ): ResolutionDetails<T> {
    const fail = (errorCode: ErrorCode, errorMessage: string) => ({
      value: fallback,
      reason: "ERROR",
      errorCode,
      errorMessage,
    });
    const { targetingKey, ...attributes } = context;
    if ((targetingKey ?? "") === "")
      return fail(ErrorCode.TARGETING_KEY_MISSING, "targetingKey is the user's id");
    const decide = (expose: boolean) =>
      this.client.assign(key, targetingKey ?? "", attributes, { expose });
    const { group, payload, reason, configVersion, saltFingerprint, phase } = decide(false);
    const error = ERRORS[reason];
    if (error) return fail(error, reason);
    const about = {
      config_version: configVersion,
      salt_fingerprint: saltFingerprint ?? "",
      phase: phase ?? 0,
    };
    const flagMetadata = { reason, ...about };
    const value = payload ?? group;
    if (group !== null && typeof value !== type) {
      return fail(ErrorCode.TYPE_MISMATCH, `the value of group ${group} is no ${type}`);
    }
    decide(true); // Only now is it certain that the user gets what was decided.
    if (group === null) return { value: fallback, reason: "DISABLED", flagMetadata };
    return { value: value as T, variant: group, reason: REASONS[reason], flagMetadata };
  }
}

function unlessEmpty(fields: object): object | undefined {
  return Object.keys(fields).length ? fields : undefined;
}
