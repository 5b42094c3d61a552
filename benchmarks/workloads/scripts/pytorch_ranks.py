"""This process as one rank of a PyTorch job: its device, and how it keeps in step with the rest.

`launcher.py` starts the ranks. A process that was started alone is the only rank of its job.
"""

from __future__ import annotations

import inspect
import os
import platform
import statistics
import sys
import traceback
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

import torch
from torch import distributed

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import timing
else:
    import timing

# For a rank that hangs. One that dies is noticed at once.
_PATIENCE = timedelta(minutes=10)
# The ranks compare their times this seldom, so that the exchange hardly idles the cards.
_ROUND_SECONDS = 0.2
_MOST_STEPS_A_ROUND = 1000


class Ranks(timing.Pace):
    def __init__(self, job: timing.Job) -> None:
        self.rank, self.count = timing.RANK, int(os.environ.get("WORLD_SIZE", "1"))
        on_gpu = job["device_kind"] == "gpu"
        self.device = torch.device("cuda", self.rank) if on_gpu else torch.device("cpu")
        self._steps_a_round: dict[timing.Step, int] = {}
        self._agreed_clock = 0.0

    @cached_property
    def group(self) -> Any:
        """For tensors on the ranks' devices. The default group is gloo's, for those on the host."""
        if self.device.type == "cpu":
            return distributed.group.WORLD
        return distributed.new_group(backend="nccl", timeout=_PATIENCE)

    def gather(self, numbers: Sequence[float]) -> list[list[float]]:
        """Each rank's numbers. Every rank must call it, and waits for the others."""
        if self.count == 1:
            return [list(numbers)]
        own = torch.tensor(numbers, dtype=torch.float64)
        everyones = [torch.empty_like(own) for _ in range(self.count)]
        distributed.all_gather(everyones, own)
        return [one.tolist() for one in everyones]

    def slowest(self, seconds: float) -> float:
        return max(one for [one] in self.gather([seconds]))

    def run(self, step: timing.Step, most: int) -> tuple[list[float], object]:
        """Every rank gets the slowest one's times, so all of them decide alike when to stop."""
        if self.count == 1:
            return super().run(step, most)
        own: list[float] = []
        for _ in range(min(self._steps_a_round.get(step, 1), most)):
            times, returned = super().run(step, 1)
            own += times
        everyones = self.gather([super().clock(), *own])
        self._agreed_clock = everyones[0][0]
        slowest = max((numbers[1:] for numbers in everyones), key=sum)
        fitting = int(_ROUND_SECONDS / statistics.fmean(slowest))
        self._steps_a_round[step] = min(max(fitting, 1), _MOST_STEPS_A_ROUND)
        return slowest, returned

    def clock(self) -> float:
        return super().clock() if self.count == 1 else self._agreed_clock


@contextmanager
def joined(job: timing.Job, facts: Mapping[str, object] | None = None) -> Iterator[Ranks]:
    """Meets the other ranks, reports the environment with `facts`, and takes this rank's card."""
    ranks = Ranks(job)
    if ranks.count == 1:
        _announce(job, ranks, facts or {})
        yield ranks
        return
    try:
        distributed.init_process_group(
            "gloo", os.environ["RENDEZVOUS"], _PATIENCE, world_size=ranks.count, rank=ranks.rank
        )
        if ranks.rank == 0:
            _announce(job, ranks, facts or {})
        distributed.barrier()  # or a rank without a card could fail before rank 0 has said why
        if ranks.device.type == "cuda":
            torch.cuda.set_device(ranks.device)
        yield ranks
        distributed.barrier()
        distributed.destroy_process_group()
    except (Exception, SystemExit) as error:
        said = error.code if isinstance(error, SystemExit) else traceback.format_exc()
        print(said, file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit can wait for ever for a collective that its peers are in


def data_parallel(model: Any, ranks: Ranks) -> Any:
    """Each rank keeps its own statistics for batch normalisation, as in TensorFlow."""
    if ranks.count == 1:
        return model
    wrap = torch.nn.parallel.DistributedDataParallel
    is_renamed = "forward_sync_buffers" in inspect.signature(wrap).parameters
    return wrap(
        model,
        device_ids=[ranks.rank] if ranks.device.type == "cuda" else None,
        process_group=ranks.group,
        gradient_as_bucket_view=True,
        **{"forward_sync_buffers" if is_renamed else "broadcast_buffers": False},
    )


def conclude_training(job: timing.Job, ranks: Ranks, loss: Any, step_alone: timing.Step) -> None:
    """Reports the ranks' mean loss, and the time of a step of each that waits for no other."""
    timing.announce_loss(sum(own for [own] in ranks.gather([float(loss)])) / ranks.count)
    if ranks.count > 1:
        for rank, [step_s] in enumerate(ranks.gather([timing.own_step_s(job, step_alone)])):
            timing.part("rank_step_s", step_s, rank)


def wait_for(*devices: Any) -> None:
    for device in devices:
        if device.type == "cuda":
            torch.cuda.synchronize(device)


def _announce(job: timing.Job, ranks: Ranks, facts: Mapping[str, object]) -> None:
    on_gpu = torch.cuda.is_available()
    versions = {
        "framework_version": str(torch.__version__),
        "python": platform.python_version(),
        "cuda": torch.version.cuda,
    }
    timing.announce(job, "PyTorch", "gpu" if on_gpu else "cpu", {**versions, **facts})
    timing.announce_gpus(job, torch.cuda.device_count() if on_gpu else job["gpus"])
