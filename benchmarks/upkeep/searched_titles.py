"""Storing the titles of runs for the search, soon after the runs are made."""

import hashlib
import re
import time
from collections import defaultdict

from django.db.models import Q

from benchmarks.models import Run, RunQuerySet, SearchedTitle
from benchmarks.results.visibility_changes import short_turn

# Runs that agree in these have the same title.
TITLE_COLUMNS = ("topology", "topology_title", "spec", "batch_size", "setting", "device_kind")
_AT_ONCE = 100  # dispatch waits while these are stored
_READ = (*TITLE_COLUMNS, "eco", "device_model", "definition")
_BATCH = re.compile(r", (batch [0-9]+|largest batch)(?=,|$)")
# Until a run ends, eco may choose its setting, and its GPUs may turn out to be a CPU's ranks.
_SETTLED = ~Q(state__in=Run.OPEN) | (Q(eco=False) & ~Q(spec__has_key="gpus"))


def searched_titles(runs: RunQuerySet) -> dict[int, str]:
    """By the run's id: its title in lower case, with a space on either side of each word. The batch
    is left out, since the search finds that in its column."""
    return {
        run.pk: f" {_BATCH.sub('', str(run).lower(), 1).replace(',', ' ,')} "
        for run in runs.only(*_READ).prefetch_related("definition")
    }


def store_titles(for_s: float = 10.0) -> None:
    until = time.monotonic() + for_s
    due = Run.objects.filter(_SETTLED, searched_title=None).order_by()
    while time.monotonic() < until and (ids := list(due.values_list("pk", flat=True)[:_AT_ONCE])):
        with short_turn():
            _store(due.filter(pk__in=ids).select_for_update())


def _store(runs: RunQuerySet) -> None:
    ids_by_text = defaultdict(list)
    for pk, text in searched_titles(runs).items():
        ids_by_text[text].append(pk)
    for text, ids in ids_by_text.items():
        digest = hashlib.sha256(text.encode()).hexdigest()
        title, _ = SearchedTitle.objects.get_or_create(digest=digest, defaults={"text": text})
        Run.objects.filter(pk__in=ids).update(searched_title=title)
