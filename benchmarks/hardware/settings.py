"""A card's power limit and clocks: what a run asks for, and what a card offers."""

from dataclasses import dataclass
from typing import NamedTuple

_SWEEP_STEPS = 8


class Setting(NamedTuple):
    """Under the names of the request's fields. None leaves the card's own."""

    power_limit: int | None = None
    gpu_clock: int | None = None
    memory_clock: int | None = None
    gpu_boost: bool = True

    def __bool__(self) -> bool:
        return self != Setting()

    def __str__(self) -> str:
        parts = [
            f"{self.power_limit} W" if self.power_limit else "",
            f"{self.gpu_clock} MHz" if self.gpu_clock else "",
            "" if self.gpu_clock or self.gpu_boost else "boost off",
            f"memory {self.memory_clock} MHz" if self.memory_clock else "",
        ]
        return ", ".join(filter(None, parts)) or "the card's own settings"


@dataclass(frozen=True)
class Ranges:
    """Empty where the card does not say, which means that it cannot be set."""

    power_w: tuple[int, ...] = ()  # lowest, default, highest
    base_mhz: int | None = None
    clocks_mhz: tuple[tuple[int, tuple[int, ...]], ...] = ()  # each memory clock's core clocks

    def cores_at(self, memory_mhz: int | None) -> tuple[int, ...]:
        """Ascending. Under load a card runs at its highest memory clock unless it is told."""
        by_memory = dict(self.clocks_mhz)
        return by_memory.get(memory_mhz or max(by_memory, default=0), ())

    def core_for(self, setting: Setting) -> int | None:
        """The step that is nearest to what the setting asks for."""
        wanted = setting.gpu_clock or (None if setting.gpu_boost else self.base_mhz)
        cores = self.cores_at(setting.memory_clock)
        return wanted and min(cores, key=lambda step: abs(step - wanted), default=wanted)

    def objection(self, setting: Setting) -> tuple[str, str] | None:
        """The field that the card cannot take, and the rest of a sentence about the card."""
        power, core, memory, boost = setting
        memories, cores = [one for one, _ in self.clocks_mhz], self.cores_at(memory)
        if power and not self.power_w:
            return "power_limit", "has no power limit that can be set"
        if power and not self.power_w[0] <= power <= self.power_w[-1]:
            return "power_limit", f"takes {self.power_w[0]} to {self.power_w[-1]} W, not {power}"
        if (core or memory or not boost) and not memories:
            field = "gpu_clock" if core else "memory_clock" if memory else "gpu_boost"
            return field, "has no clocks that can be set"
        if memory and memory not in memories:
            return "memory_clock", f"takes {', '.join(map(str, memories))} MHz, not {memory}"
        if core and not cores[0] <= core <= cores[-1]:
            beside = f" at a memory clock of {memory}" if memory else ""
            return "gpu_clock", f"takes {cores[0]} to {cores[-1]} MHz{beside}, not {core}"
        if not (boost or core or self.base_mhz):
            return "gpu_boost", "does not report its base clock; name a gpu_clock"
        return None

    def sweep(self, field: str, memory_mhz: int | None = None) -> list[int]:
        """Values that span a field's range, the highest first. Limits keep below the factory's."""
        if field == "memory_clock":
            memories = [memory for memory, _ in reversed(self.clocks_mhz)]
            return memories if len(memories) > 1 else []
        if field == "gpu_clock":
            steps = self.cores_at(memory_mhz)
        elif self.power_w:
            lowest, usual, _ = self.power_w
            steps = tuple(sorted({lowest, usual, *range(-(-lowest // 5) * 5, usual, 5)}))
        else:
            return []
        at = (round(n * (len(steps) - 1) / (_SWEEP_STEPS - 1)) for n in range(_SWEEP_STEPS))
        values = {steps[index] for index in at} if steps else set()
        return sorted(values - ({usual} if field == "power_limit" else set()), reverse=True)
