/** What a decision leaves on record, as in assign/engine/exposures.py. */

import type { Reason } from "./decision.js";
import { type Attributes, type Definition, means } from "./definition.js";
import { isStorable } from "./ids.js";
import { asText, attributeAt, plain } from "./values.js";

const MAX_SEGMENT_LENGTH = 200;
// The holdout is asked before the targeting, so both of its sides must count whoever got that far.
const INCLUDED: Reason[] = ["not_targeted", "outside_layer", "outside_traffic", "assigned"];

/** The unit's side of the experiment's holdout, if a decision with this reason asked it. */
export function holdoutSide(definition: Definition, reason: Reason): string | null {
  if (reason === "holdout") return "held_out";
  const isIncluded =
    reason === "winner" ? means(definition, "winner_audience") : INCLUDED.includes(reason);
  return isIncluded ? "included" : null;
}

/** Names and texts. Lists, objects and long texts are no segments. */
export function segmentsOf(names: string[], attributes: Attributes): [string, string][] {
  return names.flatMap((name) => {
    const text = asText(plain(attributeAt(name, attributes)));
    const isSegment = text && isStorable(text) && Array.from(text).length <= MAX_SEGMENT_LENGTH;
    return isSegment ? [[name, text]] : [];
  });
}
