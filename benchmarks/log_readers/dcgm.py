"""The output of `dcgmi diag -j`, of DCGM 2 to 4: a run for each GPU."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from benchmarks.log_readers.json_documents import validated
from benchmarks.log_readers.lines import BadLog
from benchmarks.log_readers.logged_run import LoggedRun, is_measure
from benchmarks.reasons import Reason
from benchmarks.workloads.failures import readable
from benchmarks.workloads.logged_only import DCGM_DIAGNOSTIC

METHOD = "dcgmi diag"
ROOTS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")  # from version 4, and before it

_MOST_GPUS, _MOST_TESTS = 64, 100
# What a test's remarks say, with the factor to Benchyard's unit.
_FIGURES = {
    "upload_bandwidth": (re.compile(r"Host to GPU bandwidth:\s*(\d+\.?\d*) GB/s"), 1),
    "download_bandwidth": (re.compile(r"GPU to Host bandwidth:\s*(\d+\.?\d*) GB/s"), 1),
    "compute": (re.compile(r"calculated at approximately (\d+\.?\d*) gigaflops"), 0.001),
}
_OF_A_GPU = re.compile(r"\bGPU (\d+) ")
# By PCI device id, as NVML names them.
_MODELS = {
    **{"2901": "NVIDIA B200", "2335": "NVIDIA H200", "2330": "NVIDIA H100 80GB HBM3"},
    **{"2331": "NVIDIA H100 PCIe", "2321": "NVIDIA H100 NVL", "26b9": "NVIDIA L40S"},
    **{"20b0": "NVIDIA A100-SXM4-40GB", "20b2": "NVIDIA A100-SXM4-80GB", "1eb8": "Tesla T4"},
    **{"20b5": "NVIDIA A100 80GB PCIe", "20f1": "NVIDIA A100-PCIE-40GB", "27b8": "NVIDIA L4"},
}


class _Message(BaseModel):
    warning: str = ""


class _Result(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    gpus: str = Field("", validation_alias=AliasChoices("entity_id", "gpu_id", "gpu_ids"))
    entity_group: str = "GPU"
    status: str = Field("", pattern="(?i)^(pass|fail|warn|skip|not[ _]run|)$")
    warnings: str | list[str | _Message] | None = None
    info: str | list[str] | None = None

    @property
    def complaints(self) -> str:
        each = [self.warnings] if isinstance(self.warnings, str) else self.warnings or []
        return " ".join(one if isinstance(one, str) else one.warning for one in each)


class _Test(BaseModel):
    name: str
    results: list[_Result] = []
    test_summary: _Result | None = None


class _Category(BaseModel):
    tests: list[_Test | None] = []


class _Entity(BaseModel, coerce_numbers_to_str=True):
    entity_id: str
    serial_num: str = ""
    device_id: str = ""


class _Group(BaseModel):
    entity_group: str = "GPU"
    entities: list[_Entity] = []


class _Report(BaseModel, coerce_numbers_to_str=True):
    """Versions put the same facts at the top, under the root or under "metadata"."""

    test_categories: list[_Category | None] = []
    runtime_error: str = ""
    version: str = ""
    driver: str = Field("", alias="Driver Version Detected")
    device_ids: list[str] = Field([], alias="GPU Device IDs")
    serials: dict[str, str] | list[str] | None = Field(None, alias="GPU Device Serials")
    entity_groups: list[_Group] = []


class _Outcome(NamedTuple):
    test: str
    result: _Result


def read(document: dict[str, object]) -> Iterator[LoggedRun]:
    if not (root := next((name for name in ROOTS if name in document), None)):
        return
    facts = dict(document)
    for part in (document.get("metadata"), document[root]):
        facts |= part if isinstance(part, dict) else {}
    report = validated(_Report, facts, "dcgmi diag -j")
    by_gpu = _by_gpu(report)
    if len(by_gpu) > _MOST_GPUS:
        raise BadLog(f"A diagnostic may have {_MOST_GPUS} GPUs.")
    for gpu, outcomes in by_gpu.items():
        yield _judged(_described(report, gpu, outcomes), outcomes, gpu, report.runtime_error)


def _by_gpu(report: _Report) -> dict[str, list[_Outcome]]:
    """A result of the whole host, or a failure that names no GPU, counts for every GPU."""
    tests = [test for one in report.test_categories if one for test in one.tests if test]
    if len(tests) > _MOST_TESTS or any(len(test.results) > 2 * _MOST_GPUS for test in tests):
        raise BadLog(f"A diagnostic may have {_MOST_TESTS} tests of {_MOST_GPUS} GPUs.")
    found: dict[str, list[_Outcome]] = defaultdict(list)
    shared = []
    for test in tests:
        summary, statuses = test.test_summary, {one.status.lower() for one in test.results}
        unexplained = [summary] if summary and summary.status.lower() not in statuses else []
        for result in (*test.results, *unexplained):
            gpus = re.findall(r"\d{1,4}", result.gpus[:400]) if result.entity_group == "GPU" else []
            for gpu in gpus:
                found[gpu].append(_Outcome(test.name, result))
            if not gpus:
                shared.append(_Outcome(test.name, result))
    return {gpu: [*shared, *found[gpu]] for gpu in sorted(found, key=int)} or {"": shared}


def _described(report: _Report, gpu: str, outcomes: list[_Outcome]) -> LoggedRun:
    groups = (group for group in report.entity_groups if group.entity_group == "GPU")
    entities = (one for group in groups for one in group.entities if one.entity_id == gpu)
    serial = report.serials.get(gpu, "") if isinstance(report.serials, dict) else ""
    device_id = report.device_ids[0] if len(set(report.device_ids)) == 1 else ""
    entity = next(entities, _Entity(entity_id=gpu, serial_num=serial, device_id=device_id))
    facts = {"gpu": gpu, "serial": entity.serial_num, "pci_device_id": entity.device_id}
    facts |= {"driver": report.driver, "dcgm": report.version}
    tests = [
        {"name": one.test, "results": [one.result.model_dump(exclude_defaults=True)]}
        for one in outcomes
    ]
    return LoggedRun(
        framework="other",
        method=METHOD,
        topology=DCGM_DIAGNOSTIC.name,
        could_be=(),
        label=f"GPU {gpu}" if gpu else "",
        device_kind="gpu",
        device_model=_MODELS.get(entity.device_id.lower(), ""),
        gpus=1,
        metrics={},
        environment={name: readable(value) for name, value in facts.items() if value},
        text=json.dumps({**facts, "tests": tests}, indent=2) + "\n",  # its own part of the file
    )


def _judged(run: LoggedRun, outcomes: list[_Outcome], gpu: str, error: str) -> LoggedRun:
    by_status = defaultdict(list)
    for one in outcomes:
        by_status[one.result.status.lower()].append(one)
    failed, warned, passed = (by_status.pop(status, []) for status in ("fail", "warn", "pass"))
    notes = [readable(f"{one.test}: {one.result.complaints or 'a warning'}") for one in warned]
    if skipped := dict.fromkeys(one.test for each in by_status.values() for one in each):
        notes.append(readable(f"Not run: {', '.join(skipped)}."))
    counts = {"failed_tests": failed, "warnings": warned, "passed_tests": passed}
    metrics = {name: float(len(each)) for name, each in counts.items()} | _figures(outcomes, gpu)
    run = replace(run, metrics=metrics, notes=notes)
    if failed:
        said = [readable(f"{one.test}: {one.result.complaints or 'failed'}") for one in failed]
        reason, notes = Reason.FAILED_DIAGNOSTIC.value, [*said[1:], *notes]
        return replace(run, state="failed", reason=reason, detail=said[0], notes=notes)
    if error or not (passed or warned):
        reason = (Reason.WORKLOAD_ERROR if error else Reason.INCOMPLETE).value
        return replace(run, state="failed", reason=reason, detail=readable(error or "No test ran."))
    return run


def _figures(outcomes: list[_Outcome], gpu: str) -> dict[str, float]:
    figures = {}
    for one in outcomes:
        info = one.result.info or []
        for remark in re.split(r", (?=GPU \d)", info) if isinstance(info, str) else info:
            named = _OF_A_GPU.search(remark)
            for name, (pattern, factor) in _FIGURES.items():
                found = pattern.search(remark)
                if found and (not named or named[1] == gpu) and is_measure(float(found[1])):
                    figures[name] = float(found[1]) * factor
    return figures
