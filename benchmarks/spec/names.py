"""The names of request fields, however they are spelt."""

from typing import TypeVar

from benchmarks.spec import lists, values
from benchmarks.spec.fields import ARGUMENT
from benchmarks.spec.problems import quoted, refusal
from benchmarks.spec.schema import FIELDS

_Written = TypeVar("_Written")

WORKLOAD = "workload"  # the other name of `topology`
# Every name that stands for one value or a list of them.
FIELDS_BY_NAME = {**FIELDS, WORKLOAD: FIELDS["topology"]}
KNOWN_NAMES = (*FIELDS_BY_NAME, "args", "variants")

_NAMES = {values.squeezed(name): name for name in KNOWN_NAMES}
_NAMES |= {"requestid": "name", "email": "email"}  # the classic XML request has these


def field_named(written: str) -> str | None:
    """The field that a written name means, or None. A workload's parameter is `args.NAME`."""
    head, dot, parameter = written.partition(".")
    if dot and values.squeezed(head) == "args" and parameter.strip():
        return ARGUMENT + parameter.strip()
    return _NAMES.get(values.squeezed(written.replace(".", "")[: values.MAX_TEXT]).rstrip(":*"))


def one_topology(topology: _Written, workload: _Written) -> _Written:
    """What the field's two names say. Raises InvalidRequest if they say different things."""
    if values.is_blank(workload):
        return topology
    if not values.is_blank(topology) and _listed(topology) != _listed(workload):
        said = f"topology says {quoted(topology)} and workload says {quoted(workload)}"
        raise refusal(WORKLOAD, f"These are one field, but {said}. Keep one.")
    return workload


def _listed(value: object) -> object:
    try:
        return [values.squeezed(values.text(entry)) for entry in lists.entries(value)]
    except ValueError:
        return value
