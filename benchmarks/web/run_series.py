"""A trial's telemetry as the run page's charts take it. `reached` gives, for a stream's name, how
many of its samples the browser has already."""

from collections.abc import Callable

from benchmarks.analysis import telemetry
from benchmarks.models import TelemetryBlock, Trial
from benchmarks.runner.spool import samples_of

_BUCKETS_FOR_SEVERAL = 100

Span = tuple[float, float] | None


def all_series(trial: Trial, reached: Callable[[str], int], span: Span = None) -> dict[str, object]:
    """The workload's own series, and the devices' readings."""
    steps, steps_end = TelemetryBlock.for_chart(trial, telemetry.STEPS, reached("steps"), span)
    requests, requests_end = TelemetryBlock.for_chart(
        trial, telemetry.REQUESTS, reached("requests"), span
    )
    return {
        **readings(trial, reached, span),
        "steps": steps,
        "steps_offset": steps_end,
        "requests": requests,
        "requests_offset": requests_end,
    }


def readings(trial: Trial, reached: Callable[[str], int], span: Span = None) -> dict[str, object]:
    """The first device's, with those of further cards in a list."""
    count = len(trial.device_ids)

    def of_card(position: int) -> dict[str, object]:
        offset, series = reached(samples_of(position)), telemetry.readings_of(position)
        columns, end = TelemetryBlock.for_chart(trial, series, offset, span)
        del columns["energy_j"]
        if count > 1:  # or the browser would draw too many points
            columns = telemetry.thin(columns, _BUCKETS_FOR_SEVERAL)
        return {"columns": columns, "offset": end, "replace": not offset}

    return {**of_card(0), "further_cards": [of_card(position) for position in range(1, count)]}
