"""The energy of the CPU packages, from Linux's RAPL counters."""

from pathlib import Path

POWERCAP = Path("/sys/class/powercap")


class Rapl:
    """Most kernels let only root read the counters, and virtual machines have none."""

    def __init__(self, root: Path = POWERCAP) -> None:
        self._total_uj = 0
        try:
            zones = [z for z in root.glob("intel-rapl:*") if _text(z, "name").startswith("package")]
            self._range_uj = {zone: int(_text(zone, "max_energy_range_uj")) for zone in zones}
            self._last_uj = self._counters()
        except (OSError, ValueError):
            self._range_uj = {}

    def energy_j(self) -> float | None:
        """Joules since this object was made. Read it more often than a counter wraps."""
        try:
            now_uj = self._counters()
        except (OSError, ValueError):
            return None
        if not now_uj:
            return None
        for zone, value in now_uj.items():
            self._total_uj += (value - self._last_uj[zone]) % self._range_uj[zone]
        self._last_uj = now_uj
        return self._total_uj / 1e6

    def _counters(self) -> dict[Path, int]:
        return {zone: int(_text(zone, "energy_uj")) for zone in self._range_uj}


def _text(zone: Path, name: str) -> str:
    return (zone / name).read_text().strip()
