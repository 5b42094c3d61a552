import importlib
from pathlib import Path

import pytest

from benchmarks.workloads import scripts


@pytest.fixture
def script(monkeypatch):
    """Call it with the name of a workload's script for that module, as a stack would import it."""
    monkeypatch.syspath_prepend(Path(scripts.__file__).parent)
    return importlib.import_module
