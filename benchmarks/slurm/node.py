"""The cards that Slurm gave a job, as rows under the node that has them."""

import platform

import psutil

from benchmarks.hardware import cpu, nvml
from benchmarks.hardware.readings import DeviceFacts
from benchmarks.models import Device, Host, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.spec.values import squeezed


class Unfit(Exception):
    """The job did not get what the run needs."""


def register_devices(slot: Device, node: str, visible: str, gpus: int) -> list[Device]:
    """In the order of `visible`, which is the job's CUDA_VISIBLE_DEVICES."""
    if slot.kind == "gpu":
        found = _cards(visible, gpus)
    else:
        found = [cpu.facts(f"cpu-{slot.host.name}-{node}"[:100])]
    for facts in found:
        if slot.kind == "gpu" and squeezed(facts.model) != squeezed(slot.model):
            raise Unfit(
                f"Slurm gave it a {facts.model} on {node}, and the pool is for the {slot.model}."
            )
        if facts.problem:
            raise Unfit(facts.problem)
    described: dict[str, object] = {
        "name": node,
        "machine": platform.machine(),
        "pool": slot.host.pool,
        "is_node": True,
    }
    described |= {"memory_bytes": psutil.virtual_memory().total, "seen_at": clock.now()}
    with scheduling_lock():
        host, _ = Host.objects.update_or_create(installation=f"node {node}", defaults=described)
        return [_row(facts, host) for facts in found]


def _row(facts: DeviceFacts, node: Host) -> Device:
    device = Device.objects.filter(pk=facts.id, host__is_node=False).select_related("host").first()
    if device and device.enabled and device.host.enabled:
        raise Unfit(f"Slurm gave it {device}, which also belongs to a worker. Disable it there.")
    if device is None:
        columns = {**Device.columns_of(facts), "host": node}
        device, _ = Device.objects.update_or_create(pk=facts.id, defaults=columns)
    device.released_at = clock.now()  # another job may have only just ended on it
    return device


def _cards(visible: str, gpus: int) -> list[DeviceFacts]:
    """Slurm names each by UUID, or by its number among the cards that the job can see.

    A job that has its node to itself is given all of the node's cards, and uses the first.
    """
    with nvml.session():
        cards, problems = nvml.discover()
    known = {name: card for card in cards for name in (card.id, str(card.index))}
    given = list(dict.fromkeys(filter(None, map(str.strip, visible.split(",")))))[:gpus]
    if len(given) == gpus and all(name in known for name in given):
        return [known[name] for name in given]
    said = f"Slurm gave it the GPU {','.join(given)!r}" if given else "Slurm gave it no GPU"
    wanted = f" of the {gpus} that it needs" if gpus > 1 else ""
    raise Unfit(f"{said}{wanted}, and NVML sees {len(cards)}. {' '.join(problems)}".strip())
