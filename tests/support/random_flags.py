"""Seeded GrowthBook and Unleash configs that can all be imported, and users to try them on."""

import copy
import json

from tests.support.origins import IDS, growthbook_payload, strategy, unleash_payload

SEEDS = ["checkout", "a", "3f2c9d1e-77aa-4b0e", "größe", "试验", "🎲"]
TEXTS = ["US", "us", "DE", "", "1", "18", "true", "ΟΔΟΣ", "İ", "a@corp.com", "🙂", "\uffff", 'a"b']
NUMBERS = [0, 1, 18, 18.0, 18.5, -3, 1e-5, 1e-7, 1e16, 2**53 + 1, 10**20]
SCALARS = [*TEXTS, *NUMBERS, True, False]
SEMVERS = ["1.2.3", "1.10.0", "1.9.0", "1.2.3-rc.2", "1.2.3-rc.10", "1.2.3-rc", "1.2.3+7", "0.0.0"]
VERSIONS = [*SEMVERS, "v1.2.3", "1.2", "1.2.3.4", "01.2.3", "1.2.3-01", "100000.0.0", "", "x"]
NUMERALS = ["18", "18.0", "+18", "18.", "-3", "1e1", "0", "9007199254740992"]
PATTERNS = [r"@corp\.com$", "^U", "^(US|DE)$", ".*corp.*", "^.*S", "[0-9][^a-z]", "u.|^$", "i"]
KINDS = {
    "text": TEXTS,
    "number": [*NUMBERS, *NUMERALS, "inf", "nan", " 18", ".5", "1_8", "1e-17", "0.00001"],
    "version": VERSIONS,
    "list": [[], ["US"], ["us", 1], [True, None], ["DE", "US", 18], [["US"]], [{}]],
}


def users(random, user_ids=IDS):
    def value(kind):
        odd = [*SCALARS, None, {}, *KINDS["list"]]
        return random.choice(KINDS[kind] if random.random() < 0.7 else odd)

    def attributes():
        found = {kind: value(kind) for kind in KINDS if random.random() < 0.85}
        return found | random.choice(
            [{}, {"account": {"plan": value("text")}}, {"account.plan": "US"}]
        )

    return [(user_id, attributes()) for user_id in user_ids]


def _some(random, pool, least=0):
    return random.sample(pool, random.randint(least, 4))


def _growthbook_test(random):
    pick, order = random.choice, random.choice(["lt", "lte", "gt", "gte"])
    text = pick(["text", "text", "account.plan", "list.0"])
    name, test = pick(
        [
            (pick(list(KINDS)), pick([*SCALARS, None])),
            (text, pick(TEXTS)),
            (pick(list(KINDS)), {pick(["$eq", "$ne"]): pick([*SCALARS, None])}),
            (pick(list(KINDS)), {pick(["$in", "$nin"]): _some(random, [*SCALARS, None])}),
            (pick([text, "list"]), {pick(["$in", "$nin", "$ini", "$nini"]): _some(random, TEXTS)}),
            ("id", {pick(["$in", "$nin"]): random.sample(IDS, 50)}),
            (pick(["number", "list.length"]), {f"${order}": pick(NUMBERS), "$ne": 18}),
            (text, {f"${order}": pick(TEXTS)}),
            ("version", {pick([f"$v{order}", "$veq", "$vne"]): pick(VERSIONS)}),
            (text, {"$exists": pick([True, False])}),
            (text, {pick(["$regex", "$regexi", "$notRegex", "$notRegexi"]): pick(PATTERNS)}),
            (text, {pick(["$inGroup", "$notInGroup"]): pick(["old", "listed"])}),
            ("list", {"$elemMatch": {"$eq": pick(["US", 1, True])}}),
            ("list", {"$all": _some(random, ["US", "DE", 18, 1], 1)}),
            ("list", {"$size": pick([0, 2, {f"${order}": 1}, {"$ne": 1, "$lt": 3}])}),
            (text, {}),
        ]
    )
    return {name: {"$not": test} if random.random() < 0.2 else test}


def growthbook_condition(random, depth=2):
    kind = random.choice(["test"] * 5 + ["$and", "$or", "$or", "$nor", "$not", "both", "group"])
    if kind == "test" or not depth:
        return _growthbook_test(random)
    if kind == "group":
        return {"$savedGroup": {"id": random.choice(["listed", "adults"])}}
    parts = [growthbook_condition(random, depth - 1) for _ in range(3)]
    if kind == "both":
        return parts[0] | parts[1]
    return {kind: parts[0] if kind == "$not" else parts[: random.choice([0, 1, 2, 2, 3])]}


