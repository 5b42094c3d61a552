"""The settings at which each network has been measured, for `eco` and for quotes of energy."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from django.db.models import Max

from benchmarks.models.runs import Run
from benchmarks.scheduling.eco import Point

Points = Mapping[str, Mapping[str, list[Point]]]  # by network key, then by device model

_KEYS_PER_QUERY = 900
_READ = ("network_key", "device_model", "stack_id", "setting", "soak", "summary")


def points_of(network_keys: Iterable[str]) -> Points:
    """Like the scheduler's other history, this draws on everyone's runs and names none."""
    keys = list(set(network_keys))
    found: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    clean = Run.objects.comparable().filter(verdict="clean", eco=False, energy_j__isnull=False)
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        like = clean.filter(network_key__in=keys[start : start + _KEYS_PER_QUERY]).order_by()
        latest = like.values("configuration_key", "stack").annotate(last=Max("pk")).values("last")
        seen = set()
        for run in Run.objects.filter(pk__in=latest).order_by("-pk").only(*_READ):
            which = (run.network_key, run.device_model, run.stack_id, run.card_setting)
            if which not in seen and (point := _point(run)):
                seen.add(which)
                found[run.network_key][run.device_model].append(point)
    return found


def _point(run: Run) -> Point | None:
    summary = run.summary
    phase = summary.get("training") or summary["forward"]
    soak_s = run.soak.total_seconds() if run.soak else 0
    return (
        Point(
            setting=run.card_setting,
            stack_id=run.stack_id or 0,
            joules_per_item=1 / phase["per_joule"],
            power_w=summary["mean_power_w"],
            lead_s=max(summary["lead_s"] - soak_s, 0),
            step_s=summary["step_s"],
            timed_s=summary["timed_s"],
        )
        if phase["per_joule"]
        else None
    )
