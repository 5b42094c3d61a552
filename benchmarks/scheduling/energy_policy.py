"""What a run would use of a card's energy, and how it could use least."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from benchmarks.scheduling import eco
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.needs import HOUR, Needs
from benchmarks.scheduling.snapshot import Snapshot, WaitingRun

ENERGY_AWARE = "energy_aware"  # the policy


class EnergyPolicy:
    def __init__(self, snapshot: Snapshot, needs: Needs) -> None:
        self._snapshot, self._needs = snapshot, needs
        self._totals: dict[Hashable, float] = {}
        self._of_request: dict[int, list[WaitingRun]] = defaultdict(list)
        for run in snapshot.waiting:
            self._of_request[run.request.id].append(run)

    def choice(self, run: WaitingRun, device: DeviceView, start: float) -> eco.Choice | None:
        """For a run that `eco` has yet to choose for."""
        if not run.choosing:
            return None
        points = eco.of_one_stack(run.points.get(device.model, ()), run.demand.stacks[0])
        return eco.choose(points, run.iterations, run.soak_s, self._room_s(run, device, start))

    def _room_s(self, run: WaitingRun, device: DeviceView, start: float) -> float:
        """Its share of the time and money that its request has left, by what each run needs."""
        request, needs = run.request, self._needs
        left_s = (request.deadline or math.inf) - start
        budget, price = self._snapshot.budgets.get(request.id, math.inf), needs.price(run, device)
        paid_s = budget * HOUR / price if price else math.inf
        if min(left_s, paid_s) < math.inf:
            if (key := ("seconds", request.id, device.model)) not in self._totals:
                runs = self._of_request[request.id]
                self._totals[key] = sum(self._fastest_s(one, device) for one in runs)
            own_s = self._fastest_s(run, device)
            share = own_s / self._totals[key] if own_s else 1
            cards = sum(one.device.model == device.model for one in needs.options(run))
            beside = (
                1 if run.interleave_group is not None else cards // run.demand.devices_taken(device)
            )
            left_s = min(left_s * min(share * beside, 1), paid_s * share)
        return min(left_s / len(run.pasts), run.wall_s or math.inf)

    def _fastest_s(self, run: WaitingRun, device: DeviceView) -> float:
        return (self._needs.expected_s(run, device) or 0) * len(run.pasts)

    def expected_j(self, run: WaitingRun, device: DeviceView, start: float) -> float | None:
        """The energy of all its trials: from like trials, or from the network's speed and power."""

        def within_wall(joules: float, seconds: float) -> float:
            return joules * min((run.wall_s or seconds) / seconds, 1)

        if (chosen := self.choice(run, device, start)) and chosen.trial_j and chosen.trial_s:
            return within_wall(chosen.trial_j, chosen.trial_s) * len(run.pasts)
        pasts = filter(None, (past.get(device.model) for past in run.pasts))
        if known := [within_wall(past.energy_j, past.usual_s) for past in pasts if past.energy_j]:
            return sum(known)
        for point in run.points.get(device.model, ()):
            if point.setting == run.demand.setting:
                seconds = point.trial_s(run.iterations, run.soak_s)
                return within_wall(seconds * point.power_w, seconds) * len(run.pasts)
        return None

    def best_model(self, run: WaitingRun, starts: Iterable[tuple[float, DeviceView]]) -> str:
        """The model to wait for under the energy-aware policy. Blank if any will do.

        It stops waiting while the slowest of the others could still meet the deadline.
        """
        needs, now = self._needs, self._snapshot.now
        if self._snapshot.queues[run.request.queue].policy != ENERGY_AWARE:
            return ""
        models, free_at = {}, dict[str, float]()
        for at, device in starts:
            models[device.model] = device
            free_at[device.model] = min(at, free_at.get(device.model, at))
        if len(models) < 2:
            return ""
        slowest_s = max(needs.needed_s(run, device) for device in models.values())
        latest = (run.request.deadline or math.inf) - slowest_s
        joules = {
            name: expected
            for name, device in models.items()
            if free_at[name] <= max(latest, now)
            and not needs.too_much_for(run, device)
            and (expected := self._all_j(run, device))
        }
        return min(joules, key=lambda name: joules[name], default="")

    def _all_j(self, run: WaitingRun, device: DeviceView) -> float | None:
        """The first run of an "any" request chooses for all of them."""
        now = self._snapshot.now
        if not run.demand.shares_model:
            return self.expected_j(run, device, now)
        if (key := ("joules", run.request.id, device.model)) not in self._totals:
            each = [self.expected_j(one, device, now) for one in self._of_request[run.request.id]]
            self._totals[key] = sum(filter(None, each)) if all(each) else 0
        return self._totals[key] or None
