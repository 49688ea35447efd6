"""Random configs, ids and attributes get the same decisions in JavaScript as from the engine."""

import json
import os
from random import Random

from assign.engine import Reason, Snapshot
from assign.engine.hashing import BUCKETS
from assign.engine.imported.hashes import FUNCTIONS
from assign.engine.imported.operators import IMPORTED_OPERATORS
from assign.engine.meanings import KNOWN, spelled
from assign.engine.targeting import OPERATORS, compile_targeting
from assign.engine.user_ids import seal, user_id_text
from assign.errors import Invalid
from tests.support.definitions import config, definition
from tests.support.ports import free_port
from tests.support.random_flags import KINDS, PATTERNS, SEEDS, TEXTS, VERSIONS

SEED = int(os.environ.get("DIFFERENTIAL_SEED", 0))
NOW = 1_780_315_200
TIMES = ["2026-06-01T12:00:00Z", "2026-06-01T12:00:00.000001Z", "2026-06-01T11:59:59.999999Z"]
IDS = ["ann", "Ann", "7", 7, -1, 2**53 + 1, 10**30, "用户", "🙂" * 256, "\ufffd", "__proto__"]
BAD_IDS = ["", "x" * 257, "🙂" * 257, "a\0", "\ud83d", 1.5, True, None, ["ann"]]
SEALED = [seal("00112233445566ff", each) for each in ("ann", "7", "us", "\ufffd")]
NAMES = ["a", "b", "a.b", "a.0", "a.length", "user_id", "id", "id.a", "__proto__", "constructor"]
NAMES += ["toString", "toJSON", "a.__proto__", "a.constructor.name"]
# JavaScript has no 18.0 other than 18, so whole floats are in conditions alone.
NUMBERS = [0, 1, -3, 18, 18.5, 1e-4, 1.5e-5, 1e-7, 1e-10, 1e21, 1.5e300, 2**53, 2**53 + 1]
NUMBERS += [-(2**63) - 1, 2**64 - 1, 2**64, 10**20, 10**21, 10**400]
NUMERALS = [each for each in KINDS["number"] if isinstance(each, str)]
NUMERALS += ["9007199254740993", "1.5e-05", "0.000015", "1e-07", "1e-7", "1e+21", "1e999", "0x12"]
NUMERALS += ["-Infinity", "1" + "0" * 21, "18\n", "١٨", "1.8446744073709552e+19"]
DATES = ["2026-03-01", "2026-03-01t00:00z", "2026-03-01 01:00:00 +0100", "2026-02-28T23:30-00:30"]
DATES += ["2026-03-01T00:00:00.0000009 UTC", "2026-03-01T00:00:00.000001", "2026-02-29"]
DATES += ["2024-02-29", "0000-01-01", "0001-01-01T00:00+23:59", "2026-03-01T00:00+24", "2026-13-01"]
DATES += ["2026-03-01T00:00:60", "2026-03-01T00:60", "9999-12-31T23:59:59.999999-01", "0099-01-01"]
RELEASES = [*VERSIONS, "V1.2", "1.2.3-a_b", "1.2.3-RC", "1.2.3-rc.9007199254740993", "1.2.3-1"]
RELEASES += ["1.2.3-rc.9007199254740992", f"{2**64}.0.0", "1.2.3+01", "1.2.3-rc.", "1.2.3\n"]
WORDS = [*TEXTS, *SEALED, "ann", "7", "True", "FALSE", "null", "ı", "ſ", "US\n", "u\r", "a,b", "ß"]
SEARCHES = [*PATTERNS, "^.$", r"a\-|\,b|\"", "^[a-z]$", "İ", "s$", r"\.*", "^[^a-z]$", "σ$"]
POOLS = [NUMBERS + NUMERALS, DATES, RELEASES, [*WORDS, True, False]]
ODD = [None, {}, "\ud83d", "🙂\ud83d", *(each for pool in POOLS for each in pool)]


