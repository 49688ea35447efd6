"""Code to paste for calling one experiment, with a made-up user who gets a group.

The engine judges every guess at such a user.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from assign.engine import Reason, compile_experiment
from assign.engine.evaluation import Decide
from assign.engine.times import format_time
from assign.engine.units import USER_ID, unit_of
from assign.engine.values import as_number, as_text
from assign.services.config.records import Experiment, Metric
from assign.services.config.unit_nouns import unit_noun
from assign_admin.presenters import conditions
from assign_admin.presenters.conditions import Condition
from assign_admin.web import current

_USER_IDS = [f"user-{number}" for number in range(42, 2_042)]
_MAX_ALTERNATIVES = 32
_MAX_GUESSES = 2_000


class ExampleUser(NamedTuple):
    user_id: str
    attributes: dict[str, Any]
    is_targeted: bool


def example_user(experiment: Experiment) -> ExampleUser:
    """One who is also inside the traffic and outside the holdout, if such an id is found."""
    user = _targeted_user(experiment.model_copy(update={"unit": USER_ID}))
    if (unit := experiment.unit) == USER_ID:
        return user
    decide, noun = _decider(experiment, experiment.targeting), unit_noun(unit).one
    named = unit_of(unit, user.user_id, user.attributes)  # A condition may be about the unit.
    guesses = [user.attributes] if named else []
    guesses += [user.attributes | {unit: each.replace("user", noun)} for each in _USER_IDS]
    inside = (each for each in guesses if decide(user.user_id, each, 0).group is not None)
    return user._replace(attributes=next(inside, guesses[0]))


def _targeted_user(experiment: Experiment) -> ExampleUser:
    id_names = {"user_id", experiment.origin.id_attribute if experiment.origin else "user_id"}
    decide = _decider(experiment, experiment.targeting)
    found = ExampleUser(_USER_IDS[0], {}, is_targeted=False)
    for tests in islice(_alternatives(experiment.targeting), _MAX_ALTERNATIVES):
        by_name = defaultdict(list)
        for test in tests:
            by_name[test["attribute"]].append(test)
        on_id = [test for name in id_names for test in by_name.pop(name, [])]
        values = {name: _value(experiment, name, own) for name, own in by_name.items()}
        attributes = {name: value for name, value in values.items() if value is not None}
        guessed_ids = filter(None, map(as_text, _guesses(on_id))) if on_id else ()
        for user_id in chain(guessed_ids, _USER_IDS):
            decision = decide(user_id, attributes, 0)
            if decision.group is not None:
                return ExampleUser(user_id, attributes, is_targeted=True)
            if decision.reason not in (Reason.NOT_TARGETED, Reason.HOLDOUT):
                found = found if found.is_targeted else ExampleUser(user_id, attributes, True)
            elif decision.reason == Reason.NOT_TARGETED and not on_id:
                break
        if not found.is_targeted:
            found = found._replace(attributes=attributes)
    return found


def _decider(experiment: Experiment, targeting: Sequence[Condition], **changes: None) -> Decide:
    live = {"status": "running", "winner": None, "start_at": None, "end_at": None}
    own = {"targeting": targeting, "overrides": [], "assigned_elsewhere": False}
    trial = experiment.model_copy(update={**live, **changes, **own})
    return compile_experiment(trial.definition(), 0).decide


def _alternatives(targeting: Sequence[Condition]) -> Iterator[list[Condition]]:
    """Lists of plain tests. Passing all of any one list meets the targeting."""
    pending: list[tuple[list[Condition], list[Condition]]] = [([], list(targeting))]
    while pending:
        tests, rest = pending.pop()
        if not rest:
            yield tests
        elif (mode := conditions.mode(rest[0])) == "any":
            pending += [(tests, [choice, *rest[1:]]) for choice in reversed(rest[0]["any"])]
        elif mode == "all":
            pending.append((tests, [*rest[0]["all"], *rest[1:]]))
        else:
            pending.append(([*tests, rest[0]], rest[1:]))


def _value(experiment: Experiment, name: str, tests: list[Condition]) -> object:
    """None leaves the attribute out."""
    decide = _decider(experiment, tests, holdout=None)
    for guess in chain(_guesses(tests), [None]):
        if decide(_USER_IDS[0], {name: guess}, 0).reason != Reason.NOT_TARGETED:
            return guess
    return "..."


def _guesses(tests: list[Condition]) -> Iterator[object]:
    """The values that the tests name, then those just beside and between them."""
    given = [test["value"] for test in tests if test.get("value") is not None]
    named = [item for value in given for item in (value if isinstance(value, list) else [value])]
    numbers = sorted(number for number in map(as_number, named) if number is not None)
    between = [(low + high) / 2 for low, high in pairwise(numbers)]
    start, middle, end = (
        "".join(str(test["value"]) for test in tests if test["op"] == op)
        for op in ("starts_with", "contains", "ends_with")
    )
    return chain(
        [f"{start}{middle}example{end}"] if start or middle or end else [],
        islice(named, _MAX_GUESSES),
        islice(chain.from_iterable(map(_beside, named)), _MAX_GUESSES),
        between[:_MAX_GUESSES],
        ["example", "9999.0.0", "0.0.1", "0.0.0", True, False],
        (f"{start}{middle}{user_id}{end}" for user_id in _USER_IDS[:200]),
    )


def _beside(value: object) -> Iterator[object]:
    if isinstance(value, int | float):
        yield from (value + 1, value - 1)
    elif isinstance(value, str):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(value)
            for step in (timedelta(days=1), timedelta(seconds=1)):
                yield from ((time + step).isoformat(), (time - step).isoformat())
        if version := re.match(r"v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?", value):
            major, minor, patch = (int(part or 0) for part in version.groups())
            yield f"{major}.{minor}.{patch + 1}"
        if (number := as_number(value)) is not None:
            yield from _beside(number)


def snippets(experiment: Experiment, user: ExampleUser) -> dict[str, str]:
    """Running them records nothing, so trying one leaves the experiment's counts alone."""
    url = current.server_url()
    if experiment.assigned_elsewhere:
        return _reporting_snippets(experiment, user)
    question: dict[str, object] = {"experiment": experiment.key, "user_id": user.user_id}
    arguments = subject = f"{_literal(experiment.key)}, {_literal(user.user_id)}"
    if user.attributes:
        question["attributes"] = user.attributes
        pairs = (f"{_python(name)}: {_python(value)}" for name, value in user.attributes.items())
        arguments += f", {{{', '.join(pairs)}}}"
    question["expose"] = False
    return {
        "Python": f"""\
import os

from assign.sdk import Client  # from the package ab-assign-sdk

with Client({_literal(url)}, os.environ["ASSIGN_TOKEN"]) as client:
    # For real users, take out expose=False, so that they are counted.
    decision = client.assign({arguments}, expose=False)
    print(decision.group, decision.reason, decision.payload)
    # Then report what they do: client.track(user_id, "purchase", value=59.90)""",
        "curl": curl("/v1/assign", question),
        "Node": f"""\
import {{ Client }} from "ab-assign";

const client = await Client.connect({_literal(url)}, process.env.ASSIGN_TOKEN);
const attributes = {_javascript(user.attributes)};
// For real users, take out expose: false, so that they are counted.
const decision = client.assign({subject}, attributes, {{ expose: false }});
console.log(decision.group, decision.reason, decision.payload);
// Then report what they do: client.track(userId, "purchase", 59.9);
await client.close();""",
        "A whole file, from the command line": (
            f"assign bulk {shlex.quote(experiment.key)} users.csv --id user_id > groups.csv"
        ),
    }


