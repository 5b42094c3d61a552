"""Reading a page's query string."""

from django.core.exceptions import BadRequest
from django.http import HttpRequest, QueryDict

from benchmarks.spec.names import WORKLOAD, one_topology
from benchmarks.spec.problems import InvalidRequest


def number_in(http: HttpRequest, name: str) -> int | None:
    text = http.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else None


def with_one_topology(query: QueryDict) -> QueryDict:
    """A copy in which `workload` has its other name. Two that disagree are a bad request."""
    renamed = query.copy()
    try:
        named = one_topology(query.getlist("topology") or None, renamed.pop(WORKLOAD, None))
    except InvalidRequest as error:
        raise BadRequest(str(error)) from None
    if named:
        renamed.setlist("topology", named)
    return renamed
