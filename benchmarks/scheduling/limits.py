"""A trial's wall time and host memory: from the request, else from history, else by default."""

import math

from benchmarks.analysis import intervals
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.snapshot import QueueView, WaitingRun

MAX_DOUBLINGS = 3
_USABLE_MEMORY = 0.9  # the rest of a host's is for the system and for Benchyard
# Limits from history are generous: one that is hit costs a whole trial.
_WALL_MARGIN, _LEAST_WALL_S = 4, 300.0
_MEMORY_MARGIN, _LEAST_MEMORY_BYTES = 2, 2**31


def usable_memory(host_memory_bytes: int) -> int:
    return int(host_memory_bytes * _USABLE_MEMORY)


def most_memory(queue: QueueView, host_memory_bytes: int) -> int:
    return min(usable_memory(host_memory_bytes), queue.max_memory_bytes or host_memory_bytes)


def longest_at(run: WaitingRun, wall_s: float) -> float:
    """The run's length if it takes all the trials that it may, each of `wall_s`."""
    measuring_s = wall_s * run.trials_left
    if run.trials_left and not run.repeats:
        measuring_s = wall_s * (intervals.AUTO_MOST - run.round)
    if run.trials_left and run.repeats == intervals.DEFAULT_REPEATS:
        for_an_interval_s = wall_s * (intervals.FEWEST_FOR_AN_INTERVAL - run.round)
        measuring_s = min(measuring_s, max(for_an_interval_s, intervals.DEFAULT_SECONDS + wall_s))
    return measuring_s + wall_s * (len(run.pasts) - run.trials_left)


def wall_limit(run: WaitingRun, device: DeviceView, queue: QueueView) -> tuple[float, str]:
    """The seconds that its next trial may take, and where that comes from."""
    past = run.pasts[0].get(device.model)
    if run.wall_s:
        return run.wall_s, "request"
    if run.next_wall_s:
        wall_s, source = run.next_wall_s, "doubled"
    elif past:
        wall_s, source = math.ceil(max(_WALL_MARGIN * past.longest_s, _LEAST_WALL_S)), "history"
    else:
        wall_s, source = queue.default_wall_s + run.soak_s, "queue"
    return min(wall_s, queue.max_wall_s or math.inf), source


def memory_limit(
    run: WaitingRun, device: DeviceView, queue: QueueView, host_gpus: int
) -> tuple[int, str]:
    """The bytes of host memory that its next trial may take, and where that comes from."""
    past = run.pasts[0].get(device.model)
    if run.demand.memory_bytes:
        return run.demand.memory_bytes, "request"
    if run.next_memory_bytes:
        size, source = run.next_memory_bytes, "doubled"
    elif past and past.peak_memory_bytes and not run.searches:  # or it would bound the batch
        size = max(_MEMORY_MARGIN * past.peak_memory_bytes, _LEAST_MEMORY_BYTES)
        share = _share(run, device, host_gpus)
        # The margin alone must not take a neighbour's memory, and leave its card idle.
        size, source = min(size, max(share, past.peak_memory_bytes * 5 // 4)), "history"
    elif queue.default_memory_bytes:
        size, source = queue.default_memory_bytes * run.demand.gpus, "queue"
    else:
        size, source = _share(run, device, host_gpus), "host"
    return min(size, most_memory(queue, device.host_memory_bytes)), source


def _share(run: WaitingRun, device: DeviceView, host_gpus: int) -> int:
    alone = run.demand.exclusive or device.kind == "cpu"
    sharers = 1 if alone else device.node_gpus or host_gpus
    return usable_memory(device.host_memory_bytes) // sharers * min(run.demand.gpus, sharers)
