"""Data migrations that show their progress, and can be interrupted and started again."""

import sys
from collections.abc import Callable

from django.db import transaction
from django.db.models import Model, QuerySet

_ROWS_AT_ONCE = 1000
_REPORTS = 20


def in_batches(
    title: str, unfinished: QuerySet[Model], convert: Callable[[list[int]], None]
) -> None:
    """Calls `convert` with the ids of some rows at a time, and commits after each call.

    The migration must have `atomic = False` and no other operation, and a converted row must drop
    out of `unfinished`. A second start then goes on where the first one stopped.
    """
    ids = list(unfinished.order_by("pk").values_list("pk", flat=True))
    starts = range(0, len(ids), _ROWS_AT_ONCE)
    for number, start in enumerate(starts):
        if len(starts) > 1 and number % max(len(starts) // _REPORTS, 1) == 0:
            print(f"\n    {title}: {start:,} of {len(ids):,}", end="", file=sys.stderr, flush=True)
        with transaction.atomic():
            convert(ids[start : start + _ROWS_AT_ONCE])
