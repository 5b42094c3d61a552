"""A pass that reads only the head of each cohort decides as a pass over every waiting run does."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from benchmarks.scheduling.assignment import assign
from benchmarks.scheduling.forecast import forecast
from benchmarks.scheduling.policies import POLICIES
from tests.scheduling.cast import run
from tests.scheduling.test_whole_labs import Play

DEPTH = 2
LABS, STEPS = 8, 20


class Sweeps(Play):
    """Each request has cohorts of runs with their own histories. Few have a deadline or budget."""

    def __init__(self, rng, policy):
        super().__init__(rng, policy)
        firsts = {one.request.id: (at, one) for at, one in self.arrivals}
        self.arrivals, self.seen = [], Counter()
        for at, first in firsts.values():
            of = first.request
            if rng.random() < 0.85:
                of = replace(of, deadline=None)
                self.budgets.pop(of.id, None)
            demands = rng.choices([first.demand, replace(first.demand, gpus=1)], k=6)
            self.arrivals += [
                (at, run(of, demand, rng.choice([None, rng.uniform(1, 30)]))) for demand in demands
            ]

    def snapshot(self):
        whole = super().snapshot()
        self.compare(whole)
        return whole

    def compare(self, whole):
        cohorts = defaultdict(list)
        for one in whole.waiting:
            cohorts[one.request.id, one.demand].append(one.id)
        follows = {late: ids[DEPTH - 1] for ids in cohorts.values() for late in ids[DEPTH:]}
        if not follows:
            return
        heads = [one for one in whole.waiting if one.id not in follows]
        quick = assign(replace(whole, waiting=heads, before_tails=set(follows.values())))
        self.seen[quick.holds_for_tails] += 1
        if quick.holds_for_tails:
            tails = {late: quick.decisions[head] for late, head in follows.items()}
            assert replace(quick, decisions=quick.decisions | tails) == assign(whole)


def test_forecast_that_stops_early_agrees_with_the_whole_one():
    play = Sweeps(random.Random(3), "fair")
    play.waiting = {one.id: one for _, one in play.arrivals}
    snapshot = Play.snapshot(play)
    whole = forecast(snapshot)
    for part in (forecast(snapshot, first=5), forecast(snapshot, until=whole.order[2:5])):
        assert 5 <= len(part.order) < len(whole.order)
        assert part.order == whole.order[: len(part.order)]
        assert part.slots == {pk: whole.slots[pk] for pk in part.order if pk in whole.slots}


@pytest.mark.parametrize("policy", POLICIES)
def test_heads_decide_for_their_tails_or_say_that_they_cannot(policy):
    seen = Counter()
    for seed in range(LABS):
        play = Sweeps(random.Random(seed), policy)
        for _ in range(STEPS):
            play.step()
        seen += play.seen
    assert min(seen[True], seen[False]) >= 5, seen
