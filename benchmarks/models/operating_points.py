"""The settings at which each network has been measured, for `eco` and for quotes of energy."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from django.db.models import Max

from benchmarks.access_policy import Audience
from benchmarks.analysis.verdicts import DoubtReason
from benchmarks.models.bulk import in_parts
from benchmarks.models.runs import Run
from benchmarks.scheduling.eco import Point

Points = Mapping[str, Mapping[str, list[Point]]]  # by network key, then by device model

_READ = ("network_key", "device_model", "stack_id", "setting", "soak", "summary", "doubts")


def points_of(network_keys: Iterable[str], private_to: Audience | None) -> Points:
    """From the runs that a request with this `private_to` may draw on."""
    found: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    if not (wanted := set(network_keys)):
        return found
    measured = (
        Run.objects.comparable().informing(private_to).filter(eco=False, energy_j__isnull=False)
    )
    for keys in in_parts(wanted):
        like = measured.filter(network_key__in=keys).order_by()
        latest = (
            like.values("configuration_key", "stack", "verdict")
            .annotate(last=Max("pk"))
            .values("last")
        )
        seen = set()
        for run in Run.objects.filter(pk__in=latest).order_by("-pk").only(*_READ):
            which = (run.network_key, run.device_model, run.stack_id, run.card_setting)
            if which not in seen and (point := _point(run)):
                seen.add(which)
                found[run.network_key][run.device_model].append(point)
    return found


def _point(run: Run) -> Point | None:
    """Heat is how the card behaves at that setting. Any other doubt is a fault of the result."""
    if any(doubt.reason != DoubtReason.THERMAL for doubt in run.doubts):
        return None
    summary = run.summary
    if summary.step_s and (phase := summary.training or summary.forward):  # it spares a query
        joules = 1 / phase.per_joule if phase.per_joule else None
    else:
        joules = next(map(summary.joules_for, run.metrics.values()), None)
    if not (joules and summary.mean_power_w and summary.timed_s):
        return None
    return Point(
        setting=run.card_setting,
        stack_id=run.stack_id or 0,
        joules_per_item=joules,
        power_w=summary.mean_power_w,
        lead_s=max(summary.lead_s - (run.soak.total_seconds() if run.soak else 0), 0),
        step_s=summary.step_s,
        timed_s=summary.timed_s,
    )
