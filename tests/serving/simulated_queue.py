"""A server's queue in simulated time, to try the search for the highest rate against a known truth.

`python -m tests.serving.simulated_queue` prints how near the search comes.
"""

import contextlib
import heapq
import io
import statistics
from dataclasses import dataclass, replace

from benchmarks.workloads.scripts.load_driver import arrivals_s
from benchmarks.workloads.scripts.load_report import report_of
from benchmarks.workloads.scripts.load_terms import Load, Recording, Request, Targets
from benchmarks.workloads.scripts.rate_search import RateSearch

LOAD_SECONDS = 30


@dataclass(frozen=True)
class Queue:
    slots: int = 16
    first_token_s: float = 0.1
    answer_s: float = 1.0

    @property
    def capacity(self):
        return self.slots / self.answer_s

    def drive(self, load, give_up_at=None):
        free_at, ends, requests = [0.0] * self.slots, [0.0] * (load.concurrency or 0), []
        due = arrivals_s(load.requests, load.rate, load.seed) if load.rate else None
        for index in range(load.requests):
            due_s = due[index] if due else heapq.heappop(ends)
            begun_s = max(due_s, heapq.heappop(free_at))
            ended_s = begun_s + self.answer_s
            heapq.heappush(free_at, ended_s)
            heapq.heappush(ends, ended_s)
            ttft_ms, e2e_ms = 1e3 * (begun_s + self.first_token_s - due_s), 1e3 * (ended_s - due_s)
            tokens = {"chunks": load.output_tokens, "output_tokens": load.output_tokens}
            requests.append(Request(due_s, ended_s, 0, 0, ttft_ms, 1.0, e2e_ms, **tokens))
        return report_of(load, Recording(requests))

    def load(self, target_ms, seed=0):
        return Load("", "", 1, concurrency=64, seed=seed, targets=Targets(target_ms))

    def search(self, target_ms, percentile=99, seed=0, begin=lambda phase: None):
        load = self.load(target_ms, seed)
        return RateSearch(load, percentile, self.drive, begin, LOAD_SECONDS).run()

    def true_rate(self, target_ms, percentile, requests=10_000):
        """The highest that holds over a very long load."""
        low, high = 0.0, self.capacity
        while high - low > self.capacity / 200:
            rate = (low + high) / 2
            long = replace(self.load(target_ms), concurrency=None, rate=rate, requests=requests)
            low, high = (rate, high) if self.drive(long).holds(percentile) else (low, rate)
        return low


if __name__ == "__main__":
    for queue in (Queue(slots=4), Queue(slots=16), Queue(slots=64)):
        for target_ms, percentile in ((500, 99), (500, 90), (60_000, 99)):
            truth = queue.true_rate(target_ms, percentile, 40_000)
            with contextlib.redirect_stdout(io.StringIO()):
                found = [queue.search(target_ms, percentile, 99 * n)[0] / truth for n in range(50)]
            mean, spread = statistics.fmean(found), statistics.stdev(found)
            print(f"{queue.slots} slots, p{percentile} {target_ms} ms: {mean:.0%} ± {spread:.0%}")
