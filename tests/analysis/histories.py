"""Seeded synthetic histories, judged by the product's own rules.

`python -m tests.analysis.histories` prints the rates that docs/topics/methodology.md gives.
"""

import random
from collections import Counter
from functools import cache

from benchmarks.analysis.intervals import AUTO_MOST, Estimate, MetricResult, are_precise
from benchmarks.analysis.peers import shortfall
from benchmarks.analysis.regressions import judge
from benchmarks.metrics import Better, Metric, step_throughputs

BETWEEN_TRIALS, BETWEEN_DAYS, RUNS = 0.02, 0.01, 50
SIZES = ((50, 1), (1, 200), (50, 20), (20, 200))  # of requests: runs, and metrics in each
PHASES = step_throughputs("images/s")
LATENCY = Metric("latency", "ms", Better.LOWER)


@cache
def many(count):
    """Rates, latencies, a negative score, a figure around zero and a rare count, in turn."""
    kinds = [("rate", "higher"), ("latency", "lower"), ("score", "higher")]
    kinds += [("bias", "lower"), ("errors", "lower")]
    return tuple(
        Metric(f"{kind}_{number}", "", Better(better))
        for number, (kind, better) in zip(range(count), kinds * count, strict=False)
    )


def draw(rng, metric, day):
    """One trial's value, on a day when the machine has this speed."""
    noisy = day * rng.gauss(1, BETWEEN_TRIALS)
    match metric.name.partition("_")[0]:
        case "latency":
            return 1 / noisy
        case "score":
            return -1 / noisy
        case "bias":
            return rng.gauss(0, 1)
        case "errors":
            return float(rng.random() < 0.3)
    return noisy


def measure(rng, speed=1.0, repeats=None, most=AUTO_MOST, metrics=PHASES, slowed=None):
    """The hardest case: each run has a day of its own, and its metrics share no noise.

    `slowed` are the metrics that `speed` acts on, if not all.
    """
    day = {
        metric: (speed if metric in (slowed or metrics) else 1) * rng.gauss(1, BETWEEN_DAYS)
        for metric in metrics
    }
    values = {metric: [] for metric in metrics}
    for number in range(1, (repeats or most) + 1):
        for metric in metrics:
            values[metric].append(draw(rng, metric, day[metric]))
        results = (MetricResult(one, Estimate.of(values[one])) for one in metrics)
        if not repeats and number >= 3 and all(one.is_precise for one in results):
            break
    results = {one.name: MetricResult(one, Estimate.of(values[one])) for one in metrics}
    assert repeats or number == most or are_precise(results)
    return results, day


def judged(rng, speed=1.0, baseline_repeats=None, runs=RUNS, slowed=None, **how):
    """`most` is the number of trials that a run has time for."""
    baseline = measure(rng, repeats=baseline_repeats, **how)[0]
    result = measure(rng, speed, slowed=slowed, **how)[0]
    return judge(baseline, result, runs_in_request=runs)[0]


def requests_with_a_false_alarm(requests, seed, runs=RUNS, **how):
    rng = random.Random(seed)
    each = ([judged(rng, runs=runs, **how) for _ in range(runs)] for _ in range(requests))
    return sum("regression" in names for names in each) / requests


def standings(count, seed, speed, **how):
    rng = random.Random(seed)
    counts = Counter(judged(rng, speed, **how) for _ in range(count))
    return {name: counts[name] / count for name in ("regression", "unclear", "steady")}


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
    rng, metric = random.Random(seed), PHASES[0]
    found = [measure(rng, repeats=repeats) for _ in range(runs)]
    pairs = [(results[metric.name].estimate, day[metric]) for results, day in found]
    inside = sum(abs(true - one.mean) <= one.half_width for one, true in pairs)
    return inside / runs, sum(one.trials for one, _ in pairs) / runs


def of_two_phases(title, **how):
    print(f"With {title}: false alarms", requests_with_a_false_alarm(2000, 1, **how))
    for speed in (1, 0.95, 0.9):
        print(f"  at {speed} of its speed:", standings(10_000, 2, speed, **how))
    print("  at 0.9, one phase:", standings(10_000, 2, 0.9, metrics=PHASES[:1], **how), flush=True)


def of_many_metrics(runs, count, most):
    how = {"runs": runs, "metrics": many(count) if count > 1 else (LATENCY,), "most": most}
    requests = min(1000, (1_000_000 if most == 3 else 250_000) // (runs * count))
    alarms = requests_with_a_false_alarm(requests, 5, **how)
    caught = standings(500, 6, 1 / 1.1, slowed=how["metrics"][:2][-1:], **how)
    print(f"{runs} runs, {count} metrics, up to {most} trials: false alarms {alarms} of {requests}")
    print(f"  with one latency 10% longer: {caught}", flush=True)


def main():
    of_two_phases("auto")
    of_two_phases("the default, with trials of 25 s", most=8)
    of_two_phases("the default, with trials of 60 s", most=3)
    of_two_phases("auto, against a pinned single trial", baseline_repeats=1)
    for most in (3, AUTO_MOST):
        for runs, count in SIZES:
            of_many_metrics(runs, count, most)
    print("Coverage and trials:", coverage(10_000, 3), "with 5 repeats:", coverage(10_000, 3, 5))
    for how in ({"most": 8}, {"repeats": 1}):
        for speed in (1, 0.88):
            print(f"Unlike its peers, {how}, at {speed}:", doubted_cards(2000, 4, speed, **how))


if __name__ == "__main__":
    main()
