"""The part of a run that sums up its trials, and what people have said about it."""

from typing import Any

from django.db import models

from accounts.models import User
from benchmarks.analysis.intervals import Estimate
from benchmarks.analysis.verdicts import titled
from benchmarks.metrics import TIMED_PHASES

# What the scheduler never reads.
BULKY = ("summary", "fingerprint", "doubts", "notes", "against", "words")


class Result(models.Model):
    trials_counted = models.PositiveSmallIntegerField(default=0)
    trials_left = models.PositiveSmallIntegerField(default=1, help_text="That are sure to come.")
    replacing = models.BooleanField(default=False, help_text="Its last trial was disturbed.")

    parameters = models.BigIntegerField(null=True)
    forward_flops = models.BigIntegerField(null=True)  # for each image, or whatever the unit counts
    training_flops = models.BigIntegerField(null=True)
    forward_throughput = models.FloatField(null=True)
    training_throughput = models.FloatField(null=True)
    energy_j = models.FloatField(null=True)  # of one trial
    summary = models.JSONField(default=dict)  # see `analysis.results.summary`
    fingerprint = models.JSONField(default=dict)

    verdict = models.CharField(max_length=10, blank=True)  # clean, suspect or unchecked
    doubts = models.JSONField(default=list)
    notes = models.JSONField(default=list)
    excluded = models.TextField(blank=True, help_text="Why it is kept out of comparisons.")

    # Against the baseline that it had when it ended: baseline, steady, regression or unclear.
    standing = models.CharField(max_length=10, blank=True)
    against = models.JSONField(default=dict)
    judged_at = models.DateTimeField(null=True)
    pinned_at = models.DateTimeField(null=True, help_text="When it was made the baseline.")
    pinned_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        abstract = True

    @property
    def measured(self) -> bool:
        return self.training_throughput is not None or self.forward_throughput is not None

    @property
    def forward_tflops(self) -> float | None:
        return _tflops(self.forward_throughput, self.forward_flops)

    @property
    def training_tflops(self) -> float | None:
        return _tflops(self.training_throughput, self.training_flops)

    @property
    def estimates(self) -> dict[str, Estimate]:
        phases = {way: self.summary[way] for way in TIMED_PHASES if way in self.summary}
        return {
            way: Estimate(one["throughput"], self.trials_counted, one["spread"])
            for way, one in phases.items()
        }

    @property
    def titled_doubts(self) -> list[dict[str, Any]]:
        return titled(self.doubts)


def _tflops(throughput: float | None, flops: int | None) -> float | None:
    return throughput * flops / 1e12 if throughput and flops else None
