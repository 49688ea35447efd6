"""What an owner can set on an experiment."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from assign.engine.targeting import compile_targeting
from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.services.config.settings.conditions import Condition
from assign.services.config.settings.metric_settings import ExperimentMetric
from assign.services.config.settings.ramp_plans import RampPlan
from assign.services.config.settings.sampler_settings import SamplerSettings, default_samplers
from assign.services.fields import (
    Count,
    Flag,
    Key,
    Label,
    Line,
    Model,
    Percent,
    Prose,
    Time,
    Unit,
    UserId,
    Weight,
    refuse_repeats,
)
from assign.services.json_input import check_json
from assign.stats.plan import DEFAULT_PLANNED_UNITS

Status = Literal["draft", "running", "paused", "stopped", "archived"]
State = Literal[Status, "scheduled", "ended"]
WinnerFor = Literal["audience", "everyone"]

_NEED_DECISIONS = ("overrides", "layer", "holdout", "ramp_plan", "pause_on_harm")


def is_none(value: object) -> bool:
    return value is None


class Group(Model):
    key: Label
    weight: Weight
    """Relative to the other groups' weights."""
    payload: Any = None
    name: Line = ""
    """For people. Unlike the key, it can change without moving anyone."""


class Override(Model):
    user_id: UserId
    """The id of a user, or of one of the experiment's units."""
    group: Label
    expires_at: Time | None = None


def _from_shorthand(overrides: object) -> object:
    if isinstance(overrides, dict):
        return [{"user_id": user_id, "group": group} for user_id, group in overrides.items()]
    return overrides


def _tag(text: str) -> str:
    tag = " ".join(text.lower().split())
    if not (re.fullmatch(r"\w[^,]{0,39}", tag) and tag.isprintable()):
        raise ValueError(
            "must be 1 to 40 characters with no comma, and start with a letter or digit"
        )
    return tag


Tag = Annotated[str, AfterValidator(_tag)]
Tags = Annotated[list[Tag], Field(max_length=20), AfterValidator(lambda tags: sorted(set(tags)))]
Groups = Annotated[list[Group], Field(min_length=1, max_length=1_000)]
Overrides = Annotated[
    list[Override],
    Field(max_length=10_000),
    BeforeValidator(_from_shorthand, json_schema_input_type=list[Override] | dict[str, str]),
]


