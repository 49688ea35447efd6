"""What an imported experiment keeps of the system that it came from."""

from bisect import bisect_left
from typing import Annotated, Literal

from pydantic import Field

from assign.engine.definition import GateDefinition, HashDefinition, OriginDefinition
from assign.engine.hashing import BUCKETS, percent_to_buckets
from assign.engine.ranges import Ranges
from assign.services.fields import Line, Model, Prose

SYSTEM_NAMES = {"growthbook": "GrowthBook", "unleash": "Unleash"}
MAX_VARIATIONS = 100

Position = Annotated[float, Field(allow_inf_nan=False)]


class Hash(Model):
    function: Line
    seed: Prose
    slots: Annotated[int, Field(ge=1, le=BUCKETS)]

    def definition(self) -> HashDefinition:
        return {"function": self.function, "seed": self.seed, "slots": self.slots}

    def slots_between(self, start: float, end: float) -> tuple[int, int]:
        """Those with `start <= slot / slots < end` in floating point, as GrowthBook tests it."""
        first, last = (
            bisect_left(range(self.slots), edge, key=lambda slot: slot / self.slots)
            for edge in (start, end)
        )
        return first, max(first, last)


class Gate(Model):
    """Keeps the users apart from those of other imported experiments."""

    name: Literal["namespace", "filter"]
    hash: Hash
    slots: Ranges


class Variation(Model):
    """Its users are those who hash to `[start, start + coverage × width)`, between 0 and 1."""

    start: Position
    width: Position
    buckets: tuple[int, int]
    """The span of group buckets that they are spread over."""


class Split(Model):
    hash: Hash
    variations: Annotated[list[Variation], Field(min_length=1, max_length=MAX_VARIATIONS)]
    rollout: Hash | None = None
    """Decides who is in traffic. Without it, traffic is the coverage of each variation."""
    coverage: Annotated[float, Field(ge=0, le=1)] = 1
    """As imported, which can have more digits than traffic has."""

    def slots(self, traffic: float) -> list[tuple[int, int]]:
        """Each variation's."""
        coverage, buckets = self.coverage, percent_to_buckets(traffic)
        if not self.rollout and buckets != round(coverage * BUCKETS):
            coverage = buckets / BUCKETS
        between = self.hash.slots_between
        return [between(each.start, each.start + coverage * each.width) for each in self.variations]


class Origin(Model):
    system: Literal["growthbook", "unleash"]
    digest: Line
    """Of what was imported, so that the same flag is known when it comes again."""
    id_attribute: Line
    """The attribute under which conditions find the user id."""
    gates: Annotated[list[Gate], Field(max_length=100)]
    split: Split | None
    """Null after a restart, which leaves traffic and groups to the salt."""

    @property
    def description(self) -> str:
        source = f"Imported from {SYSTEM_NAMES[self.system]}"
        if self.split is None:
            gates = " and ".join(sorted({gate.name for gate in self.gates})) or "conditions"
            return f"{source} and restarted since: it keeps only its {gates} from there."
        return f"{source}: users are placed by that system's hash, seed {self.split.hash.seed!r}."

    def definition(self, traffic: float) -> OriginDefinition:
        gates: list[GateDefinition] = [
            {"name": gate.name, "hash": gate.hash.definition(), "slots": gate.slots}
            for gate in self.gates
        ]
        origin: OriginDefinition = {
            "id_attribute": self.id_attribute,
            "gates": gates,
            "split": None,
        }
        if split := self.split:
            if rollout := split.rollout:
                taken = percent_to_buckets(traffic) * rollout.slots // BUCKETS
                gates.append(
                    {"name": "rollout", "hash": rollout.definition(), "slots": [(0, taken)]}
                )
            origin["split"] = {
                "hash": split.hash.definition(),
                "variations": [
                    {"slots": slots, "buckets": variation.buckets}
                    for slots, variation in zip(split.slots(traffic), split.variations, strict=True)
                ],
            }
        return origin