def page_snippets(experiment: Experiment, user: ExampleUser) -> dict[str, str]:
    """For a public experiment. The reader puts a token in place of `BROWSER_TOKEN`."""
    url, key = _literal(current.server_url()), _literal(experiment.key)
    # A page sends its attributes as JSON, which has no bigint. Digits in text read the same.
    sendable = {
        name: str(value) if isinstance(value, int) and abs(value) >= 2**53 else value
        for name, value in user.attributes.items()
    }
    attributes = _javascript(sendable)
    first = experiment.groups[0]
    default = first.key if first.payload is None else first.payload
    kind = {str: "String", bool: "Boolean", int: "Number", float: "Number"}.get(
        type(default), "Object"
    )
    return {
        "In a page": f"""\
import {{ Client }} from "ab-assign/browser";

const attributes = {attributes};
const client = await Client.connect({url}, "BROWSER_TOKEN", {_literal(user.user_id)}, attributes);
// For real users, take out expose: false, so that they are counted.
const decision = client.assign({key}, {{ expose: false }});
console.log(decision.group, decision.reason, decision.payload);
// Then report what they do: client.track("purchase", 59.9);""",
        "In a page, with OpenFeature": f"""\
import {{ OFREPWebProvider }} from "@openfeature/ofrep-web-provider";
import {{ OpenFeature }} from "@openfeature/web-sdk";
import {{ Reporter }} from "ab-assign/browser";

const [baseUrl, token] = [{url}, "BROWSER_TOKEN"];
const reporter = new Reporter(baseUrl, token);
OpenFeature.addHooks(reporter.hook); // Reports an exposure when a flag is read.
const headers = [["Authorization", `Bearer ${{token}}`]];
const provider = new OFREPWebProvider({{ baseUrl, headers, cacheMode: "network-first" }});
const attributes = {attributes};
const context = {{ ...attributes, targetingKey: {_literal(user.user_id)} }};
await OpenFeature.setProviderAndWait(provider, context);
console.log(OpenFeature.getClient().get{kind}Value({key}, {_literal(default)}));
// Then report what they do: reporter.track(userId, "purchase", 59.9, {{ attributes }});""",
    }


