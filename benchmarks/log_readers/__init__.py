"""Reading the logs that people bring, which other benchmarks wrote."""

from collections.abc import Iterator, Sequence
from itertools import islice

from benchmarks.log_readers import (
    caffe_time,
    convnet,
    dcgm,
    guidellm,
    nccl_tests,
    tf_cnn,
    vllm_bench,
)
from benchmarks.log_readers.json_documents import objects_in
from benchmarks.log_readers.lines import (
    MAX_LOG_BYTES,
    MAX_RUNS,
    NOT_TEXT,
    BadLog,
    Line,
    lines_of,
    too_many_runs,
    unpacked,
)
from benchmarks.log_readers.logged_run import LoggedRun
from benchmarks.log_readers.outcome import concluded, failure
from benchmarks.log_readers.splitting import Format, split
from benchmarks.workloads.job import MAX_BATCH

__all__ = ["MAX_LOG_BYTES", "MAX_RUNS", "UNKNOWN_MODEL", "BadLog", "LoggedRun", "read_log"]

UNKNOWN_MODEL = "Unknown"  # begins the model of a run whose card nobody has named

_READERS = {Format.CAFFE: caffe_time.read, Format.TF_CNN: tf_cnn.read, Format.CONVNET: convnet.read}
_JSON_READERS = (dcgm.read, guidellm.read, vllm_bench.read)
_JSON_KEYS = ('Diagnostic"', '"benchmarks"', '"num_prompts"')
_FORMATS = (
    "the output of caffe time, tf_cnn_benchmarks, convnet-benchmarks' TensorFlow scripts, "
    "nccl-tests or dcgmi diag -j, or the JSON of GuideLLM or vllm bench serve"
)


def read_log(content: bytes, batch_size: int | None = None) -> list[LoggedRun]:
    """At least one run, in the log's order. `batch_size` is for runs whose log has none."""
    if batch_size is not None and not 1 <= batch_size <= MAX_BATCH:
        raise BadLog(f"A batch size is from 1 to {MAX_BATCH:,}.")
    content = unpacked(content)
    lines = lines_of(content)
    found = list(islice(_runs_in(lines, batch_size), MAX_RUNS + 1))
    if len(found) > MAX_RUNS:
        raise too_many_runs()
    if found:
        return [run for _, run in sorted(found, key=lambda one: one[0])]
    if any(key in line.text for line in lines for key in _JSON_KEYS):
        raise BadLog("This JSON is damaged or cut off.")
    if any(byte in content for byte in range(1, 7)):
        raise BadLog(NOT_TEXT)
    _, error = failure([line.said for line in lines], None)
    only = f', only the error "{error}"' if error else ""
    raise BadLog(f"No benchmark was found{only}. Send {_FORMATS}.")


def _runs_in(lines: Sequence[Line], batch_size: int | None) -> Iterator[tuple[int, LoggedRun]]:
    """Each with the number of its first line."""
    for part in split(lines):
        if reading := _READERS[part.format]([line.said for line in part.lines if line.said]):
            yield part.lines[0].number, concluded(reading, part.lines, batch_size)
    yield from nccl_tests.read(lines)
    for number, document in objects_in(lines):
        yield from ((number, run) for read in _JSON_READERS for run in read(document))
