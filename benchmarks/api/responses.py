"""Answers as JSON, whole or a page at a time."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Annotated, Self, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Schema
from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, model_validator
from pydantic_core import to_json

from benchmarks.answers.base import Errors, Page
from benchmarks.models.transitions import one_moment
from benchmarks.spec import values
from benchmarks.spec.problems import InvalidRequest, Problem, refused_as, unknown

Words = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Since = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]
Id = Annotated[int, Field(ge=1, lt=2**63)]
_Row = TypeVar("_Row")


class Paging(Schema):
    limit: int = Field(50, ge=1, le=1000)
    offset: int = Field(0, ge=0, lt=2**31)


class Body(Schema):
    @model_validator(mode="wrap")
    @classmethod
    def _only_known(cls, data: object, handler: ModelWrapValidatorHandler[Self]) -> Self:
        given = getattr(data, "_obj", data)  # django-ninja may have wrapped it
        if isinstance(given, dict) and (strange := given.keys() - cls.model_fields.keys()):
            raise InvalidRequest(
                Problem(name, unknown("field", name, cls.model_fields)) for name in strange
            )
        return handler(data)


def described(schema: object, status: int = 200) -> dict[int, object]:
    """A route's `response`, for the documentation: its own answer and its errors. `routes` adds
    the other usual statuses of an error."""
    return {status: schema, 422: Errors}


def answer(document: object, status: int = 200) -> HttpResponse:
    return HttpResponse(to_json(document), "application/json", status)


def page(
    http: HttpRequest,
    paging: Paging,
    rows: QuerySet[Model, _Row] | list[_Row],
    documents: Callable[[list[_Row]], Iterable[object]],
    count: int | None = None,
) -> HttpResponse:
    """Give the `count` of the rows if there is a quicker way to it than counting them."""
    if count is None:
        count = len(rows) if isinstance(rows, list) else rows.count()
    end = paging.offset + paging.limit
    query = http.GET.copy()
    query["offset"] = str(end)
    following = http.build_absolute_uri(f"?{query.urlencode()}") if end < count else None
    with one_moment():
        items = list(documents(list(rows[paging.offset : end])))
    return answer(Page[object](count=count, next=following, items=items))


def named(what: str, written: str, names: Iterable[str]) -> str:
    """A filter's value, spelt as freely as in a request. A misspelt one would list nothing."""
    with refused_as(what):
        return written and values.one_of(what, written, dict.fromkeys(names))
