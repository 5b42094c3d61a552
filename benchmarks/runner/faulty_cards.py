"""Which cards of a failed trial are at fault."""

import re

from benchmarks.hardware import nvml
from benchmarks.hardware.readings import DeviceLost
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Plan

_WRONG_ON = re.compile(r"WrongResult at rank (\d{1,4}):")
_CUDA_ERROR = re.compile(r"CUDA[ _]?(error|failure)|CU(BLAS|DNN)_STATUS", re.IGNORECASE)
_OF_A_CARD = (Reason.DEVICE_LOST, Reason.CUDA_INIT, Reason.CUDNN_INIT)


def faulty_cards(plan: Plan, reason: Reason, detail: str, rank: int | None) -> tuple[str, ...]:
    """`rank` is the one that failed first, where that is known. Empty if no card can be named."""
    cards = plan.device_ids
    if plan.job.device_kind != "gpu":
        return ()
    if reason is Reason.WRONG_RESULT:
        # The rank that noticed a wrong sum need not be the one that spoilt it.
        said = _WRONG_ON.search(detail)
        rank = int(said[1]) if said else None
    elif reason not in _OF_A_CARD and not (
        reason is Reason.WORKLOAD_ERROR and _CUDA_ERROR.search(detail)
    ):
        return ()
    if len(cards) == 1:
        return cards
    # A lost card's peers fail too, in the same words, so the driver's answer comes first.
    if lost := tuple(filter(_is_lost, cards)):
        return lost
    return () if rank is None else cards[rank : rank + 1]


def _is_lost(uuid: str) -> bool:
    try:
        with nvml.session():
            nvml.GpuSensor(uuid).read()
    except DeviceLost:
        return True
    except nvml.NvmlUnavailable:
        pass
    return False
