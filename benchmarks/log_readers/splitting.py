"""Cutting a file into runs.

A program prints its landmarks in a fixed order, so one that is out of order starts the next run.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby, islice
from typing import NamedTuple

from benchmarks.log_readers import caffe_network, caffe_time, convnet, tf_cnn
from benchmarks.log_readers.lines import MAX_RUNS, Line, first, too_many_runs
from benchmarks.log_readers.tf_start_up import NEW_SESSION, START_UP
from benchmarks.workloads.caffe import log as caffe_log
from benchmarks.workloads.caffe.log import GLOG
from benchmarks.workloads.registered import tf_cnn_log


class Format(Enum):
    CAFFE = auto()
    TF_CNN = auto()
    CONVNET = auto()


class _Landmark(NamedTuple):
    format: Format
    pattern: re.Pattern[str]
    repeats: bool = False
    ends: bool = False


_FATAL = _Landmark(Format.CAFFE, caffe_time.FATAL, repeats=True, ends=True)
_BATCH = _Landmark(Format.TF_CNN, tf_cnn_log.BATCH)
_WARM_UP = _Landmark(Format.TF_CNN, tf_cnn_log.WARM_UP, repeats=True)
_PROGRESS = _Landmark(Format.TF_CNN, tf_cnn_log.PROGRESS, repeats=True)
_TOTAL = _Landmark(Format.TF_CNN, tf_cnn.TOTAL, ends=True)
_CONVNET_STEP = _Landmark(Format.CONVNET, convnet.STEP, repeats=True, ends=True)
_CONVNET_FORWARD = _Landmark(Format.CONVNET, convnet.RESULTS["forward"], ends=True)
_LANDMARKS = (
    _Landmark(Format.CAFFE, re.compile("^Log file created at: ")),
    _Landmark(Format.CAFFE, re.compile("^This is NVCaffe ")),
    _Landmark(Format.CAFFE, caffe_time.DEVICE),
    _Landmark(Format.CAFFE, caffe_network.ECHO, repeats=True),
    _Landmark(Format.CAFFE, caffe_log.WARM_UP),
    _Landmark(Format.CAFFE, caffe_time.BEGINS),
    _Landmark(Format.CAFFE, caffe_log.PLAN),
    _Landmark(Format.CAFFE, caffe_time.STEP, repeats=True),
    _Landmark(Format.CAFFE, caffe_time.FORWARD),
    _Landmark(Format.CAFFE, caffe_time.BACKWARD, ends=True),
    _Landmark(Format.CAFFE, caffe_time.TOTAL, ends=True),
    _Landmark(Format.CAFFE, caffe_log.ENDS, ends=True),
    _FATAL,
    _Landmark(Format.TF_CNN, tf_cnn_log.VERSION),
    _Landmark(Format.TF_CNN, tf_cnn.MODEL),
    _BATCH,
    _WARM_UP,
    _PROGRESS,
    _TOTAL,
    _Landmark(Format.TF_CNN, tf_cnn.TRACEBACK, repeats=True, ends=True),
    _CONVNET_STEP,
    _CONVNET_FORWARD,
    _Landmark(Format.CONVNET, convnet.RESULTS["training"], ends=True),
    _Landmark(Format.CONVNET, convnet.TRACEBACK, repeats=True, ends=True),
)
_ANY_LANDMARK = re.compile(
    "|".join(f"(?P<at{place}>{one.pattern.pattern})" for place, one in enumerate(_LANDMARKS))
)
_MOST_PARTS = 10 * MAX_RUNS  # not each is a run
_LAST_WORDS = re.compile(r"[\w.]*(Error|Exception)\b|slurmstepd|\S+ \S+ F tensorflow/")


@dataclass
class Part:
    format: Format
    horovod: bool  # anywhere in the file
    lines: list[Line] = field(default_factory=list)
    _place: int = 0  # of its latest landmark
    _main_thread: str = ""
    _headers: int = 0
    _ranks: int | None = None  # of Horovod, each of which prints everything; known from "Devices"
    # Without a header, how often a line is printed tells how many processes there are.
    _printed: Counter[str] = field(default_factory=Counter)
    _processes: int = 0

    def takes(self, place: int, thread: str, gap: Sequence[Line]) -> bool:
        """`gap` is what was printed since this run's latest landmark."""
        new, latest = _LANDMARKS[place], _LANDMARKS[self._place]
        if new.format is not self.format:
            return False
        if thread and self._main_thread and thread != self._main_thread:
            return new is _FATAL and not latest.ends  # one of its own threads may be the one to die
        if latest.ends and any(NEW_SESSION.search(line.said) for line in gap):
            return False
        if self.horovod and self.format is Format.TF_CNN and self._from_a_rank(place, gap):
            return True
        in_step = not self._headers and self._processes > max(self._printed["total"], 1)
        if in_step and new in (_WARM_UP, _PROGRESS, _TOTAL):
            return True
        if new is _CONVNET_STEP and latest is _CONVNET_FORWARD:
            return True
        return place > self._place or (place == self._place and new.repeats)

    def _from_a_rank(self, place: int, gap: Sequence[Line]) -> bool:
        if devices := first(tf_cnn_log.DEVICES, (line.said for line in gap)):
            self._ranks = devices[1].count("horovod/")
        header_end = _LANDMARKS.index(_BATCH)
        if self._ranks is None:
            return self._place <= header_end
        return self._ranks > 1 and (place > header_end or self._headers < self._ranks)

    def reach(self, place: int, thread: str, said: str) -> None:
        self._place, self._main_thread = max(place, self._place), self._main_thread or thread
        self._headers += _LANDMARKS[place] is _BATCH
        if _LANDMARKS[place] in (_WARM_UP, _PROGRESS, _TOTAL):
            word = said.partition(" ")[0]  # "Running", "Done", a step's number or "total"
            self._printed[word] += 1
            self._processes = max(self._processes, self._printed[word])

    def hand_over(self, gap: list[Line], place: int) -> list[Line]:
        """Keeps its own share of the gap before the next run, and returns that run's."""
        if _LANDMARKS[place] is _CONVNET_FORWARD and self._place == place:
            # The steps that seemed to be this run's backward pass were the next run's forward one.
            taken = []
            while not _CONVNET_FORWARD.pattern.match(self.lines[-1].said):
                taken.append(self.lines.pop())
            return [*reversed(taken), *gap]
        last_words = [n for n, line in enumerate(gap, 1) if _LAST_WORDS.match(line.said)]
        start = max(last_words, default=0)
        starts = (n for n in range(start, len(gap)) if START_UP.search(gap[n].said))
        cut = len(gap) if _LANDMARKS[place].format is Format.CAFFE else next(starts, len(gap))
        self.lines += gap[:cut]
        return gap[cut:]


