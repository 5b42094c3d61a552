"""Printing findings as they come, and ending with a block for a bug report."""

import json
import os
import platform
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from importlib import metadata

from benchmarks.checkup.cards import Survey, label
from benchmarks.checkup.findings import FAULT, NOTE, OK, Finding
from benchmarks.hardware import host
from benchmarks.wording import size

_PACKAGES = ("benchyard", "nvidia-ml-py", "torch")


class Report:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._findings: list[Finding] = []
        self._block: list[str] = []

    def add(self, findings: Iterable[Finding], *, private: bool = False) -> None:
        """A private finding may name a server or a folder, so the block has only its level."""
        for finding in findings:
            self._findings.append(finding)
            self._block.append(f"{finding.level:6}{finding.subject}" if private else str(finding))
            if not self._as_json:
                print(finding, flush=True)

    def finish(self, survey: Survey, *, full: bool) -> bool:
        """Returns whether nothing is at fault."""
        well = all(finding.level is not FAULT for finding in self._findings)
        block = "\n".join([*_system(survey), *self._block])
        for card in survey.cards:  # the block is meant to be posted in public
            if card.health and card.health.serial:
                block = block.replace(card.health.serial, "withheld")
        if self._as_json:
            findings = [{**asdict(one), "level": one.level.lower()} for one in self._findings]
            print(json.dumps({"ok": well, "findings": findings, "bug_report": block}, indent=2))
        elif full:
            print(f"\n{self._summary(survey)} For a bug report, paste this:\n\n```\n{block}\n```")
        return well

    def _summary(self, survey: Survey) -> str:
        levels = Counter(finding.level for finding in self._findings)
        ran = {one.device for one in self._findings if (one.subject, one.level) == ("Trial", OK)}
        cards = sum(label(card) in ran for card in survey.cards)
        gpus = f"GPUs that ran a trial: {cards} of {len(survey.cards)}"
        return f"Faults: {levels[FAULT]}. Notes: {levels[NOTE]}. {gpus}."


def _system(survey: Survey) -> Iterator[str]:
    yield ", ".join([f"Python {platform.python_version()}", *_versions()])
    place = "the host's process numbers" if host.sees_host_pids() else "in a container"
    yield f"{platform.platform()}, {place}, {'root' if os.geteuid() == 0 else 'not root'}"
    yield f"{host.cpu_model()}, {len(os.sched_getaffinity(0))} threads"
    for card in survey.cards:
        ranges, memory = card.ranges, size(card.memory_bytes or 0)
        clocks = [f"{one[0]}-{one[-1]} at {memory_mhz}" for memory_mhz, one in ranges.clocks_mhz]
        yield (
            f"{label(card)}: {card.model}, {memory}, capability {card.capability}, "
            f"limits {list(ranges.power_w)} W, clocks {clocks} MHz, base {ranges.base_mhz}"
        )


def _versions() -> Iterator[str]:
    for name in _PACKAGES:
        try:
            yield f"{name} {metadata.version(name)}"
        except metadata.PackageNotFoundError:
            continue
