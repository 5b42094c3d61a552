"""The rules for registering a workload, with no portal."""

import pytest

from benchmarks.spec.problems import InvalidRequest
from benchmarks.workload_registration import Registration, read_entry

LATENCY = {"name": "latency_p99", "unit": "ms", "better": "lower"}
DEPTH = {"name": "depth", "kind": "integer", "default": 4}
SEARCH = {
    "name": "search",
    "stacks": ["python"],
    "command": "python3 workload.py --depth={depth}",
    "parameters": [DEPTH],
    "metrics": [LATENCY],
}
FORWARD = {"name": "forward_throughput", "unit": "tokens/s", "better": "higher"}


def read(**fields):
    return read_entry(Registration, SEARCH | fields)


def test_title_and_threshold_have_defaults():
    entry = read(name="beam_search")
    assert (entry.title, entry.metrics[0].threshold) == ("Beam search", 5)


@pytest.mark.parametrize(("written", "percent"), [("3%", 3), (" 0.5 % ", 0.5), ("2,5%", 2.5)])
def test_threshold_is_read_as_people_write_it(written, percent):
    assert read(metrics=[LATENCY | {"threshold": written}]).metrics[0].threshold == percent


@pytest.mark.parametrize(
    ("kind", "default", "kept"),
    [("integer", 0, "0"), ("number", 0.5, "0.5"), ("boolean", False, "false"), ("text", None, "")],
)
def test_zero_and_false_are_defaults_too(kind, default, kept):
    parameter = {"name": "depth", "kind": kind, "default": default}
    assert read(parameters=[parameter]).parameters[0].default == kept


def test_throughputs_may_be_declared_beside_other_metrics():
    assert [one.name for one in read(metrics=[LATENCY, FORWARD]).metrics] == [
        "latency_p99",
        "forward_throughput",
    ]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"name": "Search!"}, "name"),
        ({"stacks": []}, "stacks"),
        ({"comand": "run"}, "comand"),
        ({"command": "run {dept}"}, "command"),
        ({"script": "a\0b"}, "script"),
        ({"unit": "ms"}, "unit"),
        ({"precisions": ["fp32", "fp16"]}, "precisions"),
        ({"parameters": [DEPTH, DEPTH]}, "parameters"),
        ({"parameters": [DEPTH | {"default": 4.5}]}, "parameters.0.default"),
        ({"parameters": [DEPTH | {"maximum": float("inf")}]}, "parameters.0.maximum"),
        ({"parameters": [DEPTH | {"kind": "choice", "choices": ["4,5"]}]}, "parameters.0.choices"),
        ({"metrics": [LATENCY, LATENCY | {"unit": "s"}]}, "metrics"),
        ({"metrics": [{"name": "latency"}]}, "metrics.0.better"),
        ({"metrics": [LATENCY | {"treshold": "3%"}]}, "metrics.0.treshold"),
        ({"metrics": [LATENCY | {"unit": "m\ns"}]}, "metrics.0.unit"),
        *(
            ({"metrics": [LATENCY | {"threshold": wrong}]}, "metrics.0.threshold")
            for wrong in (3, 0.03, "0%", "100%", "nan%")
        ),
        *(
            ({"metrics": [LATENCY | {"name": taken}]}, "metrics.0.name")
            for taken in (
                "memory",
                "workload",
                "forward",
                "cost",
                "state",
                "energy_j",
                "metrics",
                "place",
            )
        ),
        ({"metrics": [FORWARD | {"better": "lower"}]}, "metrics.0.better"),
        ({"metrics": [FORWARD | {"unit": "ms"}]}, "metrics.0.unit"),
        (
            {"metrics": [FORWARD, FORWARD | {"name": "training_throughput", "unit": "a/s"}]},
            "metrics",
        ),
    ],
)
def test_broken_rule_names_its_field(fields, field):
    with pytest.raises(InvalidRequest) as refused:
        read(**fields)
    assert [problem.field for problem in refused.value.problems] == [field]
