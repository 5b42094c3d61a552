"""When something that repeats every night or every week is next due."""

import calendar
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from cronsim import CronSim

WEEKDAYS = {day.lower(): day for day in calendar.day_name}


def next_due(after: datetime, at: time, time_zone: str, weekday: str = "") -> datetime:
    """A time that a clock change skips comes an hour later; one that it repeats comes once."""
    zone = ZoneInfo(time_zone)
    # On the bare wall clock, because cron itself would take a skipped turn as the clock jumps.
    wall_clock = after.astimezone(zone).replace(tzinfo=None)
    turns = CronSim(f"{at.minute} {at.hour} * * {weekday[:3] or '*'}", wall_clock)
    moments = (turn.replace(tzinfo=zone, fold=0).astimezone(UTC) for turn in turns)
    return next(moment for moment in moments if moment > after)
