/** Compiles an experiment's definition into the function that decides. It does no I/O. */

import { type Decision, type Reason, shared } from "./decision.js";
import { type Attributes, type Definition, MEANINGS, means } from "./definition.js";
import { BUCKETS, buckets, fingerprint, within } from "./hashing.js";
import { recogniser, unitOf, USER_ID } from "./ids.js";
import { compileHash } from "./imported/hashes.js";
import { compileTargeting } from "./targeting.js";
import { asMoment } from "./values.js";

/** `clock` gives milliseconds since the Unix epoch. It is read only where the time matters. */
export type Decide = (userId: string, attributes: Attributes, clock: () => number) => Decision;
type Outcome = (reason: Reason, group?: string) => Decision;

/** Throws for a definition that needs a newer release. */
export function compileExperiment(definition: Definition, configVersion: number): Decide {
  const { key: experiment, status, winner, phase, unit = USER_ID } = definition;
  const [scheme = "", ...meanings] = definition.hash_scheme.split("+");
  const known: readonly string[] = MEANINGS;
  if (
    !["murmur3_x64_128", "imported"].includes(scheme) ||
    meanings.some((m) => !known.includes(m))
  ) {
    throw new Error(`it uses ${definition.hash_scheme}, which needs a newer release`);
  }
  const saltFingerprint = fingerprint(definition.salt);
  const outcome: Outcome = (reason, group) => {
    const payload = definition.groups.find(({ key }) => key === group)?.payload ?? null;
    return shared({
      experiment,
      group: group ?? null,
      payload,
      reason,
      configVersion,
      saltFingerprint,
      phase,
    });
  };
  const always = (decision: Decision) => () => decision;
  const noUnit = outcome("no_unit");

  if (means(definition, "assigned_elsewhere")) return always(outcome("assigned_elsewhere"));
  if (status === "stopped" && winner !== null) {
    const won = outcome("winner", winner);
    if (!means(definition, "winner_audience")) return always(won);
    const excluded = compileAudience(definition, outcome);
    return (userId, attributes) => {
      // Nothing but the holdout is hashed for a winner.
      const id = definition.holdout ? unitOf(unit, userId, attributes) : userId;
      return id === null ? noUnit : (excluded(id, userId, attributes) ?? won);
    };
  }
  if (status === "draft" || status === "paused" || status === "stopped" || status === "archived") {
    return always(outcome(status));
  }
  if (status !== "running") throw new Error(`unknown status ${status}`);

  const forced = compileOverrides(definition, outcome);
  const excluded = compileAudience(definition, outcome);
  const enrol = compileEnrolment(definition, outcome);
  return withinSchedule(definition, outcome, (userId, attributes, clock) => {
    const id = unitOf(unit, userId, attributes);
    const own = forced(userId, clock);
    if (own || id === null) return own ?? noUnit;
    const units = id === userId ? null : forced(id, clock);
    return units ?? excluded(id, userId, attributes) ?? enrol(id);
  });
}

function milliseconds(time: string | null, fallback: number): number {
  if (time === null) return fallback;
  const moment = asMoment(time);
  if (moment === null) throw new Error(`${time} is not a time`);
  return Number(moment) / 1000;
}

function withinSchedule(
  { start_at, end_at }: Definition,
  outcome: Outcome,
  proceed: Decide,
): Decide {
  if (start_at === null && end_at === null) return proceed;
  const [start, end] = [milliseconds(start_at, -Infinity), milliseconds(end_at, Infinity)];
  const [notStarted, ended] = [outcome("not_started"), outcome("ended")];
  return (userId, attributes, clock) => {
    const now = clock();
    return now < start ? notStarted : now >= end ? ended : proceed(userId, attributes, clock);
  };
}

function compileOverrides(definition: Definition, outcome: Outcome) {
  const forced = new Map(definition.groups.map(({ key }) => [key, outcome("override", key)]));
  const overrides = new Map(
    definition.overrides.map(({ user_id, group, expires_at }) => [
      user_id,
      { decision: forced.get(group), until: milliseconds(expires_at, Infinity) },
    ]),
  );
  const recognise = means(definition, "erased_ids") ? recogniser([...overrides.keys()]) : null;
  return (id: string, clock: () => number) => {
    if (!overrides.size) return undefined;
    const override = overrides.get(id) ?? overrides.get(recognise?.(id) ?? "");
    return override && clock() < override.until ? override.decision : undefined;
  };
}

/** Gives the decision for a user whom the holdout or the targeting keeps out. */
function compileAudience(definition: Definition, outcome: Outcome) {
  const [{ holdout }, isTargeted] = [definition, compileTargeting(definition)];
  const [heldOut, notTargeted] = [outcome("holdout"), outcome("not_targeted")];
  return (id: string, userId: string, attributes: Attributes) => {
    if (holdout && buckets(holdout.salt, id)[0] < holdout.buckets) return heldOut;
    return isTargeted(userId, attributes) ? null : notTargeted;
  };
}

/** An imported experiment's gates, then its own split or else the layer or traffic, then the group. */
function compileEnrolment(definition: Definition, outcome: Outcome): (id: string) => Decision {
  const { salt, layer, traffic_buckets, origin } = definition;
  const [outsideLayer, outsideTraffic] = [outcome("outside_layer"), outcome("outside_traffic")];
  const ownerOf = compileGroups(definition, outcome);
  const gates = (origin?.gates ?? []).map((gate) => ({ ...gate, slotOf: compileHash(gate.hash) }));
  const split = origin?.split && { ...origin.split, slotOf: compileHash(origin.split.hash) };
  return (id) => {
    for (const { name, slots, slotOf } of gates) {
      const slot = slotOf(id);
      if (slots.some((range) => within(range, slot))) continue;
      return name === "rollout" ? outsideTraffic : outsideLayer;
    }
    const [trafficBucket, groupBucket] = buckets(salt, id);
    if (split) {
      // A variation stands for a span of group buckets, over which the salt spreads its users.
      const slot = split.slotOf(id);
      const span = split.variations.find(({ slots }) => within(slots, slot))?.buckets;
      if (!span) return outsideTraffic;
      return ownerOf(span[0] + Math.floor((groupBucket * (span[1] - span[0])) / BUCKETS));
    }
    if (!layer) return trafficBucket < traffic_buckets ? ownerOf(groupBucket) : outsideTraffic;
    const [bucket] = buckets(layer.salt, id);
    return layer.ranges.some((range) => within(range, bucket))
      ? ownerOf(groupBucket)
      : outsideLayer;
  };
}

function compileGroups({ groups }: Definition, outcome: Outcome): (bucket: number) => Decision {
  const owned = groups
    .flatMap(({ key, ranges }) => {
      const decision = outcome("assigned", key);
      return ranges.map(([start, end]) => ({ start, end, decision }));
    })
    .sort((a, b) => a.start - b.start || a.end - b.end);
  const last = owned.at(-1);
  if (last?.end !== BUCKETS || owned.some(({ start }, at) => start !== (owned[at - 1]?.end ?? 0))) {
    throw new Error("the groups' ranges do not cover every bucket exactly once");
  }
  return (bucket) => (owned.find(({ end }) => bucket < end) ?? last).decision;
}
