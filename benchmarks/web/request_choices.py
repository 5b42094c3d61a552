"""What the request form's menus offer."""

import json
from collections.abc import Mapping
from functools import cache

from benchmarks.models import Queue
from benchmarks.models.fleet_views import current_fleet
from benchmarks.models.workloads import registered_workloads
from benchmarks.scheduling.fleet import DeviceView, Fleet, StackView, any_fits, version
from benchmarks.scheduling.pools import OWN, pools_of
from benchmarks.spec.fields import Field, Section
from benchmarks.spec.job_options import OPTIONS
from benchmarks.spec.schema import DEFAULTS, EACH_PRECISION, FIELDS
from benchmarks.spec.terms import DEFAULT_QUEUE
from benchmarks.submission.suggestions import meant_devices, runnable_models, runnable_workloads
from benchmarks.wording import duration
from benchmarks.workloads.frameworks import FRAMEWORK_HEADINGS, NAMED_FRAMEWORKS, STACK_FRAMEWORKS
from benchmarks.workloads.job import FASTEST
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.registry import ANY_UPLOAD, BUILT_IN, on_offer

# Pairs of a value and its label, or of a group's label and more such pairs.
Choices = list[tuple[str, "str | Choices"]]

STACK_FIELDS = [name for name, field in FIELDS.items() if field.section is Section.STACK]


class Offer:
    """What the lab offers now, whatever has been entered. The forms of one page share it."""

    def __init__(self) -> None:
        self.fleet = current_fleet()
        self.workloads = on_offer(registered_workloads())
        able = runnable_workloads(self.fleet, self.workloads)
        self.menus = _declared_menus() | _lab_menus(self.fleet, self.workloads, able)
        self.topology_hints = json.dumps(_topology_hints(self.workloads, able))


def values_of(choices: Choices) -> set[str]:
    return {
        value
        for key, label in choices
        for value in (values_of(label) if isinstance(label, list) else [key])
    }


@cache
def _declared_menus() -> dict[str, Choices]:
    """Those that do not depend on the lab."""
    return {
        name: _declared_choices(field, DEFAULTS[name])
        for name, field in FIELDS.items()
        if field.kind.is_menu and (field.sweeps or not field.is_flag)
    }


def _declared_choices(field: Field, default: object) -> Choices:
    """The default comes first."""
    usual = [word for word in field.kind.words if field.kind.read(word) == default]
    words = dict.fromkeys([*(usual or [""]), *field.kind.words])
    return [(word, field.shown(field.kind.read(word)) if word else "Default") for word in words]


def _lab_menus(
    fleet: Fleet, workloads: Mapping[str, Workload], able: Mapping[str, list[StackView]]
) -> dict[str, Choices]:
    """`able` has the stacks of each of the workloads that the fleet can run."""
    useful = {stack.id: stack for stacks in able.values() for stack in stacks}
    present = {stack.framework for stack in useful.values()}
    frameworks = [(name, title) for name, title in FRAMEWORK_HEADINGS.items() if name in present]
    both = [("all", "Caffe and TensorFlow")] if present >= {"caffe", "tensorflow"} else []
    devices = fleet.enabled_devices
    engines = {engine for device in devices for engine in device.engines}
    hosts = sorted({device.host for device in devices})
    return {
        "framework": [*frameworks, *both],
        "gpu_model": model_choices(Fleet(fleet.devices, useful)),
        "topology": _workload_choices([one for name, one in workloads.items() if name in able]),
        "precision": [
            ("fp32", "fp32"),
            ("tf32", "tf32"),
            ("fp16", "fp16 (mixed)"),
            ("bf16", "bf16 (mixed)"),
            ("fp8", "fp8"),
            ("fp64", "fp64"),
            (FASTEST, "As suits the device"),
            (EACH_PRECISION, "Each that it has"),
        ],
        "gpu_boost": [("on", "On: the card as it is"), ("off", "Off: its base clock")],
        "queue": _queue_choices(),
        "pool": [
            ("", "As the queue says"),
            (OWN, "The portal’s own workers"),
            *((name, f"Slurm: {name}") for name in pools_of(fleet)),
        ],
        "engine": [
            ("", "Docker where it answers" if "docker" in engines else "Automatic"),
            *((engine, engine.capitalize()) for engine in sorted(engines)),
        ],
        "host": [
            ("", "The first to come free"),
            *([("any", "Spread over all hosts")] if len(hosts) > 1 else []),
            *((host, host) for host in hosts),
        ],
    }


