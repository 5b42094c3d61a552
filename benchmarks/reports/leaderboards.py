"""A topology's best result on each device model. Unlike results get tables of their own."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from django.db.models import Window
from django.db.models.functions import RowNumber

from benchmarks.analysis.measurements import OWN_METRICS
from benchmarks.analysis.verdicts import Verdict
from benchmarks.answers.results import Leaderboard, Ranked, RankedBy, Table
from benchmarks.log_readers import UNKNOWN_MODEL
from benchmarks.metrics import THROUGHPUT_OF, phase_of
from benchmarks.models import Device, Request, Run, RunQuerySet
from benchmarks.models.bulk import in_parts
from benchmarks.models.run_queries import with_metrics
from benchmarks.models.skip_scans import last_of_each
from benchmarks.reports.runs import metric_names, result_answer
from benchmarks.scheduling.needs import HOUR
from benchmarks.spec.configuration import CARD_SETTING, MEANING, values_of, without
from benchmarks.spec.titles import phrases
from benchmarks.workloads.registry import ANY_UPLOAD

# Runs that differ in one of these get tables of their own. The best batch stands for its model,
# and `_about` sets apart the runs at any setting but the card's own.
_OF_A_TABLE = without(MEANING, "batch_size", "soak", *CARD_SETTING)
_OF_A_RESULT = (
    "configuration_key",
    "stack",
    "verdict",
)  # of runs alike in these, the latest counts
_NAMED_IF_SET = without(_OF_A_TABLE, "topology", "input_shape", "precision", "weight_update")


def ranked_topologies(visible: RunQuerySet) -> dict[str, str]:
    """Their titles, by name."""
    ids = last_of_each(visible.comparable(), ["topology"], [])
    rows = Run.objects.filter(pk__in=ids).order_by("topology")
    titles = dict(rows.values_list("topology", "topology_title"))
    return titles | ({ANY_UPLOAD.name: ANY_UPLOAD.title} if ANY_UPLOAD.name in titles else {})


def leaderboard(topology: str, results: list[Run], name: str, by: RankedBy) -> Leaderboard:
    """Ranks the results by the metric of this name, or without a name by the headline."""
    measured = metric_names(results)
    if not name:  # forward steps are ranked only where they are asked for
        name = measured[0] if measured and not phase_of(measured[0]) else THROUGHPUT_OF["training"]
    tables: dict[Hashable, list[Run]] = defaultdict(list)
    for run in results:
        if result := run.metrics.get(name):
            digest = run.workload.digest or run.workload.script_digest
            scale = (result.metric.unit, result.metric.better)
            tables[_about(run), scale, digest, values_of(run.spec, _OF_A_TABLE)].append(run)
    found = [_table(runs, by, name) for runs in tables.values()]
    found.sort(key=lambda table: (table.device_kind != "gpu", -len(table.rows), table.about))
    return Leaderboard(
        topology=topology, by=by, metric=name, phase=phase_of(name), metrics=measured, tables=found
    )


def latest_results(visible: RunQuerySet, topology: str) -> list[Run]:
    """The latest result of each configuration and stack. The best of many reruns would only be the
    luckiest. A project's is of the newest commit of its main line."""
    like = visible.comparable().filter(topology=topology).order_by()
    of_projects = Request.objects.filter(project__isnull=False)
    on_main_lines = like.filter(request__in=of_projects, definition__commit__on_main_line=True)
    of_the_lab = like.filter(stack__isnull=False).exclude(request__in=of_projects)
    ids = [
        *last_of_each(of_the_lab, _OF_A_RESULT, ["finished_at", "id"]),
        *_newest_commits(on_main_lines),
        *_latest_imported(like),
    ]
    rows = visible.for_display()
    return with_metrics(run for part in in_parts(ids) for run in rows.filter(pk__in=part))


