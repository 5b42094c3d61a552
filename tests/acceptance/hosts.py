"""Seeded hosts that answer an acceptance's tasks at once.

`python -m tests.acceptance.hosts` prints the rates in docs/topics/acceptance.md.
"""

import itertools
import random
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace

from benchmarks.acceptance import judgement
from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import (
    Card,
    Check,
    Condition,
    EarlierFigure,
    Figure,
    Level,
    Observation,
)
from benchmarks.acceptance.findings import Verdict
from benchmarks.hardware.health import Health, PcieLink, TrialHealth
from benchmarks.hardware.links import Links

H100 = "NVIDIA H100 80GB HBM3"
BETWEEN_CARDS, BETWEEN_TRIALS = 0.015, 0.01
TFLOPS = {"bf16": 780, "fp16": 760, "fp8": 1450, "tf32": 390, "fp32": 51, "fp64": 58}
USUAL = {
    **{"device_bandwidth": 2950, "upload_bandwidth": 54, "download_bandwidth": 54},
    **{"peer_bandwidth": 380, "bus_bandwidth": 360, "launch_latency": 3},
}
LINK = PcieLink(5, 16)
SOUND = TrialHealth(Health(pcie_most=LINK, nvlinks_up=18, ecc_corrected=0), pcie_under_load=LINK)


def cards_of(count=8, model=H100, host="a"):
    ids = [f"{host}{index}" for index in range(count)]
    return [
        Card(one, index, model, tuple(TFLOPS), links=Links(frozenset(ids) - {one}, numa_node=0))
        for index, one in enumerate(ids)
    ]


@dataclass
class Host:
    """Each card's luck is drawn apart for each check, which gives the most false alarms."""

    seed: int = 0
    cards: list[Card] = field(default_factory=cards_of)
    speeds: dict = field(default_factory=dict)  # by (card, metric), by card, or by (pair, metric)
    conditions: dict = field(default_factory=dict)  # by card
    setup: str = "stack 1"
    alter: object = None  # is given each observation, and may return another

    def __post_init__(self):
        self._chance, self._runs = random.Random(self.seed), itertools.count(1)
        self._luck = defaultdict(lambda: self._chance.gauss(1, BETWEEN_CARDS))

    def accept(self, level=Level.QUICK, earlier=()):
        seen = []
        while tasks := judgement.next_tasks(Case(level, self.cards, seen, earlier)):
            for task, run in zip(tasks, self._runs, strict=False):
                seen += (self._observe(task, run) for _ in range(task.repeats))
        return Result(Case(level, self.cards, seen, earlier))

    def _observe(self, task, run):
        usual = Condition(60, 62, 1700, 650, health=SOUND)
        conditions = {card: replace(usual, **self.conditions.get(card, {})) for card in task.cards}
        seen = Observation(run, task, tuple(self._figures(task)), conditions, self.setup)
        return (self.alter and self.alter(seen)) or seen

    def _figures(self, task):
        each, ids = [(card,) for card in task.cards], tuple(sorted(task.cards))
        match task.workload:
            case "gemm":
                yield self._figure(Check("compute", task.precision), ids)
            case "burn_in":
                check = Check("sustained_compute", task.precision, task.seconds)
                yield from (self._figure(check, card) for card in each)
            case "launch_latency":
                yield self._figure(Check("launch_latency"), ids)
            case "all_reduce":
                yield self._figure(Check("bus_bandwidth"), ids)
            case "memory_bandwidth":
                for name in ("device_bandwidth", "upload_bandwidth", "download_bandwidth"):
                    yield from (self._figure(Check(name), card) for card in each)
                for pair in itertools.combinations(ids, 2):
                    yield self._figure(Check("peer_bandwidth"), pair)

    def _figure(self, check, cards):
        usual = USUAL.get(check.metric) or TFLOPS[check.precision] * (0.9 if check.load_s else 1)
        planted = [
            *(self.speeds.get((card, check.metric), self.speeds.get(card, 1)) for card in cards),
            *(self.speeds.get((p, check.metric), 1) for p in itertools.combinations(cards, 2)),
        ]
        speed = min(planted) * self._luck[check, cards] * self._chance.gauss(1, BETWEEN_TRIALS)
        return Figure(check, cards, usual / speed if "latency" in check.metric else usual * speed)


class Result:
    def __init__(self, case):
        self.case, self.findings = case, judgement.findings(case)
        self.adverse = [one for one in self.findings if one.verdict is not Verdict.PASS]
        self.verdict = Verdict.worst(one.verdict for one in self.findings)
        self.named = {(one.card, one.kind, one.verdict) for one in self.adverse}

    def text_of(self, card):
        return " | ".join(one.text for one in self.adverse if one.card == card)

    def as_earlier(self, on_this_host=True):
        return [
            EarlierFigure(
                Figure(series.check, series.cards, series.value),
                self.case.cards[series.cards[0]].model,
                series.observations[0].setup,
                on_this_host,
            )
            for series in self.case.all_series()
        ]


def healthy_host(seed, level, with_history):
    """With history it has been accepted before, and so has one other server."""
    host, earlier = Host(seed), []
    if with_history:
        earlier += Host(-1 - seed, cards_of(host="b")).accept(level).as_earlier(False)
        earlier += host.accept(level).as_earlier()
    return host.accept(level, earlier).verdict


def slow_card(seed, level, metric="compute", speed=0.9):
    """What a card gets that is slow in only one check of a quick acceptance, among seven twins."""
    found = Host(seed, speeds={("a5", metric): speed}).accept(level).findings
    return Verdict.worst(one.verdict for one in found if one.card == "a5")


def main(hosts):
    def shares(verdicts):
        verdicts = list(verdicts)
        return ", ".join(f"{verdicts.count(one) / hosts:.2%} {one}" for one in Verdict)

    for level, with_history in ((Level.QUICK, False), (Level.STANDARD, True)):
        found = shares(healthy_host(seed, level, with_history) for seed in range(hosts))
        print(f"Healthy hosts, {level}{', with history' if with_history else ''}: {found}")
    for speed in (0.9, 0.95):
        found = shares(slow_card(seed, Level.QUICK, speed=speed) for seed in range(hosts))
        print(f"A card {1 - speed:.0%} slow in one check: {found}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