def _reporting_snippets(experiment: Experiment, user: ExampleUser) -> dict[str, str]:
    """Unlike the others, these record what they send."""
    unit, key = experiment.unit, experiment.key
    exposure: dict[str, object] = {
        "experiment": key,
        "user_id": user.user_id,
        "group": experiment.groups[0].key,
        "time": format_time(datetime.now(UTC).replace(microsecond=0)),
    }
    if unit != USER_ID:
        exposure["attributes"] = {unit: user.attributes.get(unit)}
    columns = ", ".join(dict.fromkeys([USER_ID, unit, "group"]))
    return {
        f"A file with the columns {columns} and time": (
            f"assign load exposures exposures.csv --set {shlex.quote(f'experiment={key}')}"
        ),
        "curl": curl("/v1/exposures", {"exposures": [exposure]}),
    }


def exposing(experiment: Experiment) -> dict[str, str]:
    """The likeliest way to a first exposure."""
    return dict(islice(snippets(experiment, example_user(experiment)).items(), 1))


def first_call(experiment: Experiment) -> str:
    return snippets(experiment, example_user(experiment))["curl"]


def tracking(metric: Metric, unit: str) -> dict[str, str]:
    """Two ways to send the events that it reads."""
    event, more = metric.event, ", value=59.90" if metric.measure == "sum" else ""
    columns = ", ".join(dict.fromkeys([USER_ID, unit, *(["value"] if more else [])]))
    if unit != USER_ID:
        more += f", attributes={{{_literal(unit)}: unit_id}}"
    return {
        "From your code": f"client.track(user_id, {_literal(event)}{more})",
        f"From a file with the columns {columns} and time": (
            f"assign load events events.csv --set {shlex.quote(f'name={event}')}"
        ),
    }


def curl(path: str, body: object) -> str:
    return (
        f"curl {shlex.quote(current.server_url() + path)} \\\n"
        '  -H "Authorization: Bearer $ASSIGN_TOKEN" \\\n'
        f"  -d {shlex.quote(_literal(body))}"
    )


def _python(value: object) -> str:
    return _literal(value) if isinstance(value, str) else repr(value)


def _javascript(value: object) -> str:
    """JSON, but for what JavaScript would read otherwise."""
    if isinstance(value, dict):
        keys = {name: _literal([name] if name == "__proto__" else name) for name in value}
        pairs = (f"{keys[name]}: {_javascript(item)}" for name, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return f"{value}n" if isinstance(value, int) and abs(value) >= 2**53 else _literal(value)


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
