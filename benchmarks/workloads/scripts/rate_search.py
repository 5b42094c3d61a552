"""Searching for the highest Poisson rate at which a server holds its latency targets."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Callable, Optional

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import load_figures, load_report, load_terms
else:
    import load_figures
    import load_report
    import load_terms

# Drives a load, and may give it up once this percentile can no longer hold its targets.
Drive = Callable[[load_terms.Load, Optional[int]], load_report.Report]

_RESOLUTION = 1.05
_STRIDE = 1.5
_HIGHEST_RATE = 100_000.0
_FIRST_SHARE = 0.7  # of what the server completes when it is kept full
_LOWEST_SHARE = 0.1  # of the time that it has any request at all
_REQUESTS_ALONE, _ROUNDS_FULL, _FEWEST_REQUESTS = 5, 2, 20
_CONFIRMING_LENGTH = 3  # a tail comes from rare bursts, which a short load may lack
_LATENCIES_A_LOAD = 10  # so that a queue has time to show


class RateSearch:
    """`begin` is told of each phase. The last "measure" is the load that `run` reports."""

    def __init__(
        self,
        load: load_terms.Load,
        percentile: int,
        drive: Drive,
        begin: Callable[[str], None],
        least_s: float,
        fewest_requests: int = 0,  # of each load
    ) -> None:
        """`load` has the concurrency that keeps the server full."""
        self._load, self._percentile = load, percentile
        self._drive, self._begin = drive, begin
        self._least_s, self._fewest_requests = least_s, fewest_requests
        self._loads = 0

    def run(self) -> tuple[float, load_report.Report]:
        """The rate, and a fresh load that held it. If none holds, 0 and one request at a time."""
        self._begin("rate search")
        alone = replace(self._load, concurrency=1, requests=_REQUESTS_ALONE)
        report = self._drive(alone, None)
        if report.holds(50):
            latency_s = report.duration_s / _REQUESTS_ALONE
            self._least_s = max(self._least_s, _LATENCIES_A_LOAD * latency_s)
            lowest = _LOWEST_SHARE / latency_s
            rounds = replace(self._load, requests=_ROUNDS_FULL * (self._load.concurrency or 1))
            full = self._drive(rounds, None).metrics["request_throughput"]
            rate = self._highest(max(_FIRST_SHARE * full, lowest), lowest)
            # The search ends on a load that may have been lucky, so another must hold too.
            step = _RESOLUTION
            while rate >= lowest:
                self._begin("measure")
                if confirmed := self._held(rate, _CONFIRMING_LENGTH):
                    return rate, confirmed
                self._begin("rate search")
                rate, step = rate / step, step * _RESOLUTION
        self._begin("measure")
        return 0.0, self._drive(alone, None)

    def _highest(self, rate: float, lowest: float) -> float:
        """Strides until one rate holds and another does not, and then halves the gap."""
        held, missed = 0.0, math.inf
        while lowest <= rate <= _HIGHEST_RATE and missed > held * _RESOLUTION:
            held, missed = (rate, missed) if self._held(rate) else (held, rate)
            if missed == math.inf:
                rate *= _STRIDE
            else:
                rate = math.sqrt(held * missed) if held else rate / _STRIDE
        return held

    def _held(self, rate: float, length: int = 1) -> load_report.Report | None:
        enough = max(load_figures.ENOUGH_REQUESTS[self._percentile], _FEWEST_REQUESTS)
        requests = max(self._fewest_requests, length * enough, math.ceil(rate * self._least_s))
        self._loads += 1
        seed = self._load.seed + self._loads  # other arrivals
        load = replace(self._load, concurrency=None, rate=rate, requests=requests, seed=seed)
        report = self._drive(load, self._percentile)
        within, keeps_up = report.holds(self._percentile), not report.builds_a_queue
        said = "misses the targets" if not within else "holds" if keeps_up else "builds up a queue"
        print(f"{rate:.4g} requests/s {said}")
        return report if within and keeps_up else None
