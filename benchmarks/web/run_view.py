"""What a run's page shows, and what is new on it since the browser last asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.http import HttpRequest
from django.template.loader import render_to_string
from pydantic_core import to_jsonable_python

from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.analysis.fingerprints import environment_rows
from benchmarks.analysis.intervals import MetricResult
from benchmarks.analysis.measurements import OWN_METRICS
from benchmarks.analysis.summaries import PhaseSummary
from benchmarks.answers.cards import Peak
from benchmarks.dispatch.queue_forecast import Expectation, expectation_of
from benchmarks.metrics import TIMED_PHASES, Metric
from benchmarks.models import (
    AssetCopy,
    Checkout,
    Chunk,
    InstallState,
    PackageList,
    Purpose,
    Run,
    State,
    Trial,
    clock,
)
from benchmarks.models.assets import copies_awaited
from benchmarks.models.baselines import baseline_for
from benchmarks.models.checkouts import checkout_of, preparation_log
from benchmarks.models.run_queries import trials_with_metrics
from benchmarks.reports.peaks import peaks_of
from benchmarks.reports.runs import doubt_answers
from benchmarks.runner.spool import LOG
from benchmarks.runner.timeline import MEASURE
from benchmarks.web.query import number_in
from benchmarks.web.run_cards_view import RunCardsView
from benchmarks.web.run_series import all_series
from benchmarks.web.serving import LatencyRow, latency_rows

PARTS = ("heading", "status", "result", "log_links", "details")
_LOG_TAIL_BYTES = 64 * 2**10
_LAYERS_SHOWN = 15
_TRIAL_COLUMNS = 3


@dataclass(frozen=True)
class Figure:
    """A metric, with what follows from it for a rate."""

    result: MetricResult
    phase: PhaseSummary | None
    step_s: float | None
    tflops: float | None
    per_joule: float | None
    peak: Peak | None


class RunView:
    def __init__(self, http: HttpRequest, run: Run) -> None:
        self._http, self.run = http, run
        self.trials = run.all_trials
        self.may_cancel = access_policy.may_manage(signed_in(http), run.request)
        # Of those that count, one that shows what made the run suspect.
        doubted = {number for doubt in run.doubts for number in doubt.trials}
        counted = [trial for trial in self.trials if trial.counts]
        self.measured = min(counted, key=lambda trial: trial.number not in doubted, default=None)
        self.active = next((trial for trial in self.trials if trial.is_open), None)
        # The trial whose log and charts are shown.
        number = number_in(http, "trial")
        asked = next((trial for trial in self.trials if trial.number == number), None)
        measuring = self.active if self.active and self.active.purpose == Purpose.MEASURE else None
        self.trial: Trial | None = (
            asked or measuring or self.measured or next(reversed(self.trials), None)
        )
        if run.state == State.PREPARING and not (asked or self.measured):
            self.trial = None
        self.cards = RunCardsView(run, self.trial, self.measured)

    @property
    def title(self) -> str:
        percent = "" if self.percent is None else f" {self.percent}%"
        return f"{self.run.state.capitalize()}{percent} · {self.run} · Benchyard"

    @property
    def percent(self) -> int | None:
        fraction = self.active.progress.get("fraction") if self.active else None
        return None if fraction is None else int(100 * fraction)

    @cached_property
    def fetching(self) -> AssetCopy | None:
        """The model or data set that it waits for, once its stack is installed."""
        keys = self.run.demand.get("assets")
        if self.run.state != State.PREPARING or not (keys and (install := self.run.install)):
            return None
        awaited = copies_awaited(keys, install.host_id)
        begun = (one for one in awaited if one.started_at or install.state == InstallState.READY)
        return next(begun, None)

    @cached_property
    def checkout(self) -> Checkout | None:
        """The set-up of its commit that it waits for."""
        found = checkout_of(self.run) if self.run.state == State.PREPARING else None
        return found if found and found.is_open else None

    @property
    def install_step(self) -> str:
        return preparation_log(self.run).strip().rpartition("\n")[2][:160]

    @property
    def install_seconds(self) -> float | None:
        started = self.run.install and self.run.install.started_at
        return (clock.now() - started).total_seconds() if started else None

    @property
    def figures(self) -> list[Figure]:
        run, seen = self.run, self.measured and self.measured.measurement
        peaks = peaks_of(run)
        return [
            Figure(
                result=result,
                phase=run.summary.phase(result.metric.phase),
                step_s=seen.items_per_step / result.value
                if seen and result.metric.phase and seen.method != OWN_METRICS
                else None,
                tflops=run.tflops(result.metric.phase),
                per_joule=run.summary.per_joule(result),
                peak=peaks.get(result.metric.name),
            )
            for result in run.metrics.values()
        ]

    @cached_property
    def latencies(self) -> list[LatencyRow]:
        return latency_rows(self.run.metrics)

    @property
    def headline_figures(self) -> list[Figure]:
        """Those that are not in the table of `latencies`."""
        in_table = [result for row in self.latencies for result in row.results]
        return [figure for figure in self.figures if figure.result not in in_table]

    @cached_property
    def trial_columns(self) -> list[Metric]:
        """Asking for them reads the trials' metrics, which a poll of the progress does not need."""
        trials_with_metrics(self.trials)
        return [result.metric for result in self.run.metrics.values()][:_TRIAL_COLUMNS]

    @cached_property
    def baseline(self) -> Run | None:
        return baseline_for(self.run) if self.run.state == State.SUCCEEDED else None

    @property
    def is_pinned_baseline(self) -> bool:
        return self.baseline == self.run and self.run.pinned_at is not None

    @cached_property
    def expectation(self) -> Expectation | None:
        return expectation_of(self.run)

    @property
    def search(self) -> Trial | None:
        found = (
            t for t in self.trials if t.purpose == Purpose.SEARCH and t.state == State.SUCCEEDED
        )
        return next(found, None)

    @property
    def package_count(self) -> int:
        digest = self.trial.environment.get("stack_digest") if self.trial else None
        listed = PackageList.objects.filter(pk=digest).first()
        return len(listed.packages) if listed else 0

    @property
    def environment(self) -> Sequence[tuple[str, object]]:
        return environment_rows(self.trial.environment) if self.trial else []

    @cached_property
    def profile(self) -> Trial | None:
        return next(
            (t for t in reversed(self.trials) if t.purpose in (Purpose.PROFILE, Purpose.IMPORTED)),
            None,
        )

    @property
    def slowest_layers(self) -> list[dict[str, object]]:
        layers = self.profile.slowest_first if self.profile else []
        total_s = sum(layer["step_s"] for layer in layers) or 1
        return [
            {**layer, "ms": 1000 * layer["step_s"], "percent": 100 * layer["step_s"] / total_s}
            for layer in layers[:_LAYERS_SHOWN]
        ]

    def news(self) -> dict[str, object]:
        """What has changed since the browser last asked. The run was read first, so if it has
        ended, its log and telemetry are complete."""
        source = self.trial.job if self.trial else "install"
        continues = self._http.GET.get("source") == source

        def reached(stream: str) -> int:
            return (number_in(self._http, stream) or 0) if continues else 0

        unchanged = self.active and self._http.GET.get("stage") == self._stage
        return {
            "stage": self._stage,
            "title": self.title,
            "open": self.run.is_open,
            "parts": {
                name: render_to_string(f"runs/_{name}.html", {"view": self}, self._http)
                for name in (["status"] if unchanged else PARTS)
            },
            "source": source,
            "running_trial": self.trial.pk if self.trial and self.trial.is_open else None,
            "log": self._log(reached("log")),
            "telemetry": self._telemetry(reached),
        }

    @cached_property
    def _stage(self) -> str:
        """While this stays the same, a running trial changes only its progress and its streams."""
        trials = [(t.pk, t.state, t.cancel_asked, len(t.environment)) for t in self.trials[-1:]]
        return f"{self.run.state} {self.run.request.cost} {trials}"

    def _log(self, offset: int) -> dict[str, object]:
        if self.trial is None:
            text = preparation_log(self.run)
            return {"text": text[-_LOG_TAIL_BYTES:], "offset": 0, "replace": True}
        start = max(offset, Chunk.size(self.trial, LOG) - _LOG_TAIL_BYTES)
        data = b"".join(Chunk.read(self.trial, LOG, start))
        text = data.decode(errors="replace")
        if start > offset:
            text = "[Earlier lines are in the raw log.]\n" + text.partition("\n")[2]
        return {"text": text, "offset": start + len(data), "replace": start > offset or not offset}

    def _telemetry(self, reached: Callable[[str], int]) -> dict[str, object] | None:
        if self.trial is None:
            return None
        return {
            **all_series(self.trial, reached),
            "replace_steps": not reached("steps"),
            "replace_requests": not reached("requests"),
            "card_names": [card.name for card in self.cards.shown]
            if len(self.trial.cards_read) > 1
            else [],
            "doubts": to_jsonable_python(doubt_answers(self.trial.doubts)),
            "phases": [
                {**p, "timed": p["name"] in (*TIMED_PHASES, MEASURE)} for p in self.trial.phases
            ],
        }

    def detail(self) -> dict[str, object]:
        """For a chart that has been zoomed. The bounds are in milliseconds."""
        start_s, end_s = ((number_in(self._http, name) or 0) / 1000 for name in ("from", "to"))
        return all_series(self.trial, lambda _: 0, span=(start_s, end_s)) if self.trial else {}