class CommonSettings(Model):
    """The settings that a stored experiment holds exactly as they were given."""

    name: Line = ""
    hypothesis: Prose = ""
    owner: Line = ""
    tags: Tags = Field(default_factory=list)
    """For finding it. They are kept in lower case and in order."""
    status: Status = "draft"
    groups: Groups
    unit: Unit = USER_ID
    """What is randomised and counted: `user_id`, or an attribute such as `account_id`. It is
    fixed at launch."""
    assigned_elsewhere: Flag = False
    """Another system assigns, and its exposures are reported or loaded. It is fixed at launch."""
    public: Flag = False
    """Anyone who has a browser token may get its groups and payloads, and report to it."""
    segments: list[Label] = Field(default_factory=list, max_length=20)
    """Attributes, such as `country`, whose values are kept with each unit's first exposure."""
    traffic: Percent = 100
    """The percentage of targeted users who are in the experiment."""
    ramp_plan: RampPlan = Field(default_factory=list)
    """Steps by which the traffic rises while health and guardrails are clear. Text such as
    `1% for a day, 10% for two, then 50%` is read too. A first plan sets the traffic."""
    pause_on_harm: Flag = False
    """A harmed guardrail pauses the experiment."""
    targeting: list[Condition] = Field(default_factory=list, max_length=1_000)
    overrides: Overrides = Field(default_factory=list)
    layer: Key | None = None
    holdout: Key | None = None
    start_at: Time | None = None
    end_at: Time | None = None
    winner: Label | None = None
    """The group that users get while the status is `stopped`."""
    winner_for: WinnerFor | None = Field(default=None, exclude_if=is_none)
    """`audience`, the default for a new winner, keeps the targeting and the holdout. A winner
    that is shown without this field goes to everyone."""
    meanings: list[Literal["list_contains", "nested_attributes", "user_id"]] | None = Field(
        default=None, exclude_if=is_none
    )
    """The later meanings that its conditions have. Leave it out: saving a condition sets it."""
    metrics: list[ExperimentMetric] = Field(default_factory=list, max_length=100)
    """What its results show. Like `control` and `planned_units`, they change no decision."""
    control: Label | None = None
    """The group that the others are compared with. If null, the first."""
    planned_units: Annotated[int, Field(strict=True, ge=1, le=10**12)] = DEFAULT_PLANNED_UNITS
    """How many units it is expected to need, in all groups. Intervals are tuned to this size."""
    conclusion: Prose = ""
    """What was decided when the experiment stopped."""

    @property
    def weights(self) -> dict[str, float]:
        return {group.key: group.weight for group in self.groups}

    @property
    def control_group(self) -> str:
        return self.control or self.groups[0].key

    @property
    def guardrails(self) -> set[str]:
        return {metric.key for metric in self.metrics if metric.role == "guardrail"}

    def is_owned_by(self, *names: str) -> bool:
        """`owner` may list several, as in `Growth, Name <name@example.com>`."""
        owners = (self.owner, *re.split(r"[,;<>()]", self.owner))
        wanted = {name.strip().casefold() for name in names} - {""}
        return any(owner.strip().casefold() in wanted for owner in owners)

    def check(self) -> None:
        """The rules that involve more than one field."""
        refuse_repeats((group.key for group in self.groups), "groups[{}].key")
        refuse_repeats((override.user_id for override in self.overrides), "overrides[{}].user_id")
        refuse_repeats(self.segments, "segments[{}]")
        refuse_repeats((metric.key for metric in self.metrics), "metrics[{}].key")
        # Forms reach here too, without passing through the API's check of a body.
        check_json({"groups": [dict(group) for group in self.groups], "targeting": self.targeting})
        compile_targeting(self.targeting)
        groups = self.weights
        for index, override in enumerate(self.overrides):
            if override.group not in groups:
                raise Invalid(f"no group {override.group!r}", field=f"overrides[{index}].group")
        if self.control is not None and self.control not in groups:
            raise Invalid(f"no group {self.control!r}", field="control")
        if self.winner is not None and self.winner not in groups:
            raise Invalid(f"no group {self.winner!r}", field="winner")
        if self.winner is not None and self.status not in ("stopped", "archived"):
            raise Invalid("can be set only on a stopped experiment", field="winner")
        for name in _NEED_DECISIONS if self.assigned_elsewhere else ():
            if getattr(self, name):
                raise Invalid("can have no effect, as another system assigns", field=name)
        if self.start_at and self.end_at and self.end_at <= self.start_at:
            raise Invalid("must be after start_at", field="end_at")


class ExperimentSettings(CommonSettings):
    samplers: list[SamplerSettings] = Field(default_factory=default_samplers, max_length=20)

    def given(self) -> dict[str, Any]:
        """The settings that were spelt out, without those left to their defaults."""
        names = self.model_fields_set & ExperimentSettings.model_fields.keys()
        return {name: getattr(self, name) for name in names}


class NewExperiment(ExperimentSettings):
    key: Key
    reason: Prose = ""
    """Why, for the history."""


def without_defaults(schema: dict[str, Any]) -> None:
    for field in schema["properties"].values():
        field.pop("default", None)


class SettingsChange(ExperimentSettings):
    """A field that is left out keeps its value."""

    model_config = ConfigDict(json_schema_extra=without_defaults)

    groups: Groups = Field(default_factory=list)
    revision: Count | None = None
    confirm_moves: Flag = False
    """Must be true for a change that moves users between groups, or resumes on other users."""
    free_layer: Flag = False
    """For a stopped experiment: gives its buckets back to its layer, until it runs again."""
    resume_ramp: Flag = False
    """Lets a halted ramp plan go on. The hold at the present traffic starts again."""
    reason: Prose = ""
    """Why, for the history."""


class ExperimentChange(SettingsChange):
    """A field that is left out keeps its value."""

    revision: Count
    """The revision that the change was made from."""


class Restart(Model):
    revision: Count
    reason: Prose = ""