def _workload_choices(workloads: list[Workload]) -> Choices:
    built_in = [one for one in workloads if one is BUILT_IN.get(one.name)]
    choices: Choices = [(one.name, one.title) for one in built_in]
    if BUILT_IN["googlenet"] in built_in:
        choices.append(("all", "AlexNets, GoogLeNet, VGG-19"))
    own: Choices = [
        (one.name, "Upload a Caffe model…" if one is ANY_UPLOAD else one.title)
        for one in workloads
        if one not in built_in
    ]
    return [*choices, ("Your own", own)] if own else choices


def stack_choices(fleet: Fleet, named: list[str], gpu_models: list[str]) -> dict[str, Choices]:
    """For several frameworks, only what all of them have. A misfit can be chosen, to learn why."""
    devices = [one for model in gpu_models or ["any"] for one in meant_devices(fleet, model)]
    kinds = {device.kind for device in devices}
    stacks = [s for s in fleet.stacks.values() if not kinds or any(map(s.is_for, kinds))]
    fitting = [stack for stack in stacks if not devices or any_fits([stack], devices)]
    frameworks = [name for name in named if name in STACK_FRAMEWORKS]
    if "all" in named or not frameworks:
        frameworks += ["caffe", "tensorflow"]
    choices = {}
    for field in STACK_FIELDS:
        attribute = "name" if field == "stack" else field
        known, usable = (
            set.intersection(
                *({getattr(s, attribute) for s in some if s.framework == f} for f in frameworks)
            )
            for some in (stacks, fitting)
        )
        choices[field] = [("", "Not used" if known == {""} else "Any"), *_newest_first(usable)]
        if misfits := _newest_first(known - usable):
            choices[field].append(("Not for this device", misfits))
    return choices


def _ignored_by(workload: Workload) -> list[str]:
    """The request fields that it would refuse, which the form therefore hides."""
    takes = {
        **{name: workload.takes(name) for name in ("iterations", "warmup", "gpus")},
        **{
            name: any(workload.takes_option(name, one) for one in NAMED_FRAMEWORKS)
            for name in OPTIONS
        },
        "batch_size": workload.has_batch,
        "soak": workload.takes("soak_s"),
        "weight_update": workload.weight_update != "never",
        "profiling": workload.profiles,
    }
    return [name for name, taken in takes.items() if not taken]


def _topology_hints(
    workloads: Mapping[str, Workload], able: Mapping[str, list[StackView]]
) -> Mapping[str, object]:
    """What the other fields should become when a topology is chosen."""
    hints = {}
    for name, workload in workloads.items():
        present = [stack.framework for stack in able.get(name, [])]
        hints[name] = {
            "batch": "default" if workload is ANY_UPLOAD else str(workload.usual_batch),
            "frameworks": [one for one in workload.frameworks if one in present] or present,
            "precisions": [*workload.precisions, EACH_PRECISION],
            "ignores": _ignored_by(workload),
        }
    return hints


def _queue_choices() -> Choices:
    queues = sorted(Queue.objects.filter(accepting=True), key=lambda one: one.name != DEFAULT_QUEUE)
    return [
        (
            queue.name,
            f"{queue.name} (up to {duration(most.total_seconds())})" if most else queue.name,
        )
        for queue, most in ((queue, queue.max_wall_time) for queue in queues)
    ]


def _newest_first(values: set[str]) -> Choices:
    ordered = sorted(sorted(values - {""}), key=version, reverse=True)
    return [(value, value) for value in ordered]


def model_choices(fleet: Fleet) -> Choices:
    models = runnable_models(fleet)
    choices: Choices = [(model, _model_title(model, devices)) for model, devices in models.items()]
    if len(models.keys() - {"cpu"}) > 1:
        choices += [("any", "The first GPU model to come free"), ("all", "Each GPU model")]
    if any(
        sum(not d.pool for d in devices) > 1 for model, devices in models.items() if model != "cpu"
    ):
        choices.append(("each", "Each card"))
    return choices or [("cpu", "CPU")]


def _model_title(model: str, devices: list[DeviceView]) -> str:
    title = f"No GPU: {devices[0].model}" if model == "cpu" else model
    if model == "cpu" and len({device.model for device in devices}) > 1:
        title = "No GPU: any host’s CPU"
    count = f" × {len(devices)}" if len(devices) > 1 else ""
    return f"{title}{count}{'' if any(device.usable for device in devices) else ' (offline)'}"
