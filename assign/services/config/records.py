"""The config as it is stored, exported and shown to staff."""

from abc import abstractmethod
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, computed_field

from assign.engine import ranges
from assign.engine.allocation import Allocation
from assign.engine.definition import IMPORTED_SCHEME, NATIVE_SCHEME, Definition
from assign.engine.hashing import BUCKETS, fingerprint, percent_to_buckets
from assign.engine.meanings import Meaning, Meanings, spelled
from assign.engine.ranges import Ranges
from assign.engine.targeting import DATE_TESTS, leaves, operands
from assign.engine.times import format_time
from assign.engine.units import USER_ID
from assign.engine.user_ids import is_sealed
from assign.errors import Invalid, NotFound
from assign.services.config.settings.experiment_settings import CommonSettings, State, is_none
from assign.services.config.settings.metric_settings import MetricSettings
from assign.services.config.settings.origins import SYSTEM_NAMES, Origin
from assign.services.config.settings.ramp_plans import (
    RampProgress,
    RampStep,
    hold_seconds,
    next_step,
)
from assign.services.config.settings.sampler_settings import StoredSampler
from assign.services.fields import Count, Flag, Key, Line, Model, Percent, Prose, Salt, Time, Unit
from assign.stats.plan import DEFAULT_PLANNED_UNITS

# Stored only where they differ, so that a release without these settings reads all other records.
UNSTORED_DEFAULTS = {
    "unit": USER_ID,
    "assigned_elsewhere": False,
    "public": False,
    "tags": [],
    "segments": [],
    "metrics": [],
    "control": None,
    "planned_units": DEFAULT_PLANNED_UNITS,
    "ramp_plan": [],
    "ramp_progress": None,
    "pause_on_harm": False,
}


StoreName = Annotated[Line, Field(max_length=40)]


class StoreSettings(Model):
    name: StoreName = ""
    """Such as `Staging`. Every page shows it."""
    require_approval: Flag = False
    """Whether a change to what users get waits for another editor."""


class Record(Model):
    kind: ClassVar[str]

    key: Key
    revision: Count
    """Rises by one with each change to this record."""
    created_at: Time
    updated_at: Time

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_computed_fields=True)

    @abstractmethod
    def salts(self) -> list[str]:
        """Every salt it has had, oldest first."""


class SaltedRecord(Record):
    salt: Salt
    description: Prose = ""
    unit: Unit | None = None
    """The unit that its experiments must have. If null, they need only agree on one."""

    def document(self) -> dict[str, Any]:
        return {name: value for name, value in super().document().items() if value is not None}

    def salts(self) -> list[str]:
        return [self.salt]


class Layer(SaltedRecord):
    kind = "layer"


class Holdout(SaltedRecord):
    kind = "holdout"

    traffic: Percent
    """The percentage of users who are kept out of every attached experiment."""


class Metric(MetricSettings, Record):
    kind = "metric"

    def salts(self) -> list[str]:
        return []


class Phase(Model):
    """A stretch of time in which every user keeps one group."""

    number: Count
    cause: Literal["created", "imported", "reallocated", "ramped", "restarted"]
    started_at: Time
    salt: Salt
    allocation: Allocation
    """Each group's ranges of group buckets, as `[start, end)`."""
    origin: Origin | None = Field(default=None, exclude_if=is_none)
    origin_shares: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = Field(
        default=None, exclude_if=is_none
    )
    """The groups' shares where an origin places users, as its coarse slots round the weights."""

    @property
    def shares(self) -> dict[str, float]:
        """Each group's expected share of the enrolled users."""
        expected = self.origin_shares
        return {
            key: expected.get(key, 0) if expected else ranges.size(owned) / BUCKETS
            for key, owned in self.allocation.items()
        }


class LayerShare(Model):
    salt: Salt
    ranges: Ranges


class HoldoutShare(Model):
    salt: Salt
    traffic: Percent


