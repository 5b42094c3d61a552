"""The frameworks, and the processes that run a job in each."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from importlib.resources import files

from benchmarks.workloads import caffe
from benchmarks.workloads.job import (
    AUTO_MAX_STEPS,
    AUTO_MIN_STEPS,
    AUTO_SECONDS,
    PROFILE_STEPS,
    Job,
    Stage,
)
from benchmarks.workloads.topologies import TOPOLOGIES

FRAMEWORKS = {"caffe": "Caffe", "tensorflow": "TensorFlow"}

_TENSORFLOW_ENVIRONMENT = {
    # Otherwise TensorFlow takes the whole card at once and the memory chart says nothing.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_CUDNN_USE_AUTOTUNE": "1",
}


def stages(job: Job) -> Iterator[Stage]:
    if job.script:
        yield _python_stage(job, job.script, {})
    elif job.framework == "caffe":
        yield from caffe.stages(job)
    else:
        yield _python_stage(job, _script("tensorflow_workload.py"), _TENSORFLOW_ENVIRONMENT)


def _python_stage(job: Job, script: str, environment: Mapping[str, str]) -> Stage:
    network = TOPOLOGIES[job.topology].build()
    description = {
        **{name: value for name, value in asdict(job).items() if name != "script"},
        "auto": {"seconds": AUTO_SECONDS, "min_steps": AUTO_MIN_STEPS, "max_steps": AUTO_MAX_STEPS},
        "profile_steps": PROFILE_STEPS,
        "input_shape": network.input_shape,
        "layers": [asdict(layer) for layer in network.layers],
    }
    contents = {
        "workload.py": script,
        "timing.py": _script("timing.py"),
        "job.json": json.dumps(description),
    }
    return Stage(("python3", "-u", "workload.py", "job.json"), contents, environment)


def _script(name: str) -> str:
    return files("benchmarks.workloads.scripts").joinpath(name).read_text()
