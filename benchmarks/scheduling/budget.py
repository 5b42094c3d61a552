"""Sharing out budgets. A trial may spend only what is reserved for it, so none is overspent.

Reservations only grow. If word of that never reaches a trial, it stops early, not late.
"""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass

from benchmarks.scheduling.needs import HOUR, Needs
from benchmarks.scheduling.snapshot import Snapshot, Start, WaitingRun

_TOP_UP_WITHIN_S = 15.0  # several dispatch ticks
_TOP_UP_S = 30.0
# Money is stored to this precision, and rounding must not turn an exact fit into a misfit.
_CRUMB = 1e-6


def enough_for(limit_s: float, price: float) -> float:
    """The money for a trial of this length, and a little over, so that its time limit stops it and
    not its budget."""
    return price and price * (limit_s + 1) / HOUR + 2 * _CRUMB


@dataclass(frozen=True)
class _Payer:
    request_id: int
    price: float
    reserved: float
    most: float


class Budgets:
    def __init__(self, snapshot: Snapshot, needs: Needs) -> None:
        self._unspent = snapshot.budgets
        self._free = dict(snapshot.budgets)
        self._waiting: Counter[int] = Counter()  # cards, by request
        # For each request, the price of each device on which a further run of it could start.
        self._prices: dict[int, dict[str, float]] = defaultdict(dict)
        on_a_budget = [run for run in snapshot.waiting if run.request.id in self._free]
        for run in on_a_budget:
            self._waiting[run.request.id] += run.demand.cards
        for run in {(run.request.id, run.demand): run for run in on_a_budget}.values():
            for device in (option.device for option in needs.options(run)):
                price = needs.price(run, device) / run.demand.devices_taken(device)
                self._prices[run.request.id][device.id] = price
        low = {}
        for trial in snapshot.running:
            if trial.request.id not in self._free:
                continue
            self._forget(trial.request.id, trial.lease[: trial.cards])
            if trial.reserved is not None:
                self._free[trial.request.id] -= trial.reserved
                if _runs_low(trial.reserved, trial.price, trial.elapsed_s):
                    most = enough_for(trial.limit_s, trial.price)
                    low[trial.id] = _Payer(trial.request.id, trial.price, trial.reserved, most)
        # Before any run starts: finishing a trial is worth more than beginning another.
        self.top_ups = self._top_up(low)
        self._begun_low: dict[int, _Payer] = {}

    def could_ever_pay(self, run: WaitingRun, money: float) -> bool:
        return _covers(self._unspent.get(run.request.id), money)

    def can_pay(self, run: WaitingRun, money: float) -> bool:
        return _covers(self._free.get(run.request.id), money)

    def reservation(
        self, run: WaitingRun, device_ids: tuple[str, ...], least: float, most: float
    ) -> float | None:
        """Leaves enough for the request's runs that could start beside it to last as long."""
        free, prices = self._free.get(run.request.id), self._prices[run.request.id]
        if free is None or not most:
            return None
        others = [price for other, price in prices.items() if other not in device_ids]
        beside = heapq.nlargest(self._waiting[run.request.id] - run.demand.cards, others)
        own = sum(prices[one] for one in device_ids)
        return min(max(least, free * own / (own + sum(beside))), most, free)

    def start(self, run: WaitingRun, start: Start) -> None:
        self._waiting[run.request.id] -= run.demand.cards
        self._forget(run.request.id, start.allocation.devices)
        if start.reserved:
            self._free[run.request.id] -= start.reserved
            if _runs_low(start.reserved, start.price, 0):
                most = enough_for(start.limits.wall_s, start.price)
                self._begun_low[run.id] = _Payer(run.request.id, start.price, start.reserved, most)

    def leftovers(self) -> dict[int, float]:
        """By run, once the pass is over: more for the short trials that it began, which might
        overrun before the next pass."""
        return self._top_up(self._begun_low)

    def _forget(self, request_id: int, taken: tuple[str, ...]) -> None:
        for device_id in taken:
            self._prices[request_id].pop(device_id, None)

    def _top_up(self, payers: dict[int, _Payer]) -> dict[int, float]:
        burning: dict[int, float] = defaultdict(float)
        for payer in payers.values():
            burning[payer.request_id] += payer.price
        free, granted = dict(self._free), {}
        for key, payer in payers.items():
            part = free[payer.request_id] * payer.price / burning[payer.request_id]
            more = min(payer.price * _TOP_UP_S / HOUR, payer.most - payer.reserved, part)
            if more >= _CRUMB:
                granted[key] = more
                self._free[payer.request_id] -= more
        return granted


def _runs_low(reserved: float, price: float, elapsed_s: float) -> bool:
    return reserved < price * (elapsed_s + _TOP_UP_WITHIN_S) / HOUR


def _covers(money: float | None, needed: float) -> bool:
    return money is None or not needed or (money >= _CRUMB and needed <= money + _CRUMB)
