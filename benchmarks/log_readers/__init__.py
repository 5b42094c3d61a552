"""Reading the logs that people bring: `caffe time`, tf_cnn_benchmarks and convnet-benchmarks."""

from benchmarks.log_readers import caffe_time, convnet, tf_cnn
from benchmarks.log_readers.lines import (
    MAX_LOG_BYTES,
    MAX_RUNS,
    NOT_TEXT,
    BadLog,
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
_FORMATS = "the output of caffe time, tf_cnn_benchmarks or convnet-benchmarks' TensorFlow scripts"


def read_log(content: bytes, batch_size: int | None = None) -> list[LoggedRun]:
    """At least one run, in the log's order. `batch_size` is for runs whose log has none."""
    if batch_size is not None and not 1 <= batch_size <= MAX_BATCH:
        raise BadLog(f"A batch size is from 1 to {MAX_BATCH:,}.")
    content = unpacked(content)
    runs: list[LoggedRun] = []
    lines = lines_of(content)
    for part in split(lines):
        if reading := _READERS[part.format]([line.said for line in part.lines if line.said]):
            runs.append(concluded(reading, part.lines, batch_size))
        if len(runs) > MAX_RUNS:
            raise too_many_runs()
    if runs:
        return runs
    if any(byte in content for byte in range(1, 7)):
        raise BadLog(NOT_TEXT)
    _, error = failure([line.said for line in lines], None)
    only = f', only the error "{error}"' if error else ""
    raise BadLog(f"No benchmark was found{only}. Send {_FORMATS}.")
