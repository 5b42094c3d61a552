"""One way to write a number, a length of time and a size, in pages and in mail."""

import math

NOT_AVAILABLE = "not available"


def figure(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, and never an exponent."""
    whole_digits = math.floor(math.log10(abs(value))) + 1 if value else digits
    return f"{value:,.{max(digits - whole_digits, 0)}f}"


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def size(count_bytes: float) -> str:
    gibibytes = count_bytes / 2**30
    return f"{gibibytes:,.1f} GiB" if gibibytes >= 1 else f"{count_bytes / 2**20:,.0f} MiB"
