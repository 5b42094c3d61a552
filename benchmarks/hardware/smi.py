"""What nvidia-smi reads, as a second opinion on Benchyard's own readings."""

import subprocess

from benchmarks.hardware.readings import Reading

_FIELDS = ("uuid", "temperature.gpu", "clocks.sm", "power.draw", "utilization.gpu", "memory.used")
_ANSWER_SECONDS = 30


class SmiUnavailable(Exception):
    pass


def read() -> dict[str, Reading]:
    """By UUID. It fails if one card is lost, and still prints the others."""
    command = ["nvidia-smi", f"--query-gpu={','.join(_FIELDS)}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_ANSWER_SECONDS, check=False
        )
    except OSError as error:
        raise SmiUnavailable(f"nvidia-smi cannot be run: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise SmiUnavailable(f"nvidia-smi did not answer in {_ANSWER_SECONDS} s.") from None
    rows = [line.split(", ") for line in done.stdout.splitlines() if line.startswith("GPU-")]
    if readings := {row[0]: _reading(row[1:]) for row in rows if len(row) == len(_FIELDS)}:
        return readings
    raise SmiUnavailable(f"nvidia-smi said: {' '.join((done.stdout + done.stderr).split())[:200]}")


def _reading(cells: list[str]) -> Reading:
    temperature_c, clock_mhz, power_w, utilization_pct, memory_mib = map(_number, cells)
    return Reading(
        temperature_c=temperature_c,
        clock_mhz=clock_mhz,
        power_w=power_w,
        utilization_pct=utilization_pct,
        memory_bytes=None if memory_mib is None else round(memory_mib * 2**20),
    )


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:  # such as [N/A] or [Insufficient Permissions]
        return None