def attribute_test(random, op, name):
    """A valid condition with this operator, and the values on which it is worth trying."""
    hints = {"version": RELEASES, "before": DATES, "after": DATES, "size": [0, 1, 2]}
    pool = next((pool for hint, pool in hints.items() if hint in op), None)
    while True:
        values = pool or random.choice([POOLS[0], POOLS[3]])
        choices = SEARCHES if "matches" in op else [*values, 18.0, 1e18]
        value = random.choice([random.choice(choices), random.sample(choices, 3), None])
        test = {"attribute": name, "op": op, "value": value}
        try:
            compile_targeting([test])
        except Invalid:
            continue
        return test, values


def any_value(random, depth=2):
    kind = random.random() if depth else 1
    if kind < 0.15:
        return [any_value(random, depth - 1) for _ in range(random.randint(0, 3))]
    if kind < 0.3:
        return {name: any_value(random, depth - 1) for name in random.sample(NAMES, 4)}
    return random.choice(ODD)


def any_condition(random, depth=2):
    if depth and random.random() < 0.3:
        parts = [any_condition(random, depth - 1) for _ in range(random.randint(0, 3))]
        return {random.choice(["all", "any"]): parts}
    op = random.choice(random.choice([OPERATORS, IMPORTED_OPERATORS, ["exists", "not_in"]]))
    return attribute_test(random, op, random.choice(NAMES))[0]


def spans(random, size, count):
    edges = [0, *sorted(random.choices(range(size), k=count - 1)), size]
    return [edges[at : at + 2] for at in range(count)]


def any_origin(random):
    def any_hash():
        return {"function": random.choice([*FUNCTIONS]), "seed": random.choice(SEEDS), "slots": 100}

    gates = [
        {"name": name, "hash": any_hash(), "slots": random.sample(spans(random, 100, 5), 4)}
        for name in random.sample(["rollout", "namespace"], random.randint(0, 2))
    ]
    pairs = zip(spans(random, 100, 4), spans(random, BUCKETS, 3), strict=False)
    split = {"hash": any_hash(), "variations": [{"slots": s, "buckets": b} for s, b in pairs]}
    return {"id_attribute": "id", "gates": gates, "split": random.choice([split, split, None])}


def any_definition(random, key):
    pick = random.choice

    def salt():
        return random.randbytes(16).hex()

    def sometimes(value, otherwise=None):
        return value if random.random() < 0.3 else otherwise

    owned = random.sample(spans(random, BUCKETS, 6), 6)
    payloads = zip("abc", [None, {"n": [1]}, pick([0, "", False])], strict=True)
    optional = sometimes({"origin": any_origin(random)}, {})
    optional |= sometimes({"unit": pick(["a", "a.b", "b", "__proto__"])}, {})
    meanings = {m for m in sorted(KNOWN - {"unit", "assigned_elsewhere"}) if random.random() < 0.6}
    meanings |= {"unit"} & optional.keys() | pick([set()] * 40 + [{"assigned_elsewhere"}, {"new"}])
    forced = random.sample([*map(str, IDS), *SEALED, "US", "18"], 4)
    return definition(
        key=key,
        status=pick(["running"] * 20 + ["stopped"] * 4 + ["draft", "paused", "archived", "new"]),
        winner=pick(["b", "b", None]),
        start_at=sometimes(pick(TIMES)),
        end_at=sometimes(pick([*TIMES, "2027-01-01T00:00:00Z"])),
        overrides=[
            {"user_id": each, "group": pick("abc"), "expires_at": sometimes(pick(TIMES))}
            for each in sometimes(forced, [])
        ],
        holdout=sometimes({"key": "h", "salt": salt(), "buckets": random.randrange(BUCKETS)}),
        targeting=[any_condition(random) for _ in range(pick([0, 1, 1, 2]))],
        layer=sometimes({"key": "l", "salt": salt(), "ranges": spans(random, BUCKETS, 4)[::2]}),
        traffic_buckets=sometimes(random.randrange(BUCKETS), BUCKETS),
        groups=[
            {"key": g, "payload": p, "ranges": [owned.pop(), owned.pop()]} for g, p in payloads
        ],
        hash_scheme=spelled("imported" if "origin" in optional else "murmur3_x64_128", meanings),
        salt=salt(),
        **optional,
    )


