"""Reading one row of each group by jumping through an index, however many rows a group has.

Neither PostgreSQL 15 nor SQLite does that by itself, and the ORM cannot ask for it. Over a million
runs, `scripts/bench stored` shows the gain in the menus of History and in the leaderboard.
"""

from collections.abc import Sequence

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import F, Model, QuerySet


def distinct_texts(rows: QuerySet[Model], column: str, most: int = 10**9) -> list[str]:
    """In order. The column must be the first of an index that has all of these rows."""
    sql, parameters = rows.order_by().values(wanted=F(column)).query.sql_with_params()
    following = "SELECT wanted FROM ({}) listed {} ORDER BY wanted LIMIT 1".format
    statement = (
        f"WITH RECURSIVE found (previous) AS (SELECT ({following(sql, '')}) UNION ALL "
        f"SELECT ({following(sql, 'WHERE wanted > previous')}) FROM found "
        f"WHERE previous IS NOT NULL) SELECT previous FROM found LIMIT {most:d}"
    )
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters * 2)
        return [value for [value] in cursor.fetchall() if value is not None]


def last_of_each(rows: QuerySet[Model], group: Sequence[str], order: Sequence[str]) -> list[int]:
    """The id of each group's last row. An index must have the columns of `group`, none of which is
    null, and then those of `order`."""
    aliases = {f"column_{at}": F(name) for at, name in enumerate([*group, *order])}
    try:
        sql, parameters = rows.order_by().values(row_id=F("pk"), **aliases).query.sql_with_params()
    except EmptyResultSet:
        return []
    columns = ", ".join(list(aliases)[: len(group)])
    descending = ", ".join(f"{alias} DESC" for alias in aliases)
    stored_in = {field.name: field.column for field in rows.model._meta.concrete_fields}
    own = ", ".join(f"reached.{stored_in[name]}" for name in group)
    following = f"SELECT row_id FROM ({{}}) listed {{}} ORDER BY {descending} LIMIT 1".format
    statement = (
        f"WITH RECURSIVE found (id) AS (SELECT ({following(sql, '')}) UNION ALL "
        f"SELECT ({following(sql, f'WHERE ({columns}) < ({own})')}) "
        f"FROM found JOIN {rows.model._meta.db_table} reached ON reached.id = found.id) "
        "SELECT id FROM found WHERE id IS NOT NULL"
    )
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters * 2)
        return [pk for [pk] in cursor.fetchall()]
