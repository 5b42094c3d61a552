"""The frameworks, and the processes that run a job in each."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files
from typing import Any

from benchmarks.workloads.caffe import stages as caffe
from benchmarks.workloads.job import (
    AUTO_MAX_STEPS,
    AUTO_MIN_STEPS,
    IMAGES,
    PROFILE_STEPS,
    WITHOUT_TF32,
    Job,
    Stage,
)
from benchmarks.workloads.networks.topologies import TOPOLOGIES
from benchmarks.workloads.registered.definition import JOB_FIELDS, JOB_FILE, Registered
from benchmarks.workloads.registered.tf_cnn_log import TfCnnLog

# Those that the built-in topologies are translated for.
FRAMEWORKS = {"caffe": "Caffe", "tensorflow": "TensorFlow", "pytorch": "PyTorch"}
# A stack of any other runs only registered workloads.
STACK_FRAMEWORKS = {**FRAMEWORKS, "other": "another framework"}

_ENVIRONMENTS = {
    "tensorflow": {
        # Otherwise TensorFlow takes the whole card at once and the memory chart says nothing.
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "TF_CUDNN_USE_AUTOTUNE": "1",
    },
    # NVIDIA's images set this, and it overrides what the workload chooses.
    "pytorch": {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0"},
}


def stages(job: Job) -> Iterator[Stage]:
    if job.workload:
        yield _registered_stage(job, job.workload)
    elif job.prototxt or (job.framework == "caffe" and not job.script):
        yield from caffe.stages(job)
    else:
        yield _built_in_stage(job)


def _built_in_stage(job: Job) -> Stage:
    network = TOPOLOGIES[job.topology].build()
    definition = {"input_shape": network.input_shape, "layers": list(map(asdict, network.layers))}
    contents = _common_files(job, unit=IMAGES, **definition)
    if job.script:
        contents["workload.py"] = job.script
    else:
        model = f"{job.framework}_model.py"
        contents |= {
            "workload.py": script_text(f"{job.framework}_workload.py"),
            model: script_text(model),
        }
    command = ("python3", "-u", "workload.py", JOB_FILE)
    return Stage(command, contents, _tf32_switch(job) | _ENVIRONMENTS.get(job.framework, {}))


def _registered_stage(job: Job, workload: Registered) -> Stage:
    iterations = job.iterations or workload.usual_iterations
    contents = _common_files(job, unit=workload.unit, args=job.args, iterations=iterations)
    if workload.script:
        contents["workload.py"] = workload.script
    told = {name: getattr(job, name) for name in JOB_FIELDS} | {"iterations": iterations}
    command = workload.words({k: "auto" if v is None else v for k, v in told.items()}, job.args)
    # Unbuffered, or a phase would be stamped when a buffer fills.
    environment = {"PYTHONUNBUFFERED": "1", **_tf32_switch(job)}
    facts = {} if job.precision == "tf32" else {"tf32": False}
    if workload.output == "events":
        return Stage(command, contents, environment, facts=facts)
    # Only TensorFlow's own messages show that it found the GPU.
    return Stage(command, contents, environment | {"TF_CPP_MIN_LOG_LEVEL": "0"}, TfCnnLog(), facts)


def _tf32_switch(job: Job) -> dict[str, str]:
    return {} if job.precision == "tf32" else dict(WITHOUT_TF32)


def _common_files(job: Job, **more: Any) -> dict[str, str]:
    description = {
        **{name: getattr(job, name) for name in ("framework", "topology", *JOB_FIELDS)},
        "auto": {"seconds": job.auto_s, "min_steps": AUTO_MIN_STEPS, "max_steps": AUTO_MAX_STEPS},
        "profile_steps": PROFILE_STEPS,
        **more,
    }
    return {"timing.py": script_text("timing.py"), JOB_FILE: json.dumps(description)}


def script_text(name: str) -> str:
    return files("benchmarks.workloads.scripts").joinpath(name).read_text()
