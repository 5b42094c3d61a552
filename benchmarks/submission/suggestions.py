"""What this fleet can run, and a first benchmark that suits it."""

from benchmarks.scheduling.abilities import only_for_workloads
from benchmarks.scheduling.fleet import DeviceView, Fleet, StackView, any_fits
from benchmarks.spec.named_cards import cards_named
from benchmarks.workloads.registry import BUILT_IN


def meant_devices(fleet: Fleet, gpu_model: str = "") -> list[DeviceView]:
    return [device for device in fleet.enabled_devices if _is_meant(device, gpu_model, fleet)]


def runnable_stacks(fleet: Fleet, gpu_model: str = "") -> list[StackView]:
    """Those that fit a device of the given `gpu_model`, or any device. With no host yet, all."""
    devices = meant_devices(fleet, gpu_model)
    return [
        stack for stack in fleet.stacks.values() if not fleet.devices or any_fits([stack], devices)
    ]


def runnable_models(fleet: Fleet) -> dict[str, list[DeviceView]]:
    """The devices that some stack fits, by the `gpu_model` that asks for them. GPUs come first."""
    models: dict[str, list[DeviceView]] = {}
    for device in sorted(fleet.enabled_devices, key=lambda d: (d.kind == "cpu", d.model)):
        if any_fits(fleet.stacks.values(), [device]):
            models.setdefault(device.gpu_model, []).append(device)
    return models


def suggestion(fleet: Fleet) -> dict[str, object]:
    for_networks = {pk: one for pk, one in fleet.stacks.items() if not only_for_workloads(one)}
    fleet = Fleet(fleet.devices, for_networks)
    models = runnable_models(fleet)
    online = [model for model, devices in models.items() if any(d.usable for d in devices)]
    model = next(iter(online or models), "cpu")
    # Caffe installs fastest, but has no official build for current cards.
    liked, topology = ("caffe", "lenet") if model == "cpu" else ("pytorch", "resnet_50")
    frameworks = [
        stack.framework for stack in runnable_stacks(fleet, model) or fleet.stacks.values()
    ]
    return {
        "framework": liked if liked in frameworks else next(iter(frameworks), liked),
        "topology": topology,
        "batch_size": BUILT_IN[topology].usual_batch,
        "iterations": "auto",
        "gpu_model": model,
    }


def _is_meant(device: DeviceView, gpu_model: str, fleet: Fleet) -> bool:
    if gpu_model in ("", "all", "each"):
        return not gpu_model or device.kind == "gpu"
    if gpu_model == "any":
        return device.kind == fleet.default_kind
    return gpu_model in (device.id, device.gpu_model) or device.id in cards_named(gpu_model)
