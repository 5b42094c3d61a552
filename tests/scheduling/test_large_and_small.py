"""Seeded labs in which large runs compete with a stream of small ones that never ends."""

import itertools
import random
from dataclasses import replace

import pytest

from benchmarks.scheduling.assignment import assign
from benchmarks.scheduling.policies import POLICIES
from benchmarks.scheduling.snapshot import QueueView, RunningTrial, Snapshot, Start
from tests.scheduling.cast import NOW, ON_GPU, READY, fleet, request, run, server

TICK_S = 5
LONGEST_S = 200


class Lab:
    """`lengths` has what each run really takes. The scheduler sees only wall times and history."""

    def __init__(self, cards, policy):
        self.cards, self.now = cards, NOW
        self.queues = {name: QueueView(name, policy, LONGEST_S) for name in ("default", "other")}
        self.waiting, self.running, self.lengths, self.starts = {}, [], {}, {}

    def submit(self, one, length_s):
        self.waiting[one.id], self.lengths[one.id] = one, length_s
        return one

    def step(self):
        self.running = [
            replace(trial, elapsed_s=self.now - self.starts[trial.id])
            for trial in self.running
            if self.now < self.starts[trial.id] + self.lengths[trial.id]
        ]
        waiting = list(self.waiting.values())
        lab = (self.now, fleet(*self.cards), self.queues, READY)
        made = assign(Snapshot(*lab, waiting, self.running, used_s={1: 10**6}))
        for one in waiting:
            since = (one.turn_came_at or self.now) if one.id in made.keep_their_turn else None
            self.waiting[one.id] = replace(one, turn_came_at=since)
            if isinstance(start := made.decisions[one.id], Start):
                self._start(self.waiting.pop(one.id), start)
        self.now += TICK_S

    @property
    def idle(self):
        return len(self.cards) - sum(len(trial.lease) for trial in self.running)

    def _start(self, one, start):
        lease, limits = start.allocation.lease, start.limits
        assert len(set(lease)) == one.demand.gpus
        assert len({card.host for card in self.cards if card.id in lease}) == 1
        assert all(set(lease).isdisjoint(trial.lease) for trial in self.running)
        held = (lease, limits.memory_bytes, 0, limits.wall_s, start.expected_s)
        self.running.append(RunningTrial(one.id, one.id, one.request, *held, cards=len(lease)))
        self.starts[one.id] = self.now


def small_run(rng, lab, user, queue=None):
    """Its history may be wrong either way."""
    wall_s = rng.choice([20, 60, LONGEST_S])
    deadline = rng.choice([None, lab.now + 10**5])
    of = request(user, queue or rng.choice(list(lab.queues)), deadline=deadline)
    takes = rng.choice([None, rng.uniform(1, wall_s)])
    return lab.submit(run(of, takes=takes, wall_s=wall_s), rng.uniform(1, wall_s))


@pytest.mark.parametrize("policy", POLICIES)
def test_large_run_starts_within_one_wall_time_of_its_turn_whatever_comes_after(policy):
    """Each small run is of a new user, whom fairness favours, and many have a deadline."""
    for seed in range(6):
        rng, users = random.Random(seed), itertools.count(2)
        hosts = range(1, rng.randint(1, 2) + 1)
        lab = Lab([card for host in hosts for card in server(4, host=host)], policy)
        for _ in range(len(lab.cards) - 1):
            small_run(rng, lab, next(users))
        lab.step()
        large = lab.submit(run(demand=replace(ON_GPU, gpus=rng.randint(2, 4))), 30)
        lab.step()  # a card is free, and nobody else wants it
        latest = NOW + LONGEST_S + TICK_S
        while large.id not in lab.starts and lab.now <= latest:
            while len(lab.waiting) < 6:
                small_run(rng, lab, next(users))
            lab.step()
        assert large.id in lab.starts, f"lab {seed}"


def test_small_runs_fill_the_wait_and_the_large_run_starts_no_later_for_them():
    idle_s = {True: 0, False: 0}
    for seed in range(12):
        starts = set()
        for with_small_runs in idle_s:
            rng, lab = random.Random(seed), Lab(server(8), "first_come")
            for _ in range(rng.randint(3, 7)):
                length_s = rng.uniform(20, LONGEST_S)
                lab.submit(run(takes=length_s, wall_s=LONGEST_S), length_s)
            large = lab.submit(run(demand=replace(ON_GPU, gpus=rng.randint(6, 8))), 30)
            while large.id not in lab.starts:
                assert lab.now <= NOW + LONGEST_S + TICK_S, f"lab {seed}"
                while with_small_runs and len(lab.waiting) < 20:
                    small_run(rng, lab, 2, "default")
                lab.step()
                idle_s[with_small_runs] += lab.idle * TICK_S
            starts.add(lab.starts[large.id])
        assert len(starts) == 1, f"lab {seed}"
    assert idle_s[True] < idle_s[False] / 2, idle_s
