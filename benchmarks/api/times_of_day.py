"""When in the week something repeats, as a call gives it."""

import re
from datetime import time
from typing import Literal

from benchmarks.spec.problems import refusal

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def time_of_day(at: str) -> time:
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", at):
        raise refusal("at", "Write HH:MM. It is in your account's time zone.")
    return time.fromisoformat(at.zfill(5))
