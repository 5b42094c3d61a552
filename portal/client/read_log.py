"""`benchyard read-log`."""

from pathlib import Path
from typing import Annotated

import typer

from portal.client import display
from portal.client.errors import BadInput
from portal.client.files import content_of

_LONG_FIELDS = ("text", "layers", "step_times_s")


def read_log(
    file: Annotated[Path, typer.Argument(help="Plain text or gzip. A dash reads standard input.")],
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="The batch size, where the log has none.")
    ] = None,
) -> None:
    """Print the runs in another benchmark's log, as JSON. Needs no portal.

    It reads caffe time, tf_cnn_benchmarks, convnet-benchmarks, nccl-tests, dcgmi diag -j, and the
    JSON of GuideLLM and of vllm bench serve.
    """
    from benchmarks import log_readers

    try:
        runs = log_readers.read_log(content_of(file, log_readers.MAX_LOG_BYTES), batch_size)
    except log_readers.BadLog as error:
        raise BadInput(str(error)) from None
    unsized = (run for run in runs if run.state == "succeeded" and run.batch_size is None)
    if any(
        not (run.metrics or run.forward_throughput or run.training_throughput) for run in unsized
    ):
        display.remark(
            "Note: A run has no throughput, because the log does not give its batch size. "
            "--batch-size supplies it."
        )
    display.as_json(
        [
            {name: value for name, value in vars(run).items() if name not in _LONG_FIELDS}
            | {"reason": run.reason or None, "parts": list(map(vars, run.parts))}
            | (run.metrics or {})
            | {"logged_at": run.logged_at and run.logged_at.isoformat()}
            for run in runs
        ]
    )
