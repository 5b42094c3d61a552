"""Queries that every trial, periodic tick or much-used page makes, compiled only once.

Django takes about a millisecond to turn a queryset into SQL, and the database a tenth of that to
answer it. The gain shows in the parts `dispatch`, `fleet`, `footprint`, `stored` and `watchers`
of `scripts/bench`.
"""

import json
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.query import get_related_populators
from django.db.models.sql.compiler import SQLCompiler

_Model = TypeVar("_Model", bound=models.Model)
_Key = TypeVar("_Key", bound=Hashable)
_Made = TypeVar("_Made")
_Value = float | str | datetime
_LARGEST = models.BigIntegerField.MAX_BIGINT

RawRow = tuple[Any, ...]  # as the database's driver gives it, with JSON still as text


class Given(models.Expression):
    """In a prepared query, a number, text or time that each call gives under this name."""

    def __init__(self, name: str) -> None:
        super().__init__(models.Field())
        self.name = name

    def as_sql(
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper
    ) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


class IsAmong(models.Func):
    """In a prepared query, whether a column has one of the values that a call gives as `among`."""

    output_field = models.BooleanField()

    def as_sql(  # type: ignore[override]
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper
    ) -> tuple[str, list[object]]:
        column, _ = compiler.compile(self.get_source_expressions()[0])
        if connection.vendor == "postgresql":
            return f"{column} = ANY(%s)", [Given("among")]
        return f"{column} IN (SELECT value FROM json_each(%s))", [Given("among")]


class Prepared(Generic[_Model]):
    """Decorates a function that returns the same queryset every time. No answer is kept."""

    def __init__(self, queryset: Callable[[], models.QuerySet[_Model, Any]]) -> None:
        self._queryset = queryset

    @cached_property
    def _compiled(self) -> "_Compiled":
        return _Compiled(self._queryset())

    def raw_rows(self, among: Iterable[int | str] = (), **given: _Value) -> list[RawRow]:
        if any(isinstance(value, int) and abs(value) > _LARGEST for value in given.values()):
            return []  # as the ORM does for an id that no column can hold
        listed = list(among) if connection.vendor == "postgresql" else json.dumps(list(among))
        named: dict[str, Any] = {
            "among": listed,
            **{name: _adapted(value) for name, value in given.items()},
        }
        query = self._compiled
        parameters = [named[p.name] if isinstance(p, Given) else p for p in query.parameters]
        with connection.cursor() as cursor:
            cursor.execute(query.sql, parameters)
            rows: list[RawRow] = cursor.fetchall()
        return rows

    def values(self, row: RawRow) -> list[Any]:
        """The row as `values_list` would give it."""
        values, database = list(row), connections[DEFAULT_DB_ALIAS]
        for position, (converters, expression) in self._compiled.converters.items():
            for convert in converters:
                values[position] = convert(values[position], expression, database)
        return values

    def instance(self, row: RawRow) -> _Model:
        """For a queryset of models. It may have `only`, `annotate` and `select_related`."""
        query, values = self._compiled, self.values(row)
        made: _Model = query.model.from_db(DEFAULT_DB_ALIAS, query.fields, values[query.own])
        for related in query.related:
            related.populate(values, made)
        vars(made).update((name, values[at]) for name, at in query.annotations.items())
        return made

    def instances(self, among: Iterable[int | str] = (), **given: _Value) -> list[_Model]:
        return [self.instance(row) for row in self.raw_rows(among, **given)]


def _adapted(value: _Value) -> object:
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return value


class _Compiled:
    """What Django's `ModelIterable` works out each time that a queryset is evaluated."""

    def __init__(self, queryset: models.QuerySet[Any, Any]) -> None:
        compiler: Any = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        self.sql, self.parameters = compiler.as_sql()
        selected = [expression for expression, *_ in compiler.select]
        self.converters = compiler.get_converters(selected)
        if queryset.query.default_cols:
            positions = compiler.klass_info["select_fields"]
            self.model, self.own = queryset.model, slice(positions[0], positions[-1] + 1)
            self.fields = [column.target.attname for column in selected[self.own]]
            self.annotations = compiler.annotation_col_map
            self.related = get_related_populators(  # type: ignore[call-arg]
                compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS
            )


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
