"""Queries that every dispatch pass makes, and that are therefore compiled only once.

Django takes about a millisecond to turn a queryset into SQL, and the database a tenth of that to
answer it. The gain shows in the parts `dispatch` and `fleet` of `scripts/bench`.
"""

import json
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.db import connection, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.sql.compiler import SQLCompiler

_Model = TypeVar("_Model", bound=models.Model)
_Key = TypeVar("_Key", bound=Hashable)
_Made = TypeVar("_Made")

RawRow = tuple[Any, ...]  # as the database's driver gives it, with JSON still as text

_GIVEN = object()  # holds the place of `among` in a query's parameters


class IsAmong(models.Func):
    """In a prepared query, whether a column has one of the values that each call gives."""

    output_field = models.BooleanField()

    def as_sql(  # type: ignore[override]
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper
    ) -> tuple[str, list[object]]:
        column, _ = compiler.compile(self.get_source_expressions()[0])
        if connection.vendor == "postgresql":
            return f"{column} = ANY(%s)", [_GIVEN]
        return f"{column} IN (SELECT value FROM json_each(%s))", [_GIVEN]


class Prepared(Generic[_Model]):
    """Decorates a function that returns the same queryset every time. No answer is kept."""

    def __init__(self, queryset: Callable[[], models.QuerySet[_Model, Any]]) -> None:
        self._queryset = queryset

    @cached_property
    def _compiled(self) -> "_Compiled[_Model]":
        return _Compiled(self._queryset())

    def raw_rows(self, among: Iterable[int | str] = ()) -> list[RawRow]:
        query = self._compiled
        given = list(among) if connection.vendor == "postgresql" else json.dumps(list(among))
        with connection.cursor() as cursor:
            cursor.execute(query.sql, [given if one is _GIVEN else one for one in query.parameters])
            rows: list[RawRow] = cursor.fetchall()
        return rows

    def values(self, row: RawRow) -> list[Any]:
        """The row as `values_list` would give it."""
        values = list(row)
        for position, (converters, expression) in self._compiled.converters.items():
            for convert in converters:
                values[position] = convert(values[position], expression, connection)
        return values

    def instance(self, row: RawRow) -> _Model:
        """For a queryset of models, which may have `only` and `annotate` but no related rows."""
        query, values = self._compiled, self.values(row)
        made = query.model.from_db(connection.alias, query.fields, values[: len(query.fields)])
        vars(made).update(zip(query.annotations, values[len(query.fields) :], strict=True))
        return made

    def instances(self, among: Iterable[int | str] = ()) -> list[_Model]:
        return [self.instance(row) for row in self.raw_rows(among)]


class _Compiled(Generic[_Model]):
    def __init__(self, queryset: models.QuerySet[_Model, Any]) -> None:
        compiler = queryset.query.get_compiler(connection.alias)
        self.model = queryset.model
        self.sql, self.parameters = compiler.as_sql()
        selected: list[Any] = [expression for expression, *_ in compiler.select]
        self.converters = compiler.get_converters(selected)
        self.annotations = list(queryset.query.annotation_select)
        own = [] if queryset.query.values_select else selected
        self.fields = [one.target.attname for one in own[: len(own) - len(self.annotations)]]


class Reused(Generic[_Key, _Made]):
    """Decorates a function of a row, to call it only for rows that differ from the last read's.

    The rows are read afresh each time, so nothing can be stale. What the function makes must follow
    from the row alone, and must never be changed.
    """

    def __init__(self, make: Callable[[_Key], _Made]) -> None:
        self._make, self._last = make, dict[_Key, _Made]()

    def for_each(self, rows: Iterable[_Key]) -> list[_Made]:
        known, listed = self._last.get, list(rows)
        made = [known(row) or self._make(row) for row in listed]
        self._last = dict(zip(listed, made, strict=True))
        return made
