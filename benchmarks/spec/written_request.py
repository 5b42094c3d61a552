"""A request as it was written: its fields under their proper names, each with its place."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, TypeVar

from benchmarks.spec.fields import ARGUMENT
from benchmarks.spec.names import KNOWN_NAMES, WORKLOAD, field_named, one_topology
from benchmarks.spec.problems import InvalidRequest, Problem, Problems, quoted, unknown
from benchmarks.spec.schema import FIELDS
from benchmarks.spec.values import is_blank

_Read = TypeVar("_Read")

_REPEATS_NAMED = 100
_NONE_BY_DEFAULT = [name for name, one in FIELDS.items() if one.placeholder == "none"]


class Given(dict[str, object]):
    """An object in a file. A plain mapping serves wherever this does, but has no places."""

    __slots__ = ("notes", "overrides", "place", "places", "problems", "remarks")

    def __init__(self, place: str = "") -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, str] = {}
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.remarks: tuple[str, ...] = ()  # the headings of a plan's columns that were left out
        self.overrides: list[Mapping[str, object]] = []  # they beat its fields and variants alike

    def put(self, name: str, value: object, place: str) -> None:
        if name in self and len(self.problems) < _REPEATS_NAMED:
            self.problems.append(_twice(field_named(name) or name, place))
        self[name], self.places[name] = value, place


def with_overrides(data: Mapping[str, object], *overrides: Mapping[str, object]) -> Given:
    changed = copy(data) if isinstance(data, Given) else Given()
    changed.update(data)
    changed.overrides = [*changed.overrides, *overrides]
    return changed


class Entry(NamedTuple):
    value: object
    place: str = ""


@dataclass
class Layer:
    """The base or one variant. A workload's parameters are entries of their own."""

    place: str = ""
    entries: dict[str, Entry] = field(default_factory=dict)

    def over(self, base: "Layer") -> dict[str, Entry]:
        """This variant's entries on top of the base's. A blank value takes back the base's."""
        cleared = ARGUMENT if "args" in self.entries else "\0"
        kept = {name: one for name, one in base.entries.items() if not name.startswith(cleared)}
        return {n: one for n, one in (kept | self.entries).items() if not is_blank(one.value)}

    def as_fields(self) -> dict[str, object]:
        return nested({name: entry.value for name, entry in self.entries.items()})


class Written:
    """A request split into its base and its variants, with what is wrong about its names."""

    def __init__(self, data: Mapping[str, object]) -> None:
        self.problems = Problems()
        self.notes: list[str] = list(getattr(data, "notes", []))
        self.remarks: tuple[str, ...] = getattr(data, "remarks", ())
        self.base = self._layer(data, "")
        self.variants = list(self._variants(self.base.entries.pop("variants", Entry(None))))
        for override in getattr(data, "overrides", []):
            entries = self._layer(override, "", variants=False).entries
            self.base.entries |= entries
            self.variants = list(_without(self.variants, entries.keys() - {"name"}))

    def as_fields(self) -> dict[str, object]:
        variants = [variant.as_fields() for variant in self.variants]
        return self.base.as_fields() | ({"variants": variants} if variants else {})

    def _variants(self, listed: Entry) -> Iterator[Layer]:
        if is_blank(listed.value):
            return
        if not (isinstance(listed.value, list) and listed.value):
            message = "Expected a list with the fields of each variant."
            self.problems.append(Problem("variants", message, listed.place))
            return
        for number, variant in enumerate(listed.value, 1):
            if isinstance(variant, Mapping):
                place = getattr(variant, "place", "") or f"Variant {number}"
                yield self._layer(variant, place, variants=False)
            else:
                message = f"Variant {number} should have fields and values, not {quoted(variant)}."
                self.problems.append(Problem("variants", message, listed.place))

    def _layer(self, data: Mapping[str, object], place: str, *, variants: bool = True) -> Layer:
        layer = Layer(place)
        for written, entry in self._entries(data, place):
            for name, one in self._named(written, entry, variants):
                if name in layer.entries:
                    self.problems.append(_twice(name, one.place))
                layer.entries[name] = one
        if workload := layer.entries.pop(WORKLOAD, None):
            topology = layer.entries.get("topology", Entry(None))
            try:
                workload = Entry(one_topology(topology.value, workload.value), workload.place)
            except InvalidRequest as error:
                self.problems += (replace(one, place=workload.place) for one in error.problems)
            layer.entries["topology"] = workload
        return layer

    def _entries(self, data: Mapping[str, object], place: str) -> list[tuple[str, Entry]]:
        self.problems += getattr(data, "problems", [])
        places = getattr(data, "places", {})
        return [(name, Entry(value, places.get(name) or place)) for name, value in data.items()]

    def _named(self, written: str, entry: Entry, variants: bool) -> list[tuple[str, Entry]]:
        match name := field_named(written):
            case None:
                self.problems.append(unknown_field(written, entry.place))
            case "email":
                self.notes.append(
                    "The email field is ignored: mail goes to the account that submits."
                )
            case "variants" if not variants:
                message = "Only the request itself can have variants."
                self.problems.append(Problem(name, message, entry.place))
            case "args" if isinstance(entry.value, Mapping):
                return [(ARGUMENT + n, one) for n, one in self._entries(entry.value, entry.place)]
            case "args" if not is_blank(entry.value):
                message = f"Expected parameters and their values, not {quoted(entry.value)}."
                self.problems.append(Problem(name, message, entry.place))
            case _ if name in _NONE_BY_DEFAULT and _says_none(entry.value):
                return [(name, Entry(None, entry.place))]
            case _:
                return [(name, entry)]
        return []


def _without(variants: list[Layer], names: set[str]) -> Iterator[Layer]:
    """The variants without these fields. Those that differed only in them are merged."""
    was: dict[str, str] = {}
    for variant in variants:
        before = repr(variant.as_fields())
        variant.entries = {n: entry for n, entry in variant.entries.items() if n not in names}
        if was.setdefault(repr(variant.as_fields()), before) == before:
            yield variant


def _says_none(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "none"


def nested(fields: Mapping[str, object]) -> dict[str, object]:
    """Moves each `args.NAME` into `args`, unless a blank `args` must first clear the base's."""
    args = {n.removeprefix(ARGUMENT): v for n, v in fields.items() if n.startswith(ARGUMENT)}
    if not args or "args" in fields:
        return dict(fields)
    return {**{n: v for n, v in fields.items() if not n.startswith(ARGUMENT)}, "args": args}


def unknown_field(written: str, place: str) -> Problem:
    return Problem(quoted(written).strip('"'), _unknown_field(written[:100]), place)


@lru_cache(maxsize=256)  # every variant may repeat it
def _unknown_field(written: str) -> str:
    return f"{unknown('field', written, KNOWN_NAMES)} A workload's own parameters go in args."


def _twice(name: str, place: str) -> Problem:
    return Problem(quoted(name).strip('"'), f"{quoted(name)} is given twice. Keep one.", place)


def read_each(
    fields: Mapping[str, object], readers: Mapping[str, Callable[[object], _Read]]
) -> dict[str, _Read]:
    """Reads a plain form's fields that are not blank. Raises InvalidRequest with every problem."""
    read, problems = {}, Problems()
    for name, value in fields.items():
        try:
            if name not in readers:
                raise ValueError(unknown("field", name, readers))
            if not is_blank(value):
                read[name] = readers[name](value)
        except ValueError as error:
            problems.append(Problem(name, str(error)))
    if problems:
        raise InvalidRequest(problems)
    return read
