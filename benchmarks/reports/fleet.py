"""Devices and queues as the API gives them."""

from benchmarks.answers import fleet as answers
from benchmarks.hardware.readings import READING_FIELDS
from benchmarks.models import Queue
from benchmarks.models.fleet_status import DeviceStatus


def device_answer(status: DeviceStatus) -> answers.Device:
    device = status.device
    return answers.Device.read(
        device,
        host=device.host.name,
        pool=device.host.name if device.is_slot else None,
        state=status.state,
        problem=status.note,
        faults=device.health.faults if device.health else [],
        ranges=device.ranges if device.takes_settings else None,
        **{name: status.reading.get(name) for name in READING_FIELDS if name != "energy_j"},
    )


def queue_answer(queue: Queue) -> answers.Queue:
    view = queue.view()
    pool, devices = queue.pool and queue.pool.name, sorted(view.devices) or None
    return answers.Queue.read(view, pool=pool, devices=devices, accepting=queue.accepting)
