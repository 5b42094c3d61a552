"""What is wrong with a request, field by field."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.wording import first_few

_QUOTED_LENGTH = 60
_PLACES_NAMED = 6
_CHOICES_NAMED = 40
_MOST_GUESSES = 4
_MOST_PROBLEMS, _MOST_KINDS_OF_PROBLEM = 50_000, 200


@dataclass(frozen=True)
class Problem:
    field: str
    message: str
    place: str = ""  # such as "Row 4" or "Line 7"

    @property
    def text(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class InvalidRequest(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = merged(problems)
        super().__init__(" ".join(f"{p.field}: {p.text}" for p in self.problems))


def refusal(field: str, message: str, place: str = "") -> InvalidRequest:
    return InvalidRequest([Problem(field, message, place)])


@contextmanager
def refused_as(field: str) -> Iterator[None]:
    """Turns a ValueError, whose text is a sentence, into a refusal of this field."""
    try:
        yield
    except ValueError as error:
        raise refusal(field, str(error)) from None


class Problems:
    """Collects problems, and raises InvalidRequest once there are too many to read."""

    def __init__(self) -> None:
        self._all: list[Problem] = []
        self._kinds: set[tuple[str, str]] = set()

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def __iadd__(self, problems: Iterable[Problem]) -> "Problems":
        for problem in problems:
            self.append(problem)
        return self

    def append(self, problem: Problem) -> None:
        self._all.append(problem)
        self._kinds.add((problem.field, problem.message))
        if len(self._all) > _MOST_PROBLEMS or len(self._kinds) > _MOST_KINDS_OF_PROBLEM:
            stop = Problem("request", "It has so many problems that only the first are listed.")
            raise InvalidRequest([stop, *self._all])


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """Sorts problems into the file's order, and joins equal ones into one with all its places."""
    places: dict[tuple[str, str], dict[str, None]] = {}
    for problem in sorted(problems, key=lambda problem: _number(problem.place)):
        places.setdefault((problem.field, problem.message), {})[problem.place] = None
    return [Problem(*key, _listed(list(filter(None, found)))) for key, found in places.items()]


def _number(place: str) -> int:
    return int(found[0]) if (found := re.search(r"\d+", place)) else 0


def _listed(places: list[str]) -> str:
    if len(places) < 2:
        return "".join(places)
    numbers = [place.partition(" ")[2] for place in places[:_PLACES_NAMED]]
    last = f"{len(places) - len(numbers):,} more" if len(places) > len(numbers) else numbers.pop()
    return f"{places[0].partition(' ')[0]}s {', '.join(numbers)} and {last}"


def quoted(value: object) -> str:
    text = "".join(c if c.isprintable() else "?" for c in str(value)[: _QUOTED_LENGTH + 1])
    return f'"{text[:_QUOTED_LENGTH]}…"' if len(text) > _QUOTED_LENGTH else f'"{text}"'


def nearest(value: object, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    names = {name.lower(): name for name in known}
    found = difflib.get_close_matches(str(value)[:_QUOTED_LENGTH].lower(), names, 1, cutoff)
    return names[found[0]] if found else None


def unknown(what: str, value: object, known: Iterable[str]) -> str:
    names = list(known)
    if guesses := _guesses(value, names):
        return f"Unknown {what} {quoted(value)}. Did you mean {either(map(quoted, guesses))}?"
    guess = f' The nearest is "{far}".' if (far := nearest(value, names, 0.55)) else ""
    choices = first_few(names, _CHOICES_NAMED, rest=", …")
    return f"Unknown {what} {quoted(value)}.{guess} Choose from: {choices or 'none yet'}."


def _guesses(value: object, names: list[str]) -> list[str]:
    """The names that may have been meant: those that start with this word, else the nearest."""
    word = str(value)[:_QUOTED_LENGTH].strip().lower()
    begun = [name for name in names if name.lower().startswith(f"{word}_")]
    if 0 < len(begun) <= _MOST_GUESSES:
        return begun
    return [close] if (close := nearest(value, names)) else []


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last
