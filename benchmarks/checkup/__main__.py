"""`doctor --full` for a machine without Benchyard's dependencies: python3 -m benchmarks.checkup"""

import argparse
import os
import site
import sys
from importlib.util import find_spec
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(
        "python3 -m benchmarks.checkup",
        description="Runs short trials on each idle device, and checks the readings against "
        "nvidia-smi. It changes no setting, and exits 1 on a fault.",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    as_json = parser.parse_args().json
    if sys.version_info[:2] < (3, 11):  # noqa: UP036 (no installer has checked it here)
        parser.error("it needs Python 3.11 or newer")
    if not find_spec("pynvml"):
        parser.error("it needs nvidia-ml-py: python3 -m pip install nvidia-ml-py")

    from benchmarks.checkup.cards import Survey
    from benchmarks.checkup.devices import Checkup
    from benchmarks.checkup.report import Report
    from benchmarks.checkup.trials import Stack

    pytorch = Stack("PyTorch", "pytorch", sys.executable, environment=_own_python_path())
    stack = pytorch if find_spec("torch") else None
    report, survey = Report(as_json=as_json), Survey()
    report.add(survey.examine())
    report.add(Checkup(survey, ["local"], lambda *_: stack).examine())
    return 0 if report.finish(survey, full=True) else 1


def _own_python_path() -> dict[str, str]:
    """A workload has another home and environment, and would miss packages found through them."""
    folders = os.environ.get("PYTHONPATH", "").split(":")
    folders += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    found = [str(Path(one).resolve()) for one in folders if one and Path(one).is_dir()]
    return {"PYTHONPATH": ":".join(found)} if found else {}


if __name__ == "__main__":
    sys.exit(main())