def growthbook_flag(random):
    pick, count = random.choice, random.randint(2, 5)
    raw = [random.randint(0, 9) for _ in range(count - 1)] + [1]
    cuts = sorted(random.sample(range(101), 2 * count))
    optional = {
        "key": pick(SEEDS),
        "seed": pick([*SEEDS, ""]),
        "coverage": pick([1, 0.3, 0.07, 0.333, 33.3 / 100, 0.1 + 0.2, random.random(), 1.5]),
        "weights": pick(
            [[round(w / sum(raw), digits) for w in raw] for digits in (2, 4, 17)] + [raw, [1]]
        ),
        "meta": [{"key": f"v{index}", "name": "A name"} for index in range(pick([count, 1]))],
        "condition": growthbook_condition(random),
    }
    rare = {
        "namespace": [pick(SEEDS), pick([0, 0.1, 0.3]), pick([0.7, 0.85, 1])],
        "filters": [
            {"seed": pick(SEEDS), "ranges": [[0, 0.3], [pick([0.2, 0.5]), 0.9]]}
            | pick([{}, {"hashVersion": 1}])
        ],
        "ranges": random.sample(
            [[a / 100, b / 100] for a, b in zip(cuts[::2], cuts[1::2], strict=True)], count
        ),
    }
    rule = {name: value for name, value in optional.items() if random.random() < 0.7}
    rule |= {name: value for name, value in rare.items() if random.random() < 0.2}
    values = random.sample([True, False, 1, "blue", None, {"a": [1]}, 2.5], count)
    payload = growthbook_payload(variations=values, hashVersion=pick([None, 1, 2, 2]))
    payload["features"]["flag"]["rules"][0] |= rule
    return payload | {
        "savedGroups": {
            "old": ["US", 1],
            "listed": {"type": "list", "attributeKey": "text", "values": ["DE", "us", ""]},
            "adults": {"type": "condition", "condition": {"number": {"$gte": 18}}},
        }
    }


def unleash_constraint(random):
    pick, order = random.choice, random.choice(["EQ", "LT", "LTE", "GT", "GTE"])
    written = ["18.0", "0.00001", "1e-7", "1e+16", "1e+20", "false", "9007199254740993"]
    text_test = pick(["STR_STARTS_WITH", "STR_ENDS_WITH", "STR_CONTAINS"])
    name, operator, operand = pick(
        [
            (pick(list(KINDS)), pick(["IN", "NOT_IN"]), _some(random, TEXTS + written)),
            ("number", "IN", _some(random, written, 3)),
            ("userId", pick(["IN", "NOT_IN"]), random.sample(IDS, 50)),
            ("text", text_test, _some(random, [*TEXTS, "u", "S", "ς", "i", "CORP"], 1)),
            ("number", f"NUM_{order}", pick(NUMERALS)),
            ("version", f"SEMVER_{order}", pick(SEMVERS)),
        ]
    )
    return {
        "contextName": name,
        "operator": operator,
        "values" if isinstance(operand, list) else "value": operand,
        "inverted": random.random() < 0.4,
        "caseInsensitive": random.random() < 0.5,
    }


def _variants(random):
    pick = random.choice
    weights = pick([[500, 500], [334, 333, 333], [1, 2], [0, 7, 0, 93], [1000], [29, 57, 14, 3]])
    payloads = [
        ("string", "5"),
        ("number", "2.5"),
        ("json", json.dumps({"a": [1]})),
        ("csv", "a,b"),
    ]
    return [
        {"name": f"v{index}", "weight": weight, "stickiness": pick(["default", "userId"])}
        | pick([{}, {"payload": dict(zip(("type", "value"), pick(payloads), strict=True))}])
        for index, weight in enumerate(weights)
    ]


def unleash_flag(random):
    pick = random.choice

    def constraints():
        return [unleash_constraint(random) for _ in range(pick([0, 1, 1, 2]))]

    own = pick([_variants(random), _variants(random), []])
    main = strategy(str(pick([100, random.randint(0, 100)])), variants=own)
    main["parameters"] |= {"groupId": pick([*SEEDS, ""]), "stickiness": pick(["default", "userId"])}
    if random.random() < 0.3:
        del main["parameters"][pick(["groupId", "stickiness"])]
    strategies = [
        copy.deepcopy(main) | {"constraints": constraints(), "segments": pick([[], [], [7]])}
        for _ in range(pick([1, 1, 2]))
    ]
    # A strategy that only listed ids would become overrides, which a ramp leaves alone.
    for each in strategies:
        each["constraints"].append({"contextName": "none", "operator": "NOT_IN", "values": ["x"]})
    if random.random() < 0.25:
        listed = {"userIds": ", ".join(random.sample(IDS, 20))}
        strategies.insert(0, {"name": "userWithId", "parameters": listed, "variants": own})
    segments = [{"id": 7, "constraints": constraints()}]
    return unleash_payload(*strategies, variants=_variants(random), segments=segments)


FLAGS = {"growthbook": growthbook_flag, "unleash": unleash_flag}


def ramped(system, payload, percent):
    """The same change of traffic, made in the origin. None where it has no such change."""
    payload = copy.deepcopy(payload)
    if system == "unleash":
        for each in payload["features"][0]["strategies"]:
            if each["name"] == "flexibleRollout":
                each["parameters"]["rollout"] = str(percent)
        return payload
    rule = payload["features"]["flag"]["rules"][0]
    rule["coverage"] = float(f"{percent}e-2")
    return None if "ranges" in rule else payload
