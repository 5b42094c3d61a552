"""Days and times as people write them. Each function raises ValueError with a sentence."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from benchmarks.spec.problems import quoted

# Whatever follows a day with points is its month. With other marks, either may come first.
_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y", "%Y-%b-%d"),
)
_ISO_DAY_AND_HOUR = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d(?![\d:.]* ?[AP]M)")
_DAY_AND_TIME = re.compile(
    r"(?P<day>.{6,30}?),?(?: AT | |T)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|[+-]\d\d:?\d\d)?"
)


def day_in(written: str) -> date:
    """Reads a day. Refuses a text that could mean two days, such as 03/04/2030."""
    marks = r"[\s/,.-]+" if re.search("[A-Za-z]", written) else r"[/-]"
    regular = re.sub(marks, "-", written.replace(". ", "."))
    days = set()
    for pattern in _DAY_FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(regular, pattern).date())  # noqa: DTZ007 - only the day
    with suppress(ValueError):
        days.add(date.fromisoformat(written))
    if len(days) > 1:
        choices = " or ".join(day.isoformat() for day in sorted(days))
        raise ValueError(f"{quoted(written)} could be several days. Write {choices}.")
    if not days:
        raise ValueError(f"Write the day as YYYY-MM-DD, not {quoted(written)}.")
    return days.pop()


def as_iso(written: str) -> str:
    """A day with its time, in ISO 8601. A day alone could mean either of its ends."""
    upper = written.upper()
    if _ISO_DAY_AND_HOUR.match(upper):
        return upper.replace(" UTC", "Z")
    if not (found := _DAY_AND_TIME.fullmatch(upper)):
        raise unreadable(written)
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise unreadable(written)
        hour = hour % 12 + (12 if found["half"] == "PM" else 0)
    try:
        at = time(hour, int(found["minute"]), int(found["second"] or 0))
    except ValueError:
        raise unreadable(written) from None
    clock = at.isoformat("seconds" if at.second else "minutes")
    return f"{day_in(found['day'])} {clock}{(found['zone'] or '').replace('UTC', 'Z')}"


def unreadable(written: object) -> ValueError:
    return ValueError(
        f"Write the date and the time, as YYYY-MM-DD HH:MM or ISO 8601, not {quoted(written)}."
    )
