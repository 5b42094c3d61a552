"""The one process of a serving trial, and what it is told beyond the job."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from benchmarks.workloads.job import Job, Stage
from benchmarks.workloads.script_stage import SCRIPT_FILE, python_stage, script_text
from benchmarks.workloads.scripts import load_generator, model_servers

_HELPERS = (
    *("model_servers.py", "server_process.py", "rate_search.py"),
    *("gguf_conversion.py", "gguf_file.py"),
)
_SCRATCH = "scratch"
_READY_SECONDS_A_GB = 20
_FIRST_WITH_BF16 = 8.0


class _Sizes(NamedTuple):
    rounds: int  # of requests, at a concurrency
    seconds: int  # of requests, at a rate
    fewest_requests: int
    slots: int  # at a rate, for a server that sets them aside when it starts
    ready_s: int


_SIZES = {"cpu": _Sizes(3, 15, 6, 16, 180), "gpu": _Sizes(10, 30, 20, 64, 900)}


@cache
def scripts() -> Mapping[str, str]:
    helpers = {name: script_text(name) for name in (*_HELPERS, *load_generator.FILES)}
    return {SCRIPT_FILE: script_text("serving_workload.py"), **helpers}


def serving_stage(job: Job) -> Stage:
    sizes, args = _SIZES[job.device_kind], job.args
    own = {model_servers.OWN_SCRIPT: job.script} if job.script else {}
    stage = python_stage(
        job,
        {**scripts(), **own},
        scratch=_SCRATCH,
        requests=args.get("requests") or _usual_requests(job, sizes),
        load_s=sizes.seconds,
        slots=args.get("slots") or args.get("concurrency") or sizes.slots,
        ready_s=sizes.ready_s + _READY_SECONDS_A_GB * job.assets["model"].size_bytes / 1e9,
        has_bf16=float(job.capability or _FIRST_WITH_BF16) >= _FIRST_WITH_BF16,
    )
    return replace(stage, scratch=_SCRATCH)


def _usual_requests(job: Job, sizes: _Sizes) -> int:
    rate = job.args.get("rate", 0)
    at_the_rate = 0 if isinstance(rate, str) else math.ceil(sizes.seconds * rate)
    at_the_concurrency = sizes.rounds * int(job.args.get("concurrency", 0))
    return max(at_the_rate, at_the_concurrency, sizes.fewest_requests)
