"""Many rows at once."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, TypeVar

from django.db import connection, models
from django.db.models.base import ModelState

_T = TypeVar("_T")
_Row = TypeVar("_Row", bound=models.Model)

PART = 500  # a statement's parameters are limited


def in_parts(values: Iterable[_T]) -> Iterator[list[_T]]:
    rest = iter(values)
    while part := list(islice(rest, PART)):
        yield part


def copy_of(row: _Row, columns: Mapping[str, object]) -> _Row:
    """With other values in these columns. It is quicker than `copy.copy` and than making a row,
    which shows in the part `submission` of `scripts/bench`."""
    made, state = object.__new__(type(row)), ModelState()
    state.db, state.adding = row._state.db, row._state.adding
    state.fields_cache = dict(row._state.fields_cache)
    made.__dict__ = {**vars(row), **columns, "_state": state}
    return made


def insert_alike(rows: Sequence[models.Model]) -> None:
    """Inserts similar rows in order. Only the first gets its id; the database copies from it the
    columns that all share.

    The runs of a sweep differ in a few of sixty columns, and `bulk_create` would prepare every one:
    with it, submitting 1,000 runs took 800 ms and not 330.
    """
    first, meta, quote = rows[0], rows[0]._meta, connection.ops.quote_name
    first.save()
    fields = [field for field in meta.concrete_fields if not (field.primary_key or field.generated)]
    columns = list(map(vars, rows))
    own = [field for field in fields if _differ(map(itemgetter(field.attname), columns))]
    sources = {field: f"shared.{quote(field.column or '')}" for field in fields}
    for number, field in enumerate(own, 2):
        cast = f"::{field.db_type(connection)}" if connection.vendor == "postgresql" else ""
        sources[field] = f"own.column{number}{cast}"
    table, names = quote(meta.db_table), ", ".join(quote(field.column or "") for field in fields)
    with connection.cursor() as cursor:
        database = cursor.db
        for part in in_parts(rows[1:]):
            places = ", ".join(f"({at}{', %s' * len(own)})" for at in range(len(part)))
            cursor.execute(
                f"INSERT INTO {table} ({names}) SELECT {', '.join(sources.values())} "
                f"FROM {table} shared, (VALUES {places}) own "
                f"WHERE shared.id = {first.pk:d} ORDER BY own.column1",
                [
                    f.get_db_prep_save(getattr(row, f.attname), database)
                    for row in part
                    for f in own
                ],
            )


def _differ(values: Iterable[object]) -> bool:
    return len(list(islice(groupby(values), 2))) > 1


def set_unless_locked(model: type[models.Model], column: str, values: Mapping[Any, object]) -> None:
    """Sets a JSON column to its own value in each row, by primary key.

    It is for readings that the next call renews. A row that another transaction is changing is left
    as it is, because waiting for several rows could deadlock with a dispatch pass.
    """
    if not values:
        return
    table, skipping = model._meta.db_table, ""
    if connection.vendor == "postgresql":
        skipping = " FOR NO KEY UPDATE SKIP LOCKED"
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {table} SET {column} = %s "
            f"WHERE id = (SELECT id FROM {table} WHERE id = %s{skipping})",
            [(json.dumps(value), key) for key, value in values.items()],
        )