class Experiment(CommonSettings, Record):
    """Copies what it needs from its layer and holdout, so one record settles a past decision."""

    kind = "experiment"

    phases: Annotated[list[Phase], Field(min_length=1)]
    layer_share: LayerShare | None = None
    holdout_share: HoldoutShare | None = None
    ramp_progress: RampProgress | None = None
    """Null without a ramp plan, and in a draft."""
    samplers: list[StoredSampler] = Field(default_factory=list)
    retired_samplers: list[StoredSampler] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def salt(self) -> str:
        return self.phases[-1].salt

    @computed_field  # type: ignore[prop-decorator]
    @property
    def salt_fingerprint(self) -> str:
        return fingerprint(self.salt)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def phase(self) -> int:
        return self.phases[-1].number

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> State:
        """Its status, except that one which runs outside its schedule is `scheduled` or `ended`."""
        if self.status == "running":
            now = datetime.now(UTC)
            if self.start_at and now < self.start_at:
                return "scheduled"
            if self.end_at and now >= self.end_at:
                return "ended"
        return self.status

    @property
    def serves_winner(self) -> bool:
        return self.status == "stopped" and self.winner is not None

    @property
    def allocation(self) -> Allocation:
        return self.phases[-1].allocation

    @property
    def origin(self) -> Origin | None:
        return self.phases[-1].origin

    @property
    def next_step(self) -> RampStep | None:
        return next_step(self.ramp_plan, self.traffic)

    @property
    def step_due_at(self) -> datetime | None:
        """None unless its ramp plan is active. A new phase has new figures, so a new hold."""
        progress = self.ramp_progress
        if not progress or progress.state != "active" or self.status != "running":
            return None
        began = max(progress.since, self.phases[-1].started_at, self.start_at or progress.since)
        return began + timedelta(seconds=hold_seconds(self.ramp_plan, self.traffic))

    def document(self) -> dict[str, Any]:
        document = super().document()
        for name, default in UNSTORED_DEFAULTS.items():
            if document[name] == default:
                del document[name]
        return document

    def phase_numbered(self, number: int | None) -> Phase:
        """The current one, for None."""
        if number is None:
            return self.phases[-1]
        if not 1 <= number <= self.phase:
            problem = f"{self.key!r} has no phase {number}"
            raise NotFound(problem, field="phase", code="unknown_phase")
        return self.phases[number - 1]

    def salts(self) -> list[str]:
        return [phase.salt for phase in self.phases]

    def check(self) -> None:
        super().check()
        if not self.origin or not self.origin.split:
            return
        system = SYSTEM_NAMES[self.origin.system]
        if self.layer:
            raise Invalid(
                f"{system}'s hash decides who is in this experiment, so it can join a layer only "
                "after a restart",
                field="layer",
            )
        steps = [("ramp_plan", step.traffic) for step in self.ramp_plan]
        for field, traffic in (("traffic", self.traffic), *steps):
            if self.origin.split.rollout and traffic % 1:
                raise Invalid(
                    f"must be a whole percentage, as {system}'s hash has no finer steps",
                    field=field,
                )

    def meanings_in_use(self) -> Meanings:
        """What a client must know to decide it as it stands."""
        if self.assigned_elsewhere:
            return frozenset([Meaning.ASSIGNED_ELSEWHERE.value])
        unit = [] if self.unit == USER_ID else [Meaning.UNIT.value]
        has_audience = self.serves_winner and self.winner_for == "audience"
        if self.status != "running" and not has_audience:
            return frozenset(unit)
        tests = list(leaves(self.targeting))
        ids = [each for test in tests for each in operands(test)]
        ids += [override.user_id for override in self.overrides]
        uses = {
            Meaning.DATES: any(test["op"] in DATE_TESTS for test in tests),
            Meaning.ERASED_IDS: any(map(is_sealed, ids)),
            Meaning.GROWTHBOOK_JS: any("js_" in test["op"] for test in tests),
            Meaning.WINNER_AUDIENCE: has_audience,
        }
        used = (meaning.value for meaning, is_used in uses.items() if is_used)
        return frozenset([*unit, *(self.meanings or ()), *used])

    def definition(self) -> Definition:
        """What the engine needs and no more: service tokens can read it, so it has no seeds."""
        layer, holdout = self.layer_share, self.holdout_share
        definition: Definition = {
            "key": self.key,
            "status": self.status,
            "winner": self.winner,
            "start_at": format_time(self.start_at) if self.start_at else None,
            "end_at": format_time(self.end_at) if self.end_at else None,
            "overrides": [
                {
                    "user_id": override.user_id,
                    "group": override.group,
                    "expires_at": format_time(override.expires_at) if override.expires_at else None,
                }
                for override in self.overrides
            ],
            "holdout": {
                "key": self.holdout,
                "salt": holdout.salt,
                "buckets": percent_to_buckets(holdout.traffic),
            }
            if self.holdout and holdout
            else None,
            "targeting": [dict(condition) for condition in self.targeting],
            "layer": {"key": self.layer, "salt": layer.salt, "ranges": layer.ranges}
            if self.layer and layer
            else None,
            "traffic_buckets": percent_to_buckets(self.traffic),
            "groups": [
                {"key": group.key, "payload": group.payload, "ranges": self.allocation[group.key]}
                for group in self.groups
            ],
            "hash_scheme": spelled(
                IMPORTED_SCHEME if self.origin else NATIVE_SCHEME, self.meanings_in_use()
            ),
            "salt": self.salt,
            "phase": self.phase,
        }
        if self.origin:
            definition["origin"] = self.origin.definition(self.traffic)
        if self.unit != USER_ID:
            definition["unit"] = self.unit
        if self.segments:
            definition["segments"] = self.segments
        return definition
