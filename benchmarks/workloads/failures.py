"""Recognising a failure by what the workload or the engine printed."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from benchmarks.reasons import Reason
from benchmarks.workloads.failure_patterns import SIGNATURES

_PATTERNS = [
    (reason, re.compile(text, re.IGNORECASE)) for reason, texts in SIGNATURES for text in texts
]
# Frameworks complain of CUDA on a CPU too, where it does not matter.
_ONLY_ON_A_GPU = (
    *(Reason.DEVICE_LOST, Reason.NO_FABRIC_MANAGER, Reason.DRIVER_MISMATCH),
    *(Reason.CUDA_INIT, Reason.UNSUPPORTED_GPU),
)
# These quote a program or a model, whose author may have written anything: a traceback's frame,
# a line of a prototxt, and what glog prints for information.
_FRAME = re.compile(r'\s*File ".*", line \d+, in ')
_QUOTATION = re.compile(r"""\s*((?!KeyError)\w+: ["'].*["']$|I\d{4} )""")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\w*(:|$)")
# Only a mistake in a program ends it with one of these, whatever it warned of on its way.
_MISTAKE = re.compile(
    "(Name|UnboundLocal|Syntax|Indentation|ModuleNotFound|Attribute|Type|Key|ZeroDivision)Error: "
)
_ERROR_LINES = (
    re.compile("Error parsing text-format"),  # Caffe's last line says only that it failed
    re.compile(r"Check failed|^F\d{4}|^[\w.]*(Error|Exception)\b|^(ERROR|E:)|\berror:"),
)
# Stack frames and Benchyard's own lines explain nothing to a reader.
_NOISE = re.compile(
    r"$|@ +(0x|\(nil)|\*\*\* Check failure|[~^]+$|\[benchyard\]|PC: @|Removing intermediate"
)
_CAFFE_LAYER = re.compile(r"\] Creating layer ")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LINE_LENGTH = 500
_LINES_BEFORE = 3
_LINES_WITHOUT_A_CLUE = 5


def classify(lines: Iterable[str], device_kind: str) -> tuple[Reason | None, str]:
    """The known cause of a failure, if any, and the line that best shows what happened.

    Only ask about work that did fail: a successful run can print these on its way.
    """
    latest_first = _own_words([line[: 4 * _LINE_LENGTH] for line in lines if len(line) > 5])[::-1]
    errors = [line for pattern in _ERROR_LINES for line in filter(pattern.search, latest_first)]
    last_error = readable(errors[0]) if errors else ""
    if _MISTAKE.match(last_error):
        return None, last_error
    on_cpu = device_kind == "cpu"
    for reason, pattern in _PATTERNS:
        if on_cpu and reason in _ONLY_ON_A_GPU:
            continue
        if line := next(filter(pattern.search, latest_first), None):
            on_host = reason is Reason.OUT_OF_MEMORY and on_cpu
            return Reason.OUT_OF_HOST_MEMORY if on_host else reason, readable(line)
    return None, last_error


def _own_words(lines: Sequence[str]) -> list[str]:
    """Without quoted code and models. Python leaves out a frame's code if it has no file."""
    return [
        line
        for before, line in pairwise(["", *lines])
        if not _QUOTATION.match(line) and (_EXCEPTION.match(line) or not _FRAME.match(before))
    ]


def excerpt(lines: Sequence[str], evidence: str) -> list[str]:
    """The few lines that matter: the evidence and what led to it, or else the last ones."""
    said = [readable(line) for line in lines if not _NOISE.match(line)]
    if evidence not in said:
        return said[-_LINES_WITHOUT_A_CLUE:]
    place = len(said) - 1 - said[::-1].index(evidence)
    start = max(place - _LINES_BEFORE, 0)
    # Caffe's checks name a source file, and only an earlier line names the layer.
    layer = [line for line in said[max(place - 12, 0) : start] if _CAFFE_LAYER.search(line)]
    # TensorFlow announces its causes, and then lists them.
    near = said[start : place + (2 if "root error(s) found" in evidence else 1)]
    return near if any(map(_CAFFE_LAYER.search, near)) else [*layer[-1:], *near]


def install_excerpt(log: str, last_words: str) -> list[str]:
    """An installer's last words are only its exit status; the cause comes before them."""
    lines = [line.strip() for line in log.splitlines()[-200:] if line.strip() != last_words]
    return excerpt(lines, classify(lines, "cpu")[1])


def readable(line: str) -> str:
    plain = _COLOUR.sub("", line[: 4 * _LINE_LENGTH])[:_LINE_LENGTH]
    return "".join(c if c.isprintable() else " " for c in plain).strip()
