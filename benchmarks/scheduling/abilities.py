"""What a stack and a card can do: which networks, which precisions, and a weight update."""

import re

from benchmarks.scheduling.fleet import DeviceView, StackView, version
from benchmarks.spec.job_options import ignored_option
from benchmarks.spec.planned import PlannedRun
from benchmarks.spec.problems import Problem
from benchmarks.workloads.frameworks import FRAMEWORKS, SERVERS
from benchmarks.workloads.job import FASTEST

_TF32 = "tf32 exists only on NVIDIA GPUs"
_LOWEST_CAPABILITY = {"tf32": "8.0", "bf16": "8.0", "fp16": "5.3", "fp8": "8.9"}
_FIRST_CUDA = {"tf32": (11,), "bf16": (11,), "fp8": (12,)}
# The first versions with the precision on a GPU and on a CPU.
_FIRST_VERSION = {
    ("tensorflow", "tf32"): ("2.4", None),
    ("tensorflow", "fp16"): ("2", "2"),
    ("tensorflow", "bf16"): ("2.12", "2.12"),
    ("pytorch", "tf32"): ("1.7", None),
    ("pytorch", "fp16"): ("1.10", "2.3"),
    ("pytorch", "bf16"): ("1.10", "1.10"),
    ("pytorch", "fp8"): ("2.5", "2.8"),
    ("nvidia caffe", "fp16"): ("0.16", None),
}
# These Turing chips have none, although their compute capability says otherwise.
_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16\d\d|\bMX ?\d{3}|\bT\d{3,4}\b")


def stack_objection(stack: StackView, spec: PlannedRun) -> Problem | None:
    """Why the stack cannot do the run on any device."""
    workload = spec.workload
    if workload.stacks is not None:  # an administrator has said that it runs in those
        if stack.id in workload.stacks:
            return ignored_option(spec, stack.framework)
        field = "stack" if spec.stack else "framework"
        return Problem(field, f"{workload.title} is not registered for {stack.label}")
    if only_for_workloads(stack) and stack.framework not in SERVERS:
        return Problem("topology", f"{stack.label} runs only registered workloads")
    if problem := _framework_objection(stack.framework, spec):
        return problem
    if not any(map(stack.is_for, workload.devices)):
        return Problem("gpu_model", f"{workload.title} is not for a {stack.device_kind.upper()}")
    return _beyond_its_build(stack, spec)


def _beyond_its_build(stack: StackView, spec: PlannedRun) -> Problem | None:
    workload, own = spec.workload, version(stack.version)
    if own and own < version(workload.oldest_version):
        return Problem("topology", f"{workload.title} needs a newer version than {stack.label}")
    if spec.compile and stack.framework == "pytorch" and own[:1] == (1,):
        return Problem("compile", f"{stack.label} has no torch.compile")
    if (
        spec.compile
        and spec.gpus > 1
        and (stack.framework, stack.device_kind) == ("tensorflow", "cpu")
    ):
        return Problem("compile", "XLA cannot tell several ranks on one CPU apart")
    if stack.framework in SERVERS and stack.device_kind == "cpu" and spec.gpus > 1:
        return Problem("gpus", f"{stack.label} has no ranks")
    if not _has_precision(stack, spec.precision):
        return Problem("precision", f"{stack.label} cannot compute in {spec.precision}")
    return None


def objection_anywhere(spec: PlannedRun) -> Problem | None:
    """Why no lab could do the run, whatever its stacks and devices."""
    if spec.framework and (problem := _framework_objection(spec.framework, spec)):
        return problem
    if spec.framework == "caffe" and spec.precision != "fp32":
        if (f"{spec.source or 'nvidia'} caffe", spec.precision) not in _FIRST_VERSION:
            return Problem("precision", f"This Caffe cannot compute in {spec.precision}")
    elif spec.precision == "tf32" and spec.gpu_model.lower() == "cpu":
        return Problem("precision", _TF32)
    return None


def device_objection(device: DeviceView, precision: str) -> str | None:
    if device.kind == "cpu":
        return _TF32 if precision == "tf32" else None
    lowest = _LOWEST_CAPABILITY.get(precision, "")
    if device.capability and version(device.capability) < version(lowest):
        return (
            f"{precision} needs compute capability {lowest}, "
            f"and the {device.model} has {device.capability}"
        )
    return None


def compilation_note(stack: StackView, device: DeviceView) -> str:
    """For a card that is newer than any for which the stack's wheels hold machine code."""
    is_wheel = stack.framework == "tensorflow" and stack.source == "google"
    if not (is_wheel and version(stack.version) < (2, 23) and version(device.capability) > (9, 0)):
        return ""
    return (
        f"{stack.label} has no machine code for the {device.model}, so the driver compiles it. "
        "That can take half an hour, once on each host, and fails on some cards as "
        "unsupported_gpu. Its kernels are not tuned for this card."
    )


def has_tensor_cores(device: DeviceView) -> bool:
    return version(device.capability) >= (7, 0) and not _WITHOUT_TENSOR_CORES.search(device.model)


def only_for_workloads(stack: StackView) -> bool:
    """Whether it cannot run the built-in networks."""
    too_old = stack.framework == "tensorflow" and version(stack.version)[:1] == (1,)
    return (too_old and not stack.scripted) or stack.framework not in FRAMEWORKS


def _framework_objection(framework: str, spec: PlannedRun) -> Problem | None:
    objection = spec.workload.objection(framework, spec.weight_update, spec.gpus)
    return Problem(*objection) if objection else ignored_option(spec, framework)


def _has_precision(stack: StackView, precision: str) -> bool:
    if precision in ("fp32", "fp64", FASTEST) or stack.framework in SERVERS:
        return True
    family = f"{stack.source} caffe" if stack.framework == "caffe" else stack.framework
    first = _FIRST_VERSION.get((family, precision), (None, None))[stack.device_kind == "cpu"]
    old_cuda = () < version(stack.cuda) < _FIRST_CUDA.get(precision, ())
    # A version without numbers, such as "nightly", is taken to be recent.
    return bool(first) and not old_cuda and not () < version(stack.version) < version(first or "")
