"""Whether a trial on a card left the marks that it should, by our account and nvidia-smi's."""

import statistics
from collections.abc import Iterator, Mapping

from benchmarks.analysis.measurements import Recognition
from benchmarks.analysis.verdicts import ENERGY_AGREES_WITHIN
from benchmarks.checkup.findings import FAULT, NOTE, OK, REPORT_IT, Finding
from benchmarks.checkup.trials import Evidence, Series
from benchmarks.hardware import host
from benchmarks.hardware.readings import Reading

_LAG_SECONDS = 1.0  # power and utilisation are averages over up to this long
_AT_WORK_PCT = 25
_ALREADY_WARM_C = 50
_LEAST_POWER_RISE = 0.1
# Each reading's name and unit, how it is scaled, and the share and the amount by which two
# programs that ask at different moments may differ.
_COMPARED = {
    "temperature_c": ("temperature", "°C", 1, 0.0, 5),
    "power_w": ("power", "W", 1, 0.15, 5),
    "clock_mhz": ("clock", "MHz", 1, 0.15, 0),
    "utilization_pct": ("utilisation", "%", 1, 0.0, 25),
    "memory_bytes": ("memory", "MiB", 2**20, 0.1, 64),
}


class Marks:
    """For a trial that has a measurement. `rest` is the card's reading before its first trial."""

    def __init__(self, uuid: str, evidence: Evidence, rest: Reading) -> None:
        assert evidence.outcome.measurement is not None
        self._uuid, self._evidence, self._rest = uuid, evidence, rest
        self._measured = evidence.outcome.measurement
        self._start_s, self._end_s = self._measured.phases["training"].windows[-1]
        self._witnessed = evidence.witnessed.get(uuid, [])
        self._has_witness = any(self._is_timed(time) for time, _ in self._witnessed)
        self._series = self._witnessed if self._has_witness else evidence.own

    def findings(self, labels: Mapping[str, str]) -> Iterator[Finding]:
        """`labels` names the host's cards by UUID."""
        yield self._right_card(labels)
        yield self._heat()
        yield self._power()
        yield self._agreement()
        yield self._energy()
        yield self._process()

    def _right_card(self, labels: Mapping[str, str]) -> Finding:
        if (busy_pct := self._loaded(self._series, "utilization_pct")) is None:
            return Finding(NOTE, "Right card", "It does not report how busy it is.")
        if busy_pct >= _AT_WORK_PCT:
            return Finding(OK, "Right card", f"It was {busy_pct:.0f}% busy.")
        woken = [
            labels.get(uuid, uuid)
            for uuid, series in self._evidence.witnessed.items()
            if (series[0][1].utilization_pct or 0) < _AT_WORK_PCT
            and (self._loaded(series, "utilization_pct") or 0) >= _AT_WORK_PCT
        ]
        instead = f", and {', '.join(woken)} became busy instead" if woken else ""
        remedy = "Check that nothing overrides CUDA_VISIBLE_DEVICES or NVIDIA_VISIBLE_DEVICES."
        return Finding(FAULT, "Right card", f"It was only {busy_pct:.0f}% busy{instead}. {remedy}")

    def _heat(self) -> Finding:
        before_c = self._lowest_before("temperature_c")
        loaded_c = max(self._timed(self._series, "temperature_c"), default=None)
        if before_c is None or loaded_c is None:
            return Finding(NOTE, "Heat", "It does not report its temperature.")
        text = f"{before_c:.0f} °C before, and {loaded_c:.0f} °C under load."
        if loaded_c > before_c:
            return Finding(OK, "Heat", text)
        if before_c >= _ALREADY_WARM_C:
            return Finding(NOTE, "Heat", f"{text} Let it cool, and check again.")
        remedy = "If the right card worked, its sensor is stuck: reset the card, or reboot."
        return Finding(FAULT, "Heat", f"{text} {remedy}")

    def _power(self) -> Finding:
        before_w, loaded_w = self._lowest_before("power_w"), self._loaded(self._series, "power_w")
        if before_w is None or loaded_w is None:
            return Finding(NOTE, "Power", "It does not report its power.")
        text = f"{before_w:.0f} W before, and {loaded_w:.0f} W under load."
        if loaded_w > before_w * (1 + _LEAST_POWER_RISE):
            return Finding(OK, "Power", text)
        remedy = "Trust none of its energy figures; check its power limit, then reset the card."
        return Finding(FAULT, "Power", f"{text} {remedy}")

    def _agreement(self) -> Finding:
        if not self._has_witness:
            return Finding(NOTE, "Readings", "nvidia-smi gave none to compare them with.")
        agreeing: list[str] = []
        differing: list[str] = []
        for field, (name, unit, scale, share, amount) in _COMPARED.items():
            ours, theirs = (self._loaded(one, field) for one in (self._evidence.own, self._series))
            if theirs is None:
                continue
            if ours is None:
                differing.append(f"{name} none and {theirs / scale:,.0f} {unit}")
                continue
            close = abs(ours - theirs) <= share * theirs + amount * scale
            pair = f"{name} {ours / scale:,.0f} and {theirs / scale:,.0f} {unit}"
            (agreeing if close else differing).append(pair)
        if differing:
            text = f"Benchyard's and nvidia-smi's differ: {'; '.join(differing)}."
            return Finding(FAULT, "Readings", f"{text} {REPORT_IT}")
        if not agreeing:
            return Finding(NOTE, "Readings", "nvidia-smi gave none to compare them with.")
        return Finding(OK, "Readings", f"Benchyard's and nvidia-smi's: {'; '.join(agreeing)}.")

    def _energy(self) -> Finding:
        counted_j, integrated_j = self._measured.energy_j, self._measured.integrated_energy_j
        if self._measured.energy_method != "energy counter" or not (counted_j and integrated_j):
            only = self._measured.energy_method
            text = f"It has only the {only}, so nothing checks that." if only else "It gives none."
            return Finding(NOTE, "Energy", text)
        text = f"{counted_j:,.0f} J by the counter, and {integrated_j:,.0f} J by the integral."
        if abs(integrated_j / counted_j - 1) <= ENERGY_AGREES_WITHIN:
            return Finding(OK, "Energy", text)
        return Finding(FAULT, "Energy", f"{text} Trust none of its energy figures. {REPORT_IT}")

    def _process(self) -> Finding:
        strangers = ", ".join(str(one.pid) for one in self._measured.foreign)
        recognition = self._measured.recognition
        if recognition == Recognition.BY_PID:
            return Finding(OK, "Process", "NVML listed the workload, and it was known as ours.")
        in_container = "In a container, share the host's process numbers (`--pid=host`)."
        if recognition == Recognition.PRESUMED and not strangers:
            text = "NVML's numbers are not ours, so its one process was taken for the workload."
            return Finding(NOTE, "Process", f"{text} {in_container}")
        if strangers:
            text = f"PID {strangers} was taken for a stranger, so every result would be suspect."
            return Finding(FAULT, "Process", f"{text} {in_container} Otherwise: {REPORT_IT}")
        text = "NVML listed no process, so another's work on the card would go unseen."
        if host.sees_host_pids():
            return Finding(FAULT, "Process", f"{text} {REPORT_IT}")
        return Finding(NOTE, "Process", f"{text} {in_container}")

    def _is_timed(self, time: float) -> bool:
        return bool(self._start_s + _LAG_SECONDS <= time <= self._end_s)

    def _timed(self, series: Series, field: str) -> list[float]:
        values = (getattr(reading, field) for time, reading in series if self._is_timed(time))
        return [value for value in values if value is not None]

    def _loaded(self, series: Series, field: str) -> float | None:
        values = self._timed(series, field)
        return statistics.median(values) if values else None

    def _lowest_before(self, field: str) -> float | None:
        earlier = (reading for time, reading in self._series if time < self._start_s)
        values = (getattr(reading, field) for reading in (self._rest, *earlier))
        return min((value for value in values if value is not None), default=None)
