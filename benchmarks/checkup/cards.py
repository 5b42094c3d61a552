"""The checks that disturb no card: the driver, NVML's readings, and starting CUDA."""

from collections.abc import Iterator

from benchmarks.checkup.findings import FAULT, NOTE, OK, Finding
from benchmarks.checkup.health import at_rest
from benchmarks.hardware import cuda, nvml
from benchmarks.hardware.readings import READING_FIELDS, DeviceFacts, DeviceLost

_RESET = "Reset the card, or reboot."


def label(device: DeviceFacts) -> str:
    return f"GPU {device.index}" if device.kind == "gpu" else "CPU"


class Survey:
    """`examine` fills it in."""

    def __init__(self) -> None:
        self.cards: list[DeviceFacts] = []
        self.sound: list[DeviceFacts] = []  # those on which a trial can be tried

    def examine(self) -> Iterator[Finding]:
        try:
            with nvml.session():
                self.cards, problems = nvml.discover()
                if self.cards:
                    yield Finding(OK, "Driver", self.cards[0].driver)
                else:
                    yield Finding(NOTE, "Driver", "It finds no GPU that answers.")
                yield from (Finding(FAULT, "NVML", f"{one} {_RESET}") for one in problems)
                for card in self.cards:
                    yield from self._examine_card(card)
        except nvml.NoDriver as error:
            yield Finding(NOTE, "Driver", f"{error} This host can run benchmarks only on its CPU.")
        except nvml.NvmlUnavailable as error:
            remedy = "After a driver upgrade, reboot; nvidia-smi must work."
            yield Finding(FAULT, "Driver", f"{error} {remedy}")

    def _examine_card(self, card: DeviceFacts) -> Iterator[Finding]:
        yield (readings := _readings(card))
        if readings.level is FAULT:
            return
        if card.health:
            yield at_rest(card.health, label(card))
        try:
            version = cuda.start(card.id)
        except cuda.CudaUnavailable as error:
            yield Finding(FAULT, "CUDA", str(error), label(card))
        else:
            self.sound.append(card)
            yield Finding(OK, "CUDA", f"It starts, for stacks up to CUDA {version}.", label(card))


def _readings(card: DeviceFacts) -> Finding:
    try:
        reading = nvml.GpuSensor(card.id).read()
    except DeviceLost as error:
        return Finding(FAULT, "NVML", f"{card.model}: {error}. {_RESET}", label(card))
    if card.problem:
        return Finding(FAULT, "NVML", f"{card.model}: {card.problem}", label(card))
    if lacking := [name for name in READING_FIELDS if getattr(reading, name) is None]:
        text = f"{card.model} does not report: {', '.join(lacking)}."
        return Finding(NOTE, "NVML", text, label(card))
    return Finding(OK, "NVML", f"{card.model} gives every reading.", label(card))
