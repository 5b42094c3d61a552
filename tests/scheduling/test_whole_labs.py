"""Random labs, played to their end under every policy. The checks share no code with the pass."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from benchmarks.scheduling.assignment import assign
from benchmarks.scheduling.demand import Demand
from benchmarks.scheduling.policies import POLICIES
from benchmarks.scheduling.snapshot import (
    Affinity,
    Fail,
    QueueView,
    RunningTrial,
    Snapshot,
    Start,
    Wait,
)
from tests.scheduling.cast import CPU, H100, NOW, READY, V100, fleet, request, run

TICK_S = 3
LABS = 40


def random_lab(rng, policy):
    devices = []
    for host in range(1, rng.randint(1, 3) + 1):
        for number, kind in enumerate([CPU, *rng.choices([V100, H100], k=rng.randint(1, 5))]):
            own = {"price": rng.choice([0, 36, 360]), "reserved_for": None}
            devices.append(
                replace(kind, id=f"{host}-{number}", host_id=host, host=f"h{host}", **own)
            )
    some = frozenset(device.id for device in rng.sample(devices, len(devices) // 2 + 1))
    queues = [
        QueueView("a", policy, 40),
        QueueView("b", rng.choice(list(POLICIES)), 40, share=0.5, devices=some),
    ]
    arrivals, budgets = [], {}
    for _ in range(rng.randint(1, 8)):
        queue, at = rng.choice(queues), NOW + rng.uniform(0, 60)
        like = rng.choice([d for d in devices if not queue.devices or d.id in queue.devices])
        wishes = [{}, {"models": (like.model,)}, {"device": like.id}, {"hosts": (like.host,)}]
        wishes += [
            {"exclusive": not queue.devices},
            {"memory_bytes": 2**35},
            {"shares_model": True},
            {"shares_host": True},
            {"shares_model": True, "shares_host": True},
        ]
        demand = Demand((4,) if like.kind == "gpu" else (1,), like.kind, **rng.choice(wishes))
        allowed = [d for d in devices if not queue.devices or d.id in queue.devices]
        twins = sum((d.host, d.model) == (like.host, like.model) for d in allowed)
        if not demand.device:
            demand = replace(demand, gpus=rng.randint(1, min(twins, 3)))
        deadline = rng.choice([None, None, at + rng.uniform(5, 120)])
        of = request(rng.randint(1, 3), queue.name, deadline=deadline)
        if rng.random() < 0.5:
            budgets[of.id] = rng.uniform(0, 5)
        for _ in range(rng.randint(1, 6)):
            takes, wall_s = rng.choice([None, rng.uniform(1, 30)]), rng.choice([None, None, 20])
            arrivals.append((at, run(of, demand, takes, wall_s=wall_s)))
    return devices, {queue.name: queue for queue in queues}, arrivals, budgets


class Play:
    def __init__(self, rng, policy):
        self.devices, self.queues, self.arrivals, self.budgets = random_lab(rng, policy)
        self.rng, self.now, self.caps = rng, NOW, {1: rng.randint(3, 5)}
        self.waiting, self.running, self.ended = {}, {}, {}
        self.spent, self.models, self.hosts = Counter(), {}, defaultdict(dict)

    def step(self):
        """Trials are charged for as long as they really ran, not for what was reserved."""
        for key, (trial, start, natural_end) in list(self.running.items()):
            paid_s = math.inf if trial.reserved is None else 3600 * trial.reserved / trial.price
            end = min(natural_end, start + trial.limit_s, start + paid_s)
            if end <= self.now:
                self.spent[trial.request.id] += trial.price * (end - start) / 3600
                assert end <= (trial.request.deadline or math.inf) + 1e-6
                self.ended[key] = "ran" if end == natural_end else "stopped"
                del self.running[key]
        self.waiting |= {
            one.id: one for at, one in self.arrivals if self.now - TICK_S < at <= self.now
        }
        made = assign(self.snapshot())
        for key, more in made.top_ups.items():
            trial, *times = self.running[key]
            self.running[key] = (replace(trial, reserved=trial.reserved + more), *times)
        assert made.decisions.keys() == self.waiting.keys()
        for key, decision in made.decisions.items():
            if isinstance(decision, Start):
                self.start(self.waiting.pop(key), decision)
            elif isinstance(decision, Fail):
                self.ended[self.waiting.pop(key).id] = decision.reason
        self.check_idle_devices_are_explained(made.decisions)
        self.now += TICK_S

    def affinity(self, request_id):
        return Affinity(self.models.get(request_id, ""), tuple(self.hosts[request_id].items()))

    def snapshot(self):
        waiting = [
            replace(one, request=replace(one.request, affinity=self.affinity(one.request.id)))
            for one in self.waiting.values()
        ]
        return Snapshot(
            *(self.now, fleet(*self.devices), self.queues, READY, waiting),
            running=[
                replace(t, elapsed_s=self.now - start) for t, start, _ in self.running.values()
            ],
            budgets={key: budget - self.spent[key] for key, budget in self.budgets.items()},
            max_running=self.caps,
        )

    def allows(self, one, device):
        demand, of_queue = one.demand, self.queues[one.request.queue].devices
        shared = (
            self.models.get(one.request.id, device.model) if demand.shares_model else device.model
        )
        return (
            (device.kind, device.model) == (demand.kind, shared)
            and device.model in (demand.models or [device.model])
            and demand.device in ("", device.id)
            and device.host in (demand.hosts or [device.host])
            and self.hosts[one.request.id].get(device.gpu_model, device.host) == device.host
            and device.id in (of_queue or [device.id])
        )

    def held(self):
        return [device for trial, *_ in self.running.values() for device in trial.lease]

    def start(self, one, decision):
        device, of = decision.option.device, one.request
        cards = [d for d in self.devices if d.id in decision.allocation.devices]
        assert all(self.allows(one, card) for card in cards)
        assert [(d.host, d.model) for d in cards] == [(device.host, device.model)] * one.demand.gpus
        paid_for = (d for d in self.devices if d.id in decision.allocation.lease)
        assert decision.price == sum(d.price for d in paid_for)
        assert set(self.held()).isdisjoint(decision.allocation.lease)
        if device.kind == "cpu" or one.demand.exclusive:
            assert set(decision.allocation.lease) == {
                d.id for d in self.devices if d.host == device.host
            }
        assert (decision.reserved is None) == (of.id not in self.budgets or not decision.price)
        self.models.setdefault(of.id, device.model)
        if one.demand.shares_host:
            self.hosts[of.id].setdefault(device.gpu_model, device.host)
        limit_s = min(decision.limits.wall_s, (of.deadline or math.inf) - self.now)
        trial = RunningTrial(
            *(
                one.id,
                one.id,
                of,
                decision.allocation.lease,
                decision.limits.memory_bytes,
                0,
                limit_s,
            ),
            *(decision.expected_s, decision.price, decision.reserved),
            cards=len(cards),
        )
        self.running[one.id] = (trial, self.now, self.now + self.rng.uniform(1, 45))
        assert (
            sum(t.cards for t, *_ in self.running.values() if t.request.user_id == 1)
            <= self.caps[1]
        )

    def check_idle_devices_are_explained(self, decisions):
        idle = [device for device in self.devices if device.id not in self.held()]
        for key, one in self.waiting.items():
            if any(self.allows(one, device) for device in idle):
                assert decisions[key] != Wait("Waiting for a GPU to come free.")


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.slow
def test_no_device_is_doubled_no_wish_ignored_no_budget_overspent_and_every_run_ends(policy):
    endings = Counter()
    for seed in range(LABS):
        play = Play(random.Random(seed), policy)
        while len(play.ended) < len(play.arrivals):
            assert play.now < NOW + 60 + 50 * len(play.arrivals), f"lab {seed} does not finish"
            play.step()
        for key, budget in play.budgets.items():
            assert play.spent[key] <= budget + 1e-6, f"lab {seed}"
        endings.update(play.ended.values())
    assert min(endings[way] for way in ("ran", "stopped", "deadline", "budget")) >= 10, endings