def _newest_commits(results: RunQuerySet) -> Iterable[int]:
    place = Window(
        RowNumber(),
        partition_by=_OF_A_RESULT,
        order_by=("-definition__commit__position", "-finished_at", "-pk"),
    )
    return results.annotate(place=place).filter(place=1).values_list("pk", flat=True)


def _latest_imported(like: RunQuerySet) -> Iterator[int]:
    """A log counts once, however often it was imported: by its latest import that names a card."""
    # In this order SQLite takes the ids from the topology's index, and reads no other run's row.
    ids = like.filter(stack__isnull=True).order_by("configuration_key").values_list("pk", flat=True)
    columns = Run.objects.values_list(
        *("pk", "device_model", "finished_at", "configuration_key", "verdict"),
        *("summary__method", "trials__log_digest"),
        named=True,
    )
    rows = [row for part in in_parts(ids) for row in columns.filter(pk__in=part)]
    preferred = sorted(rows, key=lambda row: (UNKNOWN_MODEL not in row.device_model, row.pk))
    logs = {row.trials__log_digest or row.pk: row for row in preferred}
    by_date = sorted(logs.values(), key=lambda row: (row.finished_at, row.pk))
    latest = {(row.configuration_key, row.verdict, row.summary__method): row for row in by_date}
    return (row.pk for row in latest.values())


def _about(run: Run) -> str:
    parts = [run.device_kind.upper() or "Device unknown"]
    if run.summary.method == OWN_METRICS:
        parts += phrases(run.spec, ["precision", "weight_update"])
        parts += [f"script {digest[:12]}" for digest in [run.workload.script_digest] if digest]
    else:
        parts += [run.precision or "precision unknown"]
        parts += ["weight update" if run.spec.weight_update else "no weight update"]
        parts += [f"timed by {run.summary.method}"]
    if run.eco or run.card_setting:
        parts.append("eco" if run.eco else "set power limit or clocks")
    parts += sorted(phrases(run.spec, _NAMED_IF_SET))
    if run.workload.digest or run.workload.script_digest:  # its name may stand for several
        parts.append(run.topology_title)
    return " · ".join(parts)


def _table(runs: list[Run], by: RankedBy, name: str) -> Table:
    metric = runs[0].metrics[name].metric

    def rank(row: Ranked) -> tuple[bool, float, float]:
        figure = row.figure(by)
        sign = {RankedBy.VALUE: metric.better.sign, RankedBy.COST_PER_MILLION: -1}.get(by, 1)
        return figure is None, -sign * (figure or 0), -metric.better.sign * row.value

    imported = {run.device_model for run in runs if run.imported}
    alike = {card.model: card for card in Device.objects.filter(model__in=imported)}
    rows = [_row(run, name, run.device or alike.get(run.device_model)) for run in runs]
    best: dict[str | None, Ranked] = {}
    # A suspect result stands for its model only where there is no other.
    for row in sorted(rows, key=lambda row: (row.verdict == Verdict.SUSPECT, rank(row))):
        best.setdefault(row.device_model, row)
    return Table(
        about=_about(runs[0]),
        device_kind=runs[0].device_kind or None,
        unit=metric.unit,
        metric=metric,
        rows=sorted(best.values(), key=rank),
    )


def _row(run: Run, name: str, device: Device | None) -> Ranked:
    result = run.metrics[name]
    rate = result.value if result.metric.is_speed else None
    hourly, bought = (device.price, device.purchase_price) if device else (None, None)
    cards = run.spec.gpus if run.device_kind == "gpu" else 1
    return result_answer(
        run,
        Ranked,
        at=str(run.card_setting) if run.card_setting else "",
        value=result.value,
        margin=result.estimate.margin,
        throughput=rate,
        per_joule=run.summary.per_joule(result),
        cost_per_million=float(hourly * cards) * 1e6 / rate / HOUR if hourly and rate else None,
        per_price=1000 * rate / float(bought * cards) if bought and rate else None,
    )