def split(lines: Sequence[Line]) -> list[Part]:
    said = [line.said for line in lines]
    horovod = bool(first(tf_cnn.HOROVOD, said))
    ranks_without_header = not first(tf_cnn_log.BATCH, said) and tf_cnn.summed_workers(said) > 1
    streams = [lines] if horovod or ranks_without_header else _streams(lines)
    found = (part for stream in streams for part in _parts(stream, horovod))
    if len(parts := list(islice(found, _MOST_PARTS + 1))) > _MOST_PARTS:
        raise too_many_runs()
    return sorted(parts, key=lambda part: part.lines[0].number)


def _parts(lines: Sequence[Line], horovod: bool) -> Iterator[Part]:
    part: Part | None = None
    gap: list[Line] = []
    for line in lines:
        # Only a fatal line is known by the logger's header.
        said = line.said if caffe_time.FATAL.match(line.said) else caffe_time.message(line.said)
        if not (found := _ANY_LANDMARK.match(said)):
            gap.append(line)
            continue
        place, thread = int(str(found.lastgroup).removeprefix("at")), _thread(line)
        if part is None or not part.takes(place, thread, gap):
            if part is not None:
                gap = part.hand_over(gap, place)
                yield part
            part = Part(_LANDMARKS[place].format, horovod)
        part.lines += [*gap, line]
        part.reach(place, thread, said)
        gap = []
    if part is not None:
        part.lines += gap
        yield part


def _streams(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """The lines of each process, where several wrote to the file at once."""
    for labelled in _grouped(lines, [line.label for line in lines]):
        threads = [_thread(line) if " caffe.cpp:" in line.said else "" for line in labelled]
        turns = [thread for thread, _ in groupby(filter(None, threads))]
        if len(turns) == len(mains := set(turns)):
            yield labelled
        else:
            keys = [thread if thread in mains else "" for thread in map(_thread, labelled)]
            yield from _grouped(labelled, keys)


def _grouped(lines: Sequence[Line], keys: Sequence[str]) -> list[list[Line]]:
    """A line without a key goes with the line before it."""
    groups: dict[str, list[Line]] = {}
    current = next(filter(None, keys), "")
    for line, key in zip(lines, keys, strict=True):
        current = key or current
        groups.setdefault(current, []).append(line)
    return list(groups.values())


def _thread(line: Line) -> str:
    return logged["thread"] if (logged := GLOG.match(line.said)) else ""
