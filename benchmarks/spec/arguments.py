"""A workload's parameters, as a request gives them in `args`."""

from collections.abc import Mapping, Sequence

from benchmarks.spec import lists, values
from benchmarks.spec.asset_names import asset_name
from benchmarks.spec.problems import InvalidRequest, Problem, quoted, refusal, unknown
from benchmarks.workloads.parameters import Kind, Parameter, Value
from benchmarks.workloads.protocol import Workload

_LARGEST = 10**15
_NUMBERS = {Kind.INTEGER: "whole", Kind.NUMBER: "decimal"}


def argument_axes(
    given: Mapping[str, object], workloads: Sequence[Workload]
) -> dict[str, dict[str, list[Value]]]:
    """For each workload by name, the values to sweep for each of its parameters."""
    known = list(dict.fromkeys(p.name for workload in workloads for p in workload.parameters))
    if given and not known:
        raise refusal("args", "Only a workload with parameters takes args.")
    spelt = {values.squeezed(name): name for name in known}
    named: dict[str, object] = {}
    problems = []
    for written, value in given.items():
        name = written if written in known else spelt.get(values.squeezed(written), "")
        if not name:
            problems.append(Problem("args", unknown("parameter", written, known)))
        elif named.setdefault(name, value) is not value:
            problems.append(Problem("args", f"{quoted(name)} is given twice. Keep one."))
    axes: dict[str, dict[str, list[Value]]] = {workload.name: {} for workload in workloads}
    for workload in workloads:
        for parameter in workload.parameters:
            if parameter.optional and named.get(parameter.name) in (None, ""):
                continue
            try:
                axes[workload.name][parameter.name] = _axis(parameter, named.get(parameter.name))
            except ValueError as error:
                problems.append(Problem(f"args.{parameter.name}", str(error)))
    if problems:
        raise InvalidRequest(problems)
    return axes


def argument(parameter: Parameter, value: object) -> Value:
    """Reads a value for a workload's parameter. Raises ValueError with a sentence."""
    match parameter.kind:
        case Kind.BOOLEAN:
            return values.boolean(value)
        case Kind.CHOICE:
            exact = (choice for choice in parameter.choices if choice == value)
            return next(exact, None) or values.one_of(parameter.name, value, parameter.choices)
        case Kind.MODEL | Kind.DATASET:
            return str(asset_name(value))
        case Kind.TEXT:
            values.text(value)
            if str(value).lstrip().startswith("-"):
                raise ValueError('Text may not start with "-", or it would be read as an option.')
            if not str(value).isprintable():
                raise ValueError("Write it on one line, without tabs.")
            return str(value)
        case _:
            word = str(value).strip().lower()
            return word if word in parameter.words else _number(parameter, value)


def _axis(parameter: Parameter, value: object) -> list[Value]:
    if value is None or value == "":
        value = parameter.default
    if value == "" or value == []:
        raise ValueError("This parameter needs a value.")
    if parameter.kind == Kind.TEXT or value in parameter.choices:  # its commas are its own
        entries = value if isinstance(value, list) else [value]
    else:
        entries = lists.entries(value, _NUMBERS.get(parameter.kind, ""))
    return list(dict.fromkeys(argument(parameter, entry) for entry in entries))


def _number(parameter: Parameter, value: object) -> int | float:
    whole = parameter.kind == Kind.INTEGER
    number = values.decimal(values.text(value))
    lowest = -_LARGEST if parameter.minimum is None else parameter.minimum
    highest = _LARGEST if parameter.maximum is None else parameter.maximum
    if not lowest <= number <= highest or (whole and not number.is_integer()):
        expected = "a whole number" if whole else "a number"
        if parameter.minimum is not None:
            expected += f" from {lowest:.15g}"
        if parameter.maximum is not None:
            expected += f" up to {highest:.15g}"
        raise ValueError(f"Expected {expected}, not {quoted(value)}.")
    return int(number) if whole else number
