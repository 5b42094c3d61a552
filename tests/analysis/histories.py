"""Seeded synthetic histories, judged by the product's own rules.

`python -m tests.analysis.histories` prints the rates that docs/methodology.md gives.
"""

import random
from collections import Counter

from benchmarks.analysis.intervals import AUTO_MOST, Estimate, precise
from benchmarks.analysis.peers import shortfall
from benchmarks.analysis.regressions import standing

BETWEEN_TRIALS, BETWEEN_DAYS, RUNS = 0.02, 0.01, 50
PHASES = ("forward", "training")


def measure(rng, speed=1.0, repeats=None, noise=BETWEEN_TRIALS, most=AUTO_MOST):
    """The hardest case: each run has a day of its own, and its two phases share no noise."""
    day = {phase: speed * rng.gauss(1, BETWEEN_DAYS) for phase in PHASES}
    values = {phase: [] for phase in PHASES}
    for _ in range(repeats or most):
        for phase in PHASES:
            values[phase].append(day[phase] * rng.gauss(1, noise))
        estimates = {phase: Estimate.of(values[phase]) for phase in PHASES}
        if not repeats and precise(estimates.values()):
            break
    return estimates, day


def judged(rng, speed=1.0, baseline_repeats=None, phases=PHASES, most=AUTO_MOST):
    """`most` is the number of trials that a run has time for."""
    baseline = measure(rng, repeats=baseline_repeats, most=most)[0]
    result = measure(rng, speed, most=most)[0]
    return standing(baseline, {phase: result[phase] for phase in phases}).name


def requests_with_a_false_alarm(requests, seed, **how):
    rng = random.Random(seed)
    each = ([judged(rng, **how) for _ in range(RUNS)] for _ in range(requests))
    return sum("regression" in names for names in each) / requests


def standings(runs, seed, speed, **how):
    rng = random.Random(seed)
    counts = Counter(judged(rng, speed, **how) for _ in range(runs))
    return {name: counts[name] / runs for name in ("regression", "unclear", "steady")}


def doubted_cards(servers, seed, speed, **how):
    """Of servers with eight cards, the first at `speed`: the share in which that one is unlike its
    peers, and the share in which any other is."""
    rng, first, others = random.Random(seed), 0, 0
    for _ in range(servers):
        cards = {n: measure(rng, 1 if n else speed, **how)[0] for n in range(8)}
        doubted = [
            bool(shortfall(own, {m: one for m, one in cards.items() if m != n}))
            for n, own in cards.items()
        ]
        first, others = first + doubted[0], others + any(doubted[1:])
    return first / servers, others / servers


def coverage(runs, seed, repeats=None):
    """How often a run's interval holds that day's true speed, and the mean number of trials."""
    rng = random.Random(seed)
    found = [measure(rng, repeats=repeats) for _ in range(runs)]
    pairs = [(estimates["training"], day["training"]) for estimates, day in found]
    inside = sum(abs(true - one.mean) <= one.margin * one.mean for one, true in pairs)
    return inside / runs, sum(one.trials for one, _ in pairs) / runs


if __name__ == "__main__":
    for title, how in {
        "auto": {},
        "the default, with trials of 25 s": {"most": 8},
        "the default, with trials of 60 s": {"most": 3},
        "auto, against a pinned single trial": {"baseline_repeats": 1},
    }.items():
        print(f"With {title}: false alarms", requests_with_a_false_alarm(2000, 1, **how))
        for speed in (1, 0.95, 0.9, 0.85):
            print(f"  at {speed} of its speed:", standings(10_000, 2, speed, **how))
        print("  at 0.9, one phase:", standings(10_000, 2, 0.9, phases=["training"], **how))
    print("Coverage and trials:", coverage(10_000, 3), "with 5 repeats:", coverage(10_000, 3, 5))
    for how in ({"most": 8}, {"repeats": 1}):
        for speed in (1, 0.88):
            print(f"Unlike its peers, {how}, at {speed}:", doubted_cards(2000, 4, speed, **how))
