"""Generated experiments with a known lift, as each group's sums after every step.

A population is a table of types of unit. Drawing how many of each type arrive is exact, and costs
the same for a million units as for a hundred.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from assign.stats.lifts import analyse
from assign.stats.plan import Plan
from assign.stats.sums import Sums


def terms(y, x=0, d=0, w=0):
    """What each unit adds to the sums, along a new last axis."""
    named = dict(zip("yxdw", np.broadcast_arrays(np.asarray(y, float), x, d, w), strict=True))
    counts = {"units": np.ones_like(named["y"]), "nonzero": named["y"] != 0}
    columns = [
        counts[field] if field in counts else np.prod([named[letter] for letter in field], axis=0)
        for field in Sums._fields
    ]
    return np.stack(columns, axis=-1)


def sums_of(y, **others):
    sums = Sums(*terms(y, **others).sum(axis=0).tolist())
    return sums._replace(units=int(sums.units), nonzero=int(sums.nonzero))


def conversions(units, converted):
    return Sums(units, converted, converted, converted)


class Population:
    def __init__(self, chances, **numbers):
        self.chances, self.terms = chances / chances.sum(), terms(**numbers)
        self.expected = Sums(*(self.chances @ self.terms))

    def draw(self, rng, runs, steps, units):
        arrivals = rng.multinomial(round(units / steps), self.chances, (runs, steps))
        return arrivals.cumsum(axis=1) @ self.terms


def converting(rate):
    def population(lift):
        return Population(np.array([1 - rate * (1 + lift), rate * (1 + lift)]), y=[0, 1])

    return population


def spending(lift):
    """5% buy, and spend log-normally. The top 1% of the buyers bring a fifth of the money."""
    z = np.linspace(-3, 5, 41)
    buyers = stats.norm.pdf(z) / stats.norm.pdf(z).sum() * 0.05 * (1 + lift)
    return Population(np.append(buyers, 1 - buyers.sum()), y=np.append(50 * np.exp(1.5 * z), 0))


def accounts(lift):
    """Accounts of 1 to 100 users (d), of whom none, some or most are active (y)."""
    users, active = np.meshgrid([1, 5, 20, 100], [0, 0.2, 0.8])
    some = np.array([0.3, 0.2]) * (1 + lift)
    chances = np.outer([1 - some.sum(), *some], [0.5, 0.3, 0.15, 0.05])
    return Population(chances.ravel(), y=(users * active).ravel(), d=users.ravel())


def tickets(lift):
    """Support tickets (y) per order (d). Orders vary far more, and apart from the tickets."""
    y, d = np.meshgrid([1, 2], [0, 1, 5, 60])
    chances = np.outer([0.3, 0.5, 0.17, 0.03], [0.5, 0.5])
    return Population(chances.ravel(), y=y.ravel() * (1 + lift), d=d.ravel())


def habits(lift):
    """Visits before (x) and after (y) exposure, both at a unit's own rate."""
    rate, before, after = np.meshgrid([0, 1, 4, 20], [0.4, 1, 1.6], [0.4, 1, 1.6], indexing="ij")
    chances = np.repeat([0.3, 0.4, 0.25, 0.05], 9)
    return Population(chances, y=(rate * after * (1 + lift)).ravel(), x=(rate * before).ravel())


class Growing:
    """Units arrive at each step, and those who came earlier go on adding events."""

    def __init__(self, lift):
        self.lift = lift

    def draw(self, rng, runs, steps, units):
        arrivals = round(units / steps)
        rates = rng.gamma(0.5, 1 + self.lift, (runs, steps * arrivals))
        counts, sums = np.zeros_like(rates), np.zeros((runs, steps, len(Sums._fields)))
        for step in range(steps):
            present = (step + 1) * arrivals
            counts[:, :present] += rng.poisson(rates[:, :present])
            sums[:, step, 0] = present
            sums[:, step, 1:4] = np.stack([counts > 0, counts, counts**2], -1).sum(axis=1)
        return sums


def interval(control, treatment, plan, is_ratio):
    """The product's interval for the lift. Wrong versions have the same signature."""
    lift = (
        analyse({"a": control, "b": treatment}, "a", plan, is_ratio=is_ratio).comparisons["b"].lift
    )
    return None if lift is None or lift.low is None else (lift.low, lift.high)


@dataclass(frozen=True)
class Scenario:
    population: object
    """Called with the lift."""
    units: int = 20_000
    treated: float = 0.5
    is_ratio: bool = False
    has_planned_end: bool = False

    def share_excluding(self, value, lift, runs, steps, method=interval, seed=1):
        """The share of runs in which the interval leaves `value` out after any step."""
        rng = np.random.default_rng(seed)
        control = self.population(0).draw(rng, runs, steps, self.units * (1 - self.treated))
        treatment = self.population(lift).draw(rng, runs, steps, self.units * self.treated)
        plan = Plan(self.units, has_planned_end=self.has_planned_end)
        plans = [plan] * (steps - 1) + [replace(plan, is_at_end=self.has_planned_end)]

        def excludes(a, b, plan):
            found = method(Sums._make(a), Sums._make(b), plan, self.is_ratio)
            return found is not None and not found[0] <= value <= found[1]

        pairs = zip(control.tolist(), treatment.tolist(), strict=True)
        return sum(any(map(excludes, a, b, plans)) for a, b in pairs) / runs


SCENARIOS = {
    "rare conversions": Scenario(converting(0.005)),
    "conversions, 90/10": Scenario(converting(0.05), treated=0.1),
    "heavy tails": Scenario(spending),
    "heavy tails, 90/10": Scenario(spending, treated=0.1),
    "values that keep growing": Scenario(Growing, units=400),
    "accounts as units": Scenario(accounts, units=1_000, is_ratio=True),
    "accounts, planned end": Scenario(accounts, units=1_000, is_ratio=True, has_planned_end=True),
    "ratios": Scenario(tickets, units=5_000, is_ratio=True),
    "CUPED": Scenario(habits, units=5_000),
    "planned end": Scenario(converting(0.2), has_planned_end=True),
}


class _OrdinaryPlan(Plan):
    def critical_value(self, role, units):
        return 1.96


def ordinary(control, treatment, plan, is_ratio):
    """Wrong: an ordinary 95% interval at every look."""
    return interval(control, treatment, _OrdinaryPlan(), is_ratio)


def without_logarithm(control, treatment, plan, is_ratio):
    """Wrong: the usual sequence, around the lift itself and with each group's own variance."""
    a, b = analyse({"a": control, "b": treatment}, "a", plan, is_ratio=is_ratio).groups.values()
    if min(a.support, b.support) < 10:
        return None
    ratio = b.adjusted_mean / a.adjusted_mean
    error = (b.variance / b.units + ratio**2 * a.variance / a.units) ** 0.5 / a.adjusted_mean
    margin = plan.critical_value("goal", a.units + b.units) * error
    return ratio - 1 - margin, ratio - 1 + margin
