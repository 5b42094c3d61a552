"""The indexes that keep looking up runs quick."""

from typing import Any

from django.db import models
from django.db.models.functions import Concat, Lower

from benchmarks.states import State

_SEARCHED = (
    "label",
    "framework",
    "topology",
    "topology_title",
    "precision",
    "device_model",
    "reason",
)
COMPARABLE = models.Q(state=State.SUCCEEDED, excluded="")
_LISTED = [
    *("id", "request", "state", "verdict", "standing", "framework", "topology", "batch_size"),
    *("device_model", "finished_at"),
]
WORDS = Lower(Concat(*(one for name in _SEARCHED for one in (name, models.Value("\n")))))
# The orders of a list. An index on the plain column would draw SQLite away from better indexes in
# every query that names that column.
SORTS = {
    "run": (Lower("topology"), models.F("framework"), models.F("batch_size")),
    "state": (Lower("state"),),
    "device": (Lower("device_model"),),
}
# A row is wide. With these, a list is counted, filtered and sorted without reading any.
INDEXES = [
    models.Index(fields=["state"], name="runs_by_state"),
    models.Index(fields=["state", "request", "cohort", "id"], name="runs_by_cohort"),
    models.Index(
        fields=["configuration_key", "finished_at"],
        condition=COMPARABLE,
        name="runs_by_configuration",
    ),
    models.Index(fields=["network_key"], condition=COMPARABLE, name="runs_by_network"),
    models.Index(fields=_LISTED, name="runs_as_listed"),
    models.Index(fields=["id", "request", "stack", "device", "words"], name="runs_by_words"),
    models.Index(fields=["words"], name="words_of_runs"),
    *(
        models.Index(*order, models.F("id"), name=f"sorted_by_{name}")
        for name, order in SORTS.items()
    ),
    models.Index(fields=["request", "state", "standing", "topology"], name="runs_of_a_request"),
    models.Index(fields=["finished_at", "state", "imported", "reason"], name="runs_by_end"),
    models.Index(
        fields=["finished_at", "reason", "imported", "request"],
        condition=models.Q(state=State.FAILED),
        name="failed_runs",
    ),
    models.Index(fields=["started_at", "imported", "request"], name="runs_by_start"),
    models.Index(
        fields=[
            "topology",
            "configuration_key",
            "stack",
            "verdict",
            "finished_at",
            "id",
            "request",
            "topology_title",
        ],
        condition=COMPARABLE,
        name="comparable_runs",
    ),
    models.Index(fields=["request"], condition=models.Q(imported=True), name="imported_runs"),
    models.Index(fields=["id"], condition=~models.Q(excluded=""), name="excluded_runs"),
    models.Index(
        fields=["request"],
        condition=models.Q(state=State.SUCCEEDED, judged_at=None),
        name="unjudged_runs",
    ),
]


class Mostly(models.Func):
    """A condition that most rows meet. SQLite has no statistics, and would otherwise look for the
    few results of one configuration among all runs that succeeded."""

    template = "%(expressions)s"
    output_field = models.BooleanField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="likely(%(expressions)s)", **context)
