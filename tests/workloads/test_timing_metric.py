"""The call with which a script reports a metric."""

import json
import math

import numpy as np
import pytest

from benchmarks.workloads.scripts import timing


@pytest.mark.parametrize("value", [12.5, 0, -3, np.float32(0.25), np.int64(7), np.array(1.5)])
def test_any_scalar_is_printed_as_a_metric_event(value, capsys):
    timing.metric("latency", value)
    line = capsys.readouterr().out
    assert line.startswith('{"event":')
    assert json.loads(line) == {"event": "metric", "name": "latency", "value": value}


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_value_that_is_not_finite_stops_the_script_by_the_metrics_name(value):
    with pytest.raises(ValueError, match="latency"):
        timing.metric("latency", value)
