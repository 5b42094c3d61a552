"""What the processes of all scripts share: their files, their ranks, and the switch for TF32."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files

from benchmarks.workloads.assets import Asset, path_of
from benchmarks.workloads.job import (
    AUTO_MAX_STEPS,
    AUTO_MIN_STEPS,
    JOB_FIELDS,
    PROFILE_STEPS,
    WITHOUT_TF32,
    Job,
    Stage,
)

JOB_FILE, SCRIPT_FILE = "job.json", "workload.py"
LAUNCHER_FILE, RANKS_FILE = "launcher.py", "pytorch_ranks.py"

_ENVIRONMENTS = {
    "tensorflow": {
        # Otherwise TensorFlow takes the whole card at once and the memory chart says nothing.
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "TF_CUDNN_USE_AUTOTUNE": "1",
    },
    # NVIDIA's images set this, and it overrides what the workload chooses.
    "pytorch": {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0"},
}
# All ranks are on one host, so nothing may leave its loopback.
_OF_SEVERAL_GPUS = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",  # so no memory is locked for a network card, and ulimit -l may be low
    "NCCL_RAS_ENABLE": "0",  # its status server listens on one fixed port
    # These allocations need NUMA calls that Docker forbids. NCCL then uses /dev/shm.
    "NCCL_CUMEM_HOST_ENABLE": "0",
    "NCCL_DEBUG": "WARN",  # or its errors name no cause
}


def python_stage(job: Job, scripts: Mapping[str, str], **more_of_job: object) -> Stage:
    """Runs the one of `scripts`, by their file names, that is named workload.py."""
    return Stage(
        ("python3", "-u", SCRIPT_FILE, JOB_FILE),
        {**common_files(job, **more_of_job), **scripts},
        common_environment(job) | _ENVIRONMENTS.get(job.framework, {}),
    )


def with_thread_limits(stage: Stage, job: Job) -> Stage:
    if "threads" not in job.options:
        return stage
    variables = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
    limits = {
        **dict.fromkeys(variables, str(job.options["threads"])),
        "MKL_DYNAMIC": "FALSE",  # or PyTorch takes at most one for each core
        "TF_NUM_INTEROP_THREADS": "1",  # or TensorFlow runs several operations at once
    }
    return replace(stage, environment={**stage.environment, **limits})


def in_ranks(stage: Stage, count: int) -> Stage:
    """Runs the script of a `python_stage` in that many processes."""
    if count == 1:
        return stage
    return replace(
        stage,
        command=("python3", "-u", LAUNCHER_FILE, str(count), SCRIPT_FILE, JOB_FILE),
        files={**stage.files, LAUNCHER_FILE: script_text(LAUNCHER_FILE)},
    )


def common_files(job: Job, **more_of_job: object) -> dict[str, str]:
    """The job's description, and the helper that scripts import."""
    description = {
        **{name: getattr(job, name) for name in ("framework", "gpus", *JOB_FIELDS)},
        "topology": job.workload.name,
        "unit": job.workload.unit,
        "args": job.args,
        "assets": {name: _described(name, asset) for name, asset in job.assets.items()},
        **job.options,
        "auto": {"seconds": job.auto_s, "min_steps": AUTO_MIN_STEPS, "max_steps": AUTO_MAX_STEPS},
        "profile_steps": PROFILE_STEPS,
        **more_of_job,
    }
    return {"timing.py": script_text("timing.py"), JOB_FILE: json.dumps(description)}


def _described(parameter: str, asset: Asset) -> dict[str, object]:
    facts = ("name", "revision", "format", "parameters", "model_type", "context_length")
    return {
        "path": path_of(parameter),
        "file": asset.main_file,
        **{name: getattr(asset, name) for name in facts},
    }


def common_environment(job: Job) -> dict[str, str]:
    return {
        **({} if job.precision == "tf32" else WITHOUT_TF32),
        **(_OF_SEVERAL_GPUS if job.gpus > 1 else {}),
    }


def script_text(name: str) -> str:
    return files("benchmarks.workloads.scripts").joinpath(name).read_text()
