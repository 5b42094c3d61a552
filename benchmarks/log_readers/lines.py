"""From a file's bytes to the lines that a program printed."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from benchmarks.text_files import NotText, decoded
from benchmarks.workloads.caffe.log import GLOG

MAX_LOG_BYTES = 16 * 2**20
MAX_LINES = 300_000
MAX_RUNS = 1000
NOT_TEXT = "This is a binary file or an archive. Send a log as UTF-8 text, or its gzip."

_READ_LENGTH = 1000  # of a line, which bounds what any pattern can cost
_UNSEEN = re.compile(r"\x1b\[[\d;?]{0,40}[A-Za-z]|[\x00\x1a\ufeff]")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?"
# A label tells the processes apart that write to one file.
_LABELS = (
    r"\d{1,5}:(?= |$)",  # srun --label
    r"\[\d+,\d+\](?=<std)",  # mpirun --tag-output
    r"[\w.-]{1,80} +\|(?= |$)",  # docker compose
    r"\[pod/\S{1,200}\]",  # kubectl logs --prefix
)
_STAMPS = (
    rf"(?:[^\t]{{1,80}}\t){{2}}\d{{4}}-\d\d-\d\dT{_TIME}",  # gh run view --log
    # Docker, Kubernetes and CI. A colon after the time is TensorFlow's own.
    rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_TIME}(?: std(?:out|err) F| \d\d[OE]\+?)?(?=\s|$)",
    rf"\[[\w ./:-]{{0,30}}{_TIME}[\w +-]{{0,12}}\]:?",
    rf"[A-Z][a-z]{{2}} +\d+ {_TIME}(?: \S+ \S+\[\d+\]:)?",  # ts, and syslog
    r"<std(?:out|err)>:",
    r"#\d+ \d+\.\d+",  # docker build
    r">",  # a quotation
)
_PREFIX = re.compile(rf"(?:\s*+(?:(?P<label>{'|'.join(_LABELS)})|{'|'.join(_STAMPS)})){{0,4}}")
# What only the TensorFlow scripts print, after the mark that ends some launcher's own prefix.
_BEHIND_A_PREFIX = re.compile(
    r"[|\]:>-] ?(TensorFlow: \d|Model: [a-z][\w.-]*$|Dataset: \w+( \(synthetic\))?$"
    r"|Mode: (train|forward|eval|Benchmark)|Batch size: \d+ global|\d[\d.]* per device$"
    r"|Num batches: \d|Devices: \[|Variables: \w+$|(Running|Done) warm up"
    r"|\d+ images/sec: |total images/sec: |Forward(-backward)? across \d|step \d+, duration =)"
)


class BadLog(ValueError):
    """Its text is for the user."""


def too_many_runs() -> BadLog:
    return BadLog(f"A log may have {MAX_RUNS:,} runs. Split it.")


class Line(NamedTuple):
    number: int
    text: str
    said: str  # without what was put before it, and with single spaces
    label: str
    start: int = 0  # of what the program printed, in `text`

    @property
    def printed(self) -> str:
        """All of it, however long it is."""
        return self.text[self.start :]


def unpacked(content: bytes) -> bytes:
    if len(content) <= MAX_LOG_BYTES and content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_LOG_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadLog("This gzip file is damaged or cut off.") from None
    if len(content) > MAX_LOG_BYTES:
        raise BadLog(
            f"The log is too large: it may have {MAX_LOG_BYTES // 2**20} MiB, unpacked. Split it."
        )
    return content


def lines_of(content: bytes) -> list[Line]:
    content = content.lstrip(b"\0")  # left by a rotation under a writer
    try:
        text = _UNSEEN.sub("", decoded(content).text)
    except NotText:
        raise BadLog(NOT_TEXT) from None
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise BadLog("The file is empty.")
    if text.count("\n") > MAX_LINES:
        raise BadLog(f"The log is too large: it may have {MAX_LINES:,} lines. Split it.")
    return [_line(*one) for one in enumerate(text.removesuffix("\n").split("\n"), 1)]


def _line(number: int, text: str) -> Line:
    start = text[:_READ_LENGTH]
    prefix = _PREFIX.match(start)
    assert prefix  # it may be empty
    said = " ".join(start[prefix.end() :].split())
    # The lines that matter are known behind any prefix.
    if "] " in said and (logged := GLOG.search(said)):
        said = logged[0]
    elif printed := _BEHIND_A_PREFIX.search(said):
        said = said[printed.start(1) :]
    return Line(number, text, said, prefix["label"] or "", prefix.end())


def matches(pattern: re.Pattern[str], lines: Iterable[str]) -> Iterator[re.Match[str]]:
    return filter(None, map(pattern.search, lines))


def first(pattern: re.Pattern[str], lines: Iterable[str]) -> re.Match[str] | None:
    return next(matches(pattern, lines), None)
