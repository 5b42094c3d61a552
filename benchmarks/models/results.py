"""The part of a run that sums up its trials, and what people have said about it."""

from functools import cached_property

from django.db import models

from accounts.models import User
from benchmarks.analysis.intervals import Results
from benchmarks.analysis.regressions import Against
from benchmarks.analysis.summaries import Summary
from benchmarks.analysis.verdicts import Doubt
from benchmarks.models.metrics import RunMetric
from benchmarks.models.typed_json import TypedJSONField


class Result(models.Model):
    trials_counted = models.PositiveSmallIntegerField(default=0)
    trials_left = models.PositiveSmallIntegerField(default=1, help_text="That are sure to come.")
    replacing = models.BooleanField(default=False, help_text="Its last trial was disturbed.")

    parameters = models.BigIntegerField(null=True)
    forward_flops = models.BigIntegerField(null=True)  # for each image, or whatever the unit counts
    training_flops = models.BigIntegerField(null=True)
    energy_j = models.FloatField(null=True)  # of one trial
    summary = TypedJSONField(Summary, default=dict)
    fingerprint = models.JSONField(default=dict)

    verdict = models.CharField(max_length=10, blank=True)  # a `Verdict`
    doubts = TypedJSONField(list[Doubt], default=list)
    notes = models.JSONField(default=list)
    excluded = models.TextField(blank=True, help_text="Why it is kept out of comparisons.")

    # Against the baseline that it had when it ended.
    standing = models.CharField(max_length=10, blank=True)  # a `Standing`
    against = TypedJSONField(Against, default=dict)
    judged_at = models.DateTimeField(null=True)
    pinned_at = models.DateTimeField(null=True, help_text="When it was made the baseline.")
    pinned_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        abstract = True

    @property
    def measured(self) -> bool:
        return self.trials_counted > 0

    @cached_property
    def metrics(self) -> Results:
        """For many runs, `with_metrics` fills this in one query."""
        return RunMetric.read([self.pk])[self.pk]

    @property
    def standing_text(self) -> str:
        return self.against.sentence(self.standing) if self.standing else ""

    def tflops(self, phase: str | None) -> float | None:
        timed = self.summary.phase(phase)
        flops = self.training_flops if phase == "training" else self.forward_flops
        return timed.throughput * flops / 1e12 if timed and flops else None
