"""All-reduce in PyTorch, timed and checked as nccl-tests does it: sums of fp32, in place."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import torch
from torch import distributed

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import pytorch_ranks, queued_calls, timing
else:
    import pytorch_ranks
    import queued_calls
    import timing

_MIB, _ELEMENT_BYTES = 2**20, 4
_SMALLEST_BYTES, _SIZE_FACTOR = 1024, 4
_LARGEST_BYTES = {"cpu": 64 * _MIB, "cuda": 1024 * _MIB}
_MOST_PLACES = 64
# A prime, so that a piece in the wrong place shows, and small, so that every sum is exact in fp32.
_PERIOD = 251


class Messages:
    def __init__(self, ranks: pytorch_ranks.Ranks, largest_mib: str) -> None:
        self._ranks = ranks
        automatic = largest_mib == "auto"
        largest = _LARGEST_BYTES[ranks.device.type] if automatic else int(largest_mib) * _MIB
        self.sizes_bytes = [largest]
        while self.sizes_bytes[0] // _SIZE_FACTOR >= _SMALLEST_BYTES:
            self.sizes_bytes.insert(0, self.sizes_bytes[0] // _SIZE_FACTOR)
        count = largest // _ELEMENT_BYTES
        period = torch.arange(1, _PERIOD + 1, dtype=torch.float32, device=ranks.device)
        self._pattern = period.repeat(count // _PERIOD + 1)[:count]
        self._buffer = self._pattern.clone()

    def check(self, size_bytes: int) -> None:
        """Rank r adds r + 1 times a pattern, so the sum is known. A wrong one ends the trial."""
        ranks, count = self._ranks, size_bytes // _ELEMENT_BYTES
        message = torch.mul(self._pattern[:count], ranks.rank + 1, out=self._buffer[:count])
        self._sum(message)
        if not torch.equal(message, self._pattern[:count] * sum(range(ranks.count + 1))):
            # Any card or link on the way may have changed it, so this rank's is not blamed.
            timing.wrong_result(f"The sum of messages of {size_bytes:,} bytes is wrong.")

    def algorithm_bandwidth(self, size_bytes: int, seconds: float) -> float:
        """In GB/s, at the slowest rank. Each message lies after the last, to defeat caches.

        Summed again and again, the values become infinite, which takes no less time to add or send.
        """
        count = size_bytes // _ELEMENT_BYTES
        places = itertools.cycle(self._buffer[: _MOST_PLACES * count].split(count))
        pytorch_ranks.wait_for(self._ranks.device)
        distributed.barrier()  # or the first call would be timed with the wait for a late rank
        call_s = queued_calls.seconds_a_call(
            lambda: self._sum(next(places)),
            lambda: pytorch_ranks.wait_for(self._ranks.device),
            seconds,
            self._ranks.slowest,
        )
        return size_bytes / call_s / 1e9

    def _sum(self, message: Any) -> None:
        distributed.all_reduce(message, group=self._ranks.group)


def bus_bandwidth(algorithm_bandwidth: float, ranks: int) -> float:
    """What each card must send and receive in a ring, which compares with its links' own speed."""
    return algorithm_bandwidth * 2 * (ranks - 1) / ranks
