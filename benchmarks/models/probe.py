"""A query that a periodic job asks again and again, to learn whether it has anything to do."""

from typing import Any

from django.db import connection, models


class Probe:
    """The rows of several `values_list` queries of one shape, fetched in one statement.

    The statement is built once. For a query that finds nothing, building it is most of the cost,
    and that is CPU time taken from the workloads on the same machine. The queries therefore cannot
    name the present time, except as `Now()`.
    """

    def __init__(self, *queries: models.QuerySet[Any, Any]) -> None:
        first, *others = (query.order_by() for query in queries)
        whole = first.union(*others, all=True) if others else first
        self._statement, self._parameters = whole.query.sql_with_params()

    def rows(self) -> list[tuple[Any, ...]]:
        with connection.cursor() as cursor:
            cursor.execute(self._statement, self._parameters)
            return list(cursor.fetchall())
