"""Timing calls that a device works off from a queue, without letting the queue run empty."""

from __future__ import annotations

import time
from typing import Callable

# The device idles for some microseconds after each wait, which this makes negligible.
_BATCH_SECONDS = 0.25
_MOST_GROWTH = 10


def seconds_a_call(
    call: Callable[[], object],
    wait: Callable[[], object],
    seconds: float,
    agree: Callable[[float], float] = float,
) -> float:
    """The mean of as many calls as fill `seconds`, and of at least one.

    `wait` returns when the device has finished. Where several ranks must make the same calls,
    `agree` turns the time that a batch of them took here into one that all ranks share.
    """
    batch, calls, total_s = 1, 0, 0.0
    wait()
    while not calls or total_s < seconds:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        wait()
        batch_s = agree(time.perf_counter() - start)
        calls, total_s = calls + batch, total_s + batch_s
        fitting = int(min(_BATCH_SECONDS, seconds - total_s) / batch_s * batch)
        batch = min(max(fitting, 1), _MOST_GROWTH * batch)
    return total_s / calls
