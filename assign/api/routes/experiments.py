from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config import experiments, previews
from assign.services.config.catalog import Unreadable, list_stored
from assign.services.config.explanations import Explanation, explain_decision
from assign.services.config.previews import Preview, PreviewRequest
from assign.services.config.records import Experiment
from assign.services.config.settings.experiment_settings import (
    ExperimentChange,
    NewExperiment,
    Restart,
    State,
    Status,
    Tag,
)
from assign.services.fields import Model, Time, UserId
from assign.services.json_input import read_attributes
from assign.services.reviews.route_guard import withheld_experiments

route = Router("Experiments")


class ExperimentFilter(Model):
    status: Status | None = None
    state: State | None = None
    tag: Tag | None = None
    owner: str | None = None
    """A name or address among its owners, in any letter case."""

    def matches(self, experiment: Experiment) -> bool:
        return (
            self.status in (None, experiment.status)
            and self.state in (None, experiment.state)
            and self.tag in (None, *experiment.tags)
            and (self.owner is None or experiment.is_owned_by(self.owner))
        )


class ExperimentList(Model):
    experiments: list[Experiment]
    unreadable: list[Unreadable]
    withheld: list[str]
    """Left out for a reviewer, as they have an open, blind draw."""


class ExplainQuery(Model):
    user_id: UserId
    at: Time | None = None
    """Now, by default."""
    attributes: str = "{}"
    """A JSON object."""


@route("GET /v1/experiments", Permission.READ)
def list_experiments(call: Call, query: ExperimentFilter) -> ExperimentList:
    """Every experiment, by key."""
    withheld = withheld_experiments(call.database, call.role)
    found = [each for each in list_stored(call.database, Experiment) if each.key not in withheld]
    return ExperimentList(
        experiments=[e for e in found if isinstance(e, Experiment) and query.matches(e)],
        unreadable=[e for e in found if isinstance(e, Unreadable)],
        withheld=sorted(withheld),
    )


@route("POST /v1/experiments", Permission.EDIT, status=201, may_wait=True)
def create_experiment(call: Call, body: NewExperiment) -> Experiment:
    """Create an experiment.

    The store makes its salt.
    """
    return experiments.create_experiment(call.database, call.actor, body)


@route("GET /v1/experiments/{key}", Permission.READ)
def get_experiment(call: Call, key: str) -> Experiment:
    """One experiment."""
    return experiments.get_experiment(call.database, key)


@route("PATCH /v1/experiments/{key}", Permission.EDIT, may_wait=True)
def change_experiment(call: Call, key: str, body: ExperimentChange) -> Experiment:
    """Change an experiment.

    Answers 409 if the revision is stale, or if users would move and `confirm_moves` is not true.
    """
    return experiments.change_experiment(call.database, call.actor, key, body)


@route("POST /v1/experiments/{key}/preview", Permission.READ)
def preview_change(call: Call, key: str, body: PreviewRequest) -> Preview:
    """How many users a change would bring in, put out or move.

    Nothing is saved.
    """
    return previews.compare(*previews.before_and_after(call.database, key, body))


@route("POST /v1/experiments/{key}/restart", Permission.EDIT, may_wait=True)
def restart_experiment(call: Call, key: str, body: Restart) -> Experiment:
    """Reshuffle every user, with a new salt and phase."""
    return experiments.restart_experiment(call.database, call.actor, key, body)


@route("GET /v1/experiments/{key}/explain", Permission.READ)
def explain(call: Call, key: str, query: ExplainQuery) -> Explanation:
    """Each step of a user's decision, now or at a past time."""
    attributes = read_attributes(query.attributes)
    return explain_decision(call.database, key, query.user_id, attributes, query.at)