def agreed_decisions(node, folder, definitions, questions, as_numbers=False):
    """Asks both, through the client's public calls. The reasons, if every answer is the same.

    A long integer is a bigint or, with `as_numbers`, a number wherever its JSON would be the same.
    """
    boxed = json.dumps(json.loads(json.dumps(questions), parse_int=_boxed))
    (folder / "config.json").write_text(json.dumps(config(*definitions)))
    node.connect(f"http://127.0.0.1:{free_port()}", snapshotPath=str(folder / "config.json"))
    node.start(
        """
        Date.now = () => given.now * 1000;
        const exact = JSON.parse(given.questions, (_, item) => {
          if (!item?.digits) return item;
          const fits = String(Number(item.digits)) === item.digits;
          return fits && given.rounds ? Number(item.digits) : BigInt(item.digits);
        });
        return exact.map(([key, id, attributes]) => {
          const d = client.assign(key, id, attributes, { expose: false });
          return [d.reason, d.group, d.payload, d.saltFingerprint, d.phase];
        });
        """,
        {"now": NOW, "questions": boxed, "rounds": as_numbers},
    )
    snapshot = Snapshot(config(*definitions))

    def decide(key, user_id, attributes):
        try:
            d = snapshot.decide(key, user_id_text(user_id), attributes, NOW)
        except Invalid:
            return ["invalid_input", None, None, None, None]
        return [d.reason, d.group, d.payload, d.salt_fingerprint, d.phase]

    expected = [decide(*question) for question in questions]
    found = json.loads(node.process.stdout.readline())
    differences = [
        (snapshot.definitions[question[0]], question, ours, theirs)
        for question, ours, theirs in zip(questions, expected, found, strict=True)
        if ours != theirs
    ]
    assert not differences, (len(differences), differences[0])
    return [reason for reason, *_ in expected]


def _boxed(digits):
    return {"digits": digits} if len(digits) > 15 else int(digits)


def test_every_operator(node, tmp_path):
    random, definitions, questions = Random(SEED), [], []
    operators = [*OPERATORS, *IMPORTED_OPERATORS]
    for op in operators:
        for number in range(3 if ".not_" in op else 12):
            test, values = attribute_test(random, op, "a")
            scheme = spelled("murmur3_x64_128", ["erased_ids", "list_contains"][: number % 3])
            key = f"{op} {number}"
            definitions.append(definition(key=key, targeting=[test], hash_scheme=scheme))
            lists = [random.sample(ODD, size) for size in range(3)]
            tried = [*values, *lists, [*values], None, *(any_value(random) for _ in range(8))]
            questions += [(key, "u", {"a": value}) for value in tried]

    reasons = agreed_decisions(node, tmp_path, definitions, questions, as_numbers=True)

    met = {(key.split()[0], reason) for (key, *_), reason in zip(questions, reasons, strict=True)}
    assert met >= {
        (op, reason)
        for op in operators
        for reason in ("assigned", "not_targeted")
        if ".not_" not in op
    }


def test_whole_experiments(node, tmp_path):
    random = Random(SEED)
    definitions = [any_definition(random, f"e{number}") for number in range(400)]
    # Each length, as a hash treats the end of its message apart.
    ids = [*IDS, *IDS, *BAD_IDS, *(random.randbytes(35).hex()[:size] for size in range(1, 70))]
    users = [
        (user_id, {name: any_value(random) for name in random.sample(NAMES, 9)})
        for user_id in ids * 3
    ]
    questions = [(each["key"], *user) for each in definitions for user in random.sample(users, 25)]

    reasons = agreed_decisions(node, tmp_path, definitions, questions)

    assert set(reasons) == set(Reason) - {Reason.NO_CONFIG, Reason.UNKNOWN_EXPERIMENT}
