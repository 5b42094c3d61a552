"""The indexes that keep looking up runs quick."""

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
    models.Index(fields=["finished_at", "state", "imported", "reason"], name="runs_by_end"),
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
