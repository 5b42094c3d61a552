"""Sampling a trial's devices into the spool, for as long as a trial runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchmarks.hardware import nvml
from benchmarks.hardware.cpu import CpuSensor
from benchmarks.hardware.readings import Reading, Sensor
from benchmarks.runner.plan import Plan
from benchmarks.runner.spool import Spool, samples_of


@contextmanager
def open_sensors(plan: Plan) -> Iterator[list[Sensor]]:
    if plan.job.device_kind == "cpu":
        yield [CpuSensor()]
    else:
        with nvml.session():
            yield [nvml.GpuSensor(uuid) for uuid in plan.device_ids]


class Sampler:
    """Samples at entry, at exit and at each interval between. Energy counts from the first."""

    def __init__(
        self,
        sensors: list[Sensor],
        spool: Spool,
        clock: Callable[[], float],
        interval_s: float,
        on_readings: Callable[[list[Reading]], None],
    ) -> None:
        self.sensors, self._spool, self._clock = sensors, spool, clock
        self._interval_s, self._on_readings = interval_s, on_readings
        self._first_energy_j: dict[int, float] = {}
        self._error: Exception | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sampler", daemon=True)

    def __enter__(self) -> "Sampler":
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def check(self) -> None:
        """Raises what stopped the sampling, if anything did."""
        if self._error:
            raise self._error

    def _run(self) -> None:
        try:
            while not self._done.wait(self._interval_s - self._clock() % self._interval_s):
                self._sample()
            self._sample()
        except Exception as error:
            self._error = error

    def _sample(self) -> None:
        readings = []
        for position, sensor in enumerate(self.sensors):
            readings.append(sensor.read())
            sample = {**vars(readings[-1]), "time": round(self._clock(), 4)}
            if sample["energy_j"] is not None:
                sample["energy_j"] -= self._first_energy_j.setdefault(position, sample["energy_j"])
            self._spool.append_json(samples_of(position), sample)
        self._on_readings(readings)
