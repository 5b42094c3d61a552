"""From the fields of a request, wherever they came from, to its runs or all of its problems."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import partial
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from benchmarks.spec import lists, values
from benchmarks.spec.arguments import argument_axes
from benchmarks.spec.fields import ARGUMENT
from benchmarks.spec.files.limits import MAX_RUNS, ValueCount
from benchmarks.spec.named_workloads import workloads_named
from benchmarks.spec.planned import (
    LeftOut,
    Origin,
    PlannedRequest,
    PlannedRun,
    check_run_count,
    none_left,
)
from benchmarks.spec.problems import InvalidRequest, Problem, quoted, refusal
from benchmarks.spec.revisions import FindRevision, Revision, no_projects, workloads_in
from benchmarks.spec.schema import FIELDS, RUN_FIELDS
from benchmarks.spec.sweeps import Axes, Sweep
from benchmarks.spec.terms import Terms
from benchmarks.spec.values import is_blank
from benchmarks.spec.written_request import Entry, Layer, Written
from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.registry import on_offer
from benchmarks.workloads.uploads.workload import UPLOADED

# Given a field and one value of it, says why this lab cannot take it.
Objection = Callable[[str, object], str | None]

_T = TypeVar("_T")
_TERMS = [name for name in FIELDS if name not in RUN_FIELDS]
_SHAPING = ("topology", "input_shape", "project", "commit")  # they say which workloads run
_COUNTED_UP_TO = 10  # times the limit; counting further variants would only take time
_MESSAGES_FOR_A_LIST = 20
_CHARACTERS_FOR_A_VALUE = 7  # of a prototxt, which is read anew for each input shape


class _Reading(NamedTuple):
    values: list[object]
    messages: list[str]
    written: object  # kept, so that no other object gets its id


def parse_request(
    data: Mapping[str, object],
    workloads: Mapping[str, Workload] = MappingProxyType({}),
    zone: tzinfo = UTC,
    *,
    max_runs: int = MAX_RUNS,
    objection: Objection = lambda name, value: None,
    find_revision: FindRevision = no_projects,
) -> PlannedRequest:
    """Raises InvalidRequest with every problem at once."""
    if isinstance(variants := data.get("variants"), list):
        check_run_count(len(variants), max_runs, at_least=True)
    return _Parser(Written(data), workloads, zone, max_runs, objection, find_revision).request()


class _Parser:
    def __init__(
        self,
        written: Written,
        workloads: Mapping[str, Workload],
        zone: tzinfo,
        max_runs: int,
        objection: Objection,
        find_revision: FindRevision,
    ) -> None:
        self._written, self._base, self._problems = written, written.base, written.problems
        self._workloads = on_offer(workloads)
        self._readers: dict[str, Callable[[object], object]] = {
            name: field.kind.read for name, field in FIELDS.items()
        } | {
            "topology": partial(values.one_of, "topology", names=[*self._workloads, "all"]),
            "deadline": partial(values.moment, zone=zone),
        }
        self._groups = {name: field.kind.groups for name, field in FIELDS.items()}
        self._max_runs, self._objection = max_runs, objection
        self._find_revision = find_revision
        self._revisions: dict[Hashable, Revision | InvalidRequest] = {}
        # A plan says most things many times, and each is worked out once.
        self._readings: dict[Hashable, _Reading] = {}
        self._named: dict[Hashable, list[Workload] | InvalidRequest] = {}
        self._arguments: dict[Hashable, Mapping[str, Axes] | InvalidRequest] = {}
        self._terms: Axes = {}
        self._count = ValueCount()

    def request(self) -> PlannedRequest:
        self._check_remarks()
        self._settle_name()
        for name in _TERMS:
            self._settle(name)
        self._settle("project")
        base = self._base.over(Layer())
        if "project" in base:  # each commit has its own workloads
            self._readers["topology"], self._groups["topology"] = values.text, {}
        self._terms = self._read_all({n: e for n, e in base.items() if n in Terms.model_fields})
        self._read_all(base)  # even what every variant overrides
        sweeps = self._sweeps()
        if self._problems:
            raise InvalidRequest(self._problems)
        made = dict.fromkeys(run for sweep in sweeps for run in sweep.runs())
        left_out = tuple(one for one in made if isinstance(one, LeftOut))
        if not (runs := tuple(one for one in made if isinstance(one, PlannedRun))):
            raise none_left(left_out)
        return PlannedRequest(
            terms=Terms.model_validate({name: value for name, [value] in self._terms.items()}),
            runs=runs,
            left_out=left_out,
            notes=tuple(dict.fromkeys(self._written.notes)),
            asked={n: v for n, v in self._written.as_fields().items() if n != "prototxt"},
            places={name: entry.place for name, entry in base.items()},
        )

    def _check_remarks(self) -> None:
        """A column that is named as a workload's parameter holds no remarks."""
        for heading in self._written.remarks:
            for parameter in (p for one in self._workloads.values() for p in one.parameters):
                if values.squeezed(heading) == values.squeezed(parameter.name):
                    message = (
                        f'Head its column "{ARGUMENT}{parameter.name}", or start it with # '
                        "to have it ignored."
                    )
                    self._problems.append(Problem(heading, message))

    def _settle_name(self) -> None:
        """A name that every variant has is the request's. Other names label their runs."""
        names = [variant.entries.get("name", Entry(None)) for variant in self._written.variants]
        unnamed = is_blank(self._base.entries.get("name", Entry(None)).value)
        if names and unnamed and all(name.value == names[0].value for name in names):
            self._settle("name")

    def _settle(self, name: str) -> None:
        """Moves a field of the whole request into the base. All that give it must agree."""
        said = [layer.entries.pop(name, None) for layer in (self._base, *self._written.variants)]
        first: tuple[Entry, object] | None = None
        for entry in (entry for entry in said if entry and not is_blank(entry.value)):
            self._base.entries.setdefault(name, entry)
            for [value] in self._read_all({name: entry}).values():
                first = first or (entry, value)
                if _folded(value) != _folded(first[1]):
                    where = first[0].place.lower() or "the request"
                    cause = f"{where} has {quoted(first[0].value)}, not {quoted(entry.value)}"
                    message = (
                        f"A request has one {name}, and {cause}. Make them agree, or split it."
                    )
                    self._problems.append(Problem(name, message, entry.place))

    def _sweeps(self) -> list[Sweep]:
        sweeps, count, layers = [], 0, self._written.variants or [Layer()]
        read = 0  # of the layers, without a problem
        for number, layer in enumerate(layers):
            if count > _COUNTED_UP_TO * self._max_runs:
                break
            if found := self._sweeps_of(layer, number):
                sweeps += found
                count += sum(sweep.count() for sweep in found)
                read += 1
        try:
            check_run_count(count, self._max_runs, at_least=read < len(layers))
        except InvalidRequest as error:
            self._problems += error.problems
        used = any(one.name == UPLOADED for sweep in sweeps for one in sweep.workloads)
        if "prototxt" in self._terms and not used and read == len(layers):
            message = f'With a prototxt, leave this out or include "{UPLOADED}".'
            self._problems.append(Problem("topology", message))
        return sweeps

    def _sweeps_of(self, layer: Layer, number: int) -> list[Sweep]:
        """One, or one for each commit of a project. None if the layer has a problem."""
        entries = layer.over(self._base)
        args = {n: entries.pop(n) for n in list(entries) if n.startswith(ARGUMENT)}
        own = entries.keys() - _TERMS - ({"name"} - layer.entries.keys())
        given = self._read_all({name: entry for name, entry in entries.items() if name in own})
        shaping = {**dict.fromkeys(_SHAPING, given), "prototxt": self._terms}
        wanted = {name.removeprefix(ARGUMENT): entry.value for name, entry in args.items()}
        try:
            self._require(entries, given, layer.place)
            if any(name in entries and name not in read for name, read in shaping.items()):
                return []
            origin = Origin(number, layer.place)
            return [
                Sweep(workloads, own, self._axes_of(wanted, workloads, own), origin)
                for workloads, own in self._workloads_for(given)
            ]
        except InvalidRequest as error:
            self._count.add(0)  # past the limit, this stops the reading
            for problem in error.problems:
                entry = (entries | args).get(problem.field)
                self._problems.append(replace(problem, place=entry.place if entry else layer.place))
            return []

    def _workloads_for(self, given: Axes) -> list[tuple[list[Workload], Axes]]:
        """Each set with its fields, in which a project's ref has become one commit."""
        names = list(map(str, given.get("topology", [])))
        [shape] = given.get("input_shape", [()])
        if "project" not in given:
            names = names or [UPLOADED]
            return [
                (_once(self._named, (shape, *names), lambda: self._look_up(names, shape)), given)
            ]
        if shape or "prototxt" in self._terms:
            raise refusal("project", "It has its own workloads. Give no prototxt or input_shape.")
        find = partial(self._find_revision, str(given["project"][0]))
        refs = map(str, given.get("commit", [""]))
        found = (_once(self._revisions, ref, partial(find, ref)) for ref in refs)
        return [
            (workloads_in(one, names), {**given, "project": [one.project], "commit": [commit]})
            for commit, one in {one.commit: one for one in found}.items()
        ]

    def _axes_of(
        self, args: Mapping[str, object], workloads: list[Workload], given: Axes
    ) -> Mapping[str, Axes]:
        names = (*given.get("commit", ()), *(workload.name for workload in workloads))
        written = ((name, _identity(value)) for name, value in args.items())
        return _once(self._arguments, (*names, *written), lambda: argument_axes(args, workloads))

    def _look_up(self, names: list[str], shape: object) -> list[Workload]:
        assert isinstance(shape, tuple)
        [prototxt] = map(str, self._terms.get("prototxt", [""]))
        if UPLOADED in names:
            self._count.add(len(prototxt) // _CHARACTERS_FOR_A_VALUE)
        return workloads_named(names, prototxt, shape, self._workloads)

    def _require(self, entries: Mapping[str, Entry], given: Axes, place: str) -> None:
        if "project" in entries:
            return
        if "commit" in entries:
            raise refusal("project", "Name the project that the commit belongs to.")
        named = entries.keys() & {"topology", "prototxt"}
        chosen = [self._workloads[str(name)] for name in given.get("topology", [])]
        has_a_choice = not named or any(one.needs_framework for one in chosen)
        if has_a_choice and not entries.keys() & {"framework", "stack"}:
            message = f"Name a framework: {', '.join(FRAMEWORKS)}."
            self._problems.append(Problem("framework", message, place))
        if not named:
            names = ", ".join(name for name in self._workloads if name != UPLOADED)
            raise refusal("topology", f"Name a topology: {names}.")

    def _read_all(self, entries: Mapping[str, Entry]) -> Axes:
        """The values of the fields that can be read. The others add to the problems."""
        given = {}
        for name, (value, place) in entries.items():
            if name in FIELDS:
                if (key := (name, _identity(value))) not in self._readings:
                    self._readings[key] = _Reading(*self._read(name, value), value)
                read, messages, _ = self._readings[key]
                self._problems += (Problem(name, message, place) for message in messages)
                if not messages:
                    given[name] = read
        return given

    def _read(self, name: str, value: object) -> tuple[list[object], list[str]]:
        """Reads one field. Returns its values, and a message for each that cannot be read."""
        try:
            listed = self._entries(name, value)
        except ValueError as error:
            return [], [str(error)]
        self._count.add(len(listed))
        read: list[object] = []
        messages = []
        for entry in {_identity(entry): entry for entry in listed}.values():
            try:
                one = self._readers[name](entry)
            except ValueError as error:
                messages.append(str(error))
            else:
                read += self._groups[name].get(one, [one])
                messages += filter(None, [self._objection(name, one)])
            if len(messages) >= _MESSAGES_FOR_A_LIST:
                break
        return list(dict.fromkeys(read)), messages

    def _entries(self, name: str, value: object) -> list[object]:
        field = FIELDS[name]
        if isinstance(value, list) and not (field.sweeps or name == "input_shape"):
            raise ValueError("This field takes one value. To try several, give each a variant.")
        listed = lists.entries(value, field.kind.numbers) if field.sweeps else [value]
        if not listed or any(map(is_blank, listed)):
            raise ValueError("The list is empty, or has an empty entry.")
        if len(listed) > self._max_runs:
            most = f"a request may have {self._max_runs:,} runs"
            raise ValueError(f"The list has {len(listed):,} values, and {most}. Split it.")
        return listed


def _once(known: dict[Hashable, _T | InvalidRequest], key: Hashable, work: Callable[[], _T]) -> _T:
    """Does the work only for a new key. A refusal is remembered too."""
    if key not in known:
        try:
            known[key] = work()
        except InvalidRequest as error:
            known[key] = error
    if isinstance(result := known[key], InvalidRequest):
        raise result.with_traceback(None)
    return result


def _identity(value: object) -> Hashable:
    return value if isinstance(value, str) else id(value)


def _folded(value: object) -> object:
    return value.lower() if isinstance(value, str) and "\n" not in value else value
