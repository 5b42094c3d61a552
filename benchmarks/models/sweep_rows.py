"""Reading a request's runs, of which thousands may wait and differ only in their batch size."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from django.db import models

from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.requests import Request
from benchmarks.models.run_queries import whole_in_order
from benchmarks.models.runs import Run
from benchmarks.models.trials import Trial

# No answer shows these columns, and runs at two batch sizes may differ in them.
_NOT_SHOWN = ("searched_title", "work_key", "network_key", "cohort", "interleave_group", "words")


class OtherSize(NamedTuple):
    """A run that waits for its first trial, and differs from the run `like` only in these."""

    id: int
    batch_size: int
    waiting_for: str
    like: Run


class _WithoutBatchSize(models.Func):
    template = "(%(expressions)s - 'batch_size')::text"
    output_field = models.TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        template = "json_remove(%(expressions)s, '$.batch_size')"
        return self.as_sql(compiler, connection, template=template, **context)


@Prepared
def _untried() -> models.QuerySet[Run, tuple[Any, ...]]:
    """Each row begins with the columns of an `OtherSize`."""
    own = OtherSize._fields[:-1]
    apart = {*own, "spec", *_NOT_SHOWN}
    shared = [field.name for field in Run._meta.concrete_fields if field.name not in apart]
    tried = models.Exists(Trial.objects.filter(run=models.OuterRef("pk")))
    runs = Run.objects.filter(
        ~tried, request=Given("request"), state__in=Run.WAITING, batch_size__isnull=False
    )
    return runs.values_list(*own, *shared, _WithoutBatchSize("spec"))


def runs_or_other_sizes(request: Request) -> Iterator[Run | OtherSize]:
    """All of its runs in their order, each `Run` as by `whole`. Call it within `one_moment`."""
    firsts: dict[Hashable, int] = {}
    others = {
        row[0]: (row[1], row[2], first)
        for row in _untried.raw_rows(request=request.pk)
        if (first := firsts.setdefault(row[3:], row[0])) != row[0]
    }
    ids = list(Run.objects.filter(request=request).values_list("pk", flat=True))
    read = whole_in_order(pk for pk in ids if pk not in others)
    wanted, examples = {first for *_, first in others.values()}, dict[int, Run]()
    for pk in ids:
        if pk in others:
            batch_size, waiting_for, first = others[pk]
            yield OtherSize(pk, batch_size, waiting_for, examples[first])
        else:
            run = next(read)
            if pk in wanted:
                examples[pk] = run
            yield run
