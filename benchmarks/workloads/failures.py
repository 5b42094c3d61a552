"""Recognising a failure by what the workload or the engine printed."""

import re
from collections.abc import Iterable

from benchmarks.reasons import Reason

# Causes come before their symptoms: cuDNN also fails to start on a full card.
_SIGNATURES = {
    Reason.NO_GPU_RUNTIME: r"could not select device driver",
    Reason.CPU_FALLBACK: r"Cannot use GPU in CPU-only Caffe",
    Reason.DRIVER_MISMATCH: r"driver/library version mismatch|driver version is insufficient",
    Reason.UNSUPPORTED_GPU: r"no kernel image is available|invalid device function",
    Reason.OUT_OF_MEMORY: (
        r"cudaSuccess \(2 vs\. 0\)|ResourceExhaustedError|OOM when allocating|CUDA out of memory"
    ),
    Reason.OUT_OF_HOST_MEMORY: r"std::bad_alloc|^MemoryError|host allocation of size \d+ failed",
    Reason.CUDNN_INIT: r"could not create cudnn handle|cannot create cudnn handle",
}
_PATTERNS = {reason: re.compile(text, re.IGNORECASE) for reason, text in _SIGNATURES.items()}
_ERROR_LINE = re.compile(r"Check failed|^[\w.]*(Error|Exception)\b")
_EVIDENCE_LENGTH = 500


def classify(lines: Iterable[str], device_kind: str) -> tuple[Reason | None, str]:
    """The known cause of a failure, if any, and the line that best shows what happened.

    Only ask about work that did fail: a successful run can print these on its way.
    """
    latest_first = list(lines)[::-1]
    for reason, pattern in _PATTERNS.items():
        if line := next(filter(pattern.search, latest_first), None):
            on_host = reason is Reason.OUT_OF_MEMORY and device_kind == "cpu"
            return Reason.OUT_OF_HOST_MEMORY if on_host else reason, line[:_EVIDENCE_LENGTH]
    return None, next(filter(_ERROR_LINE.search, latest_first), "")[:_EVIDENCE_LENGTH]
