"""A built-in workload's own scripts under a test's driver, which can look into or spoil them."""

import json
import re
from dataclasses import dataclass, replace

from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.registry import BUILT_IN


@dataclass(frozen=True, kw_only=True)
class Driven(Workload):
    driver: str

    def stages(self, job):
        for stage in BUILT_IN[self.name].stages(replace(job, workload=BUILT_IN[self.name])):
            scripts = {"workload.py": self.driver, "built_in.py": stage.files["workload.py"]}
            yield replace(stage, files={**stage.files, **scripts})


def driven(name, driver):
    """The driver runs in place of the workload's script, which it can import as `built_in`."""
    return Driven(name=name, title=name, metrics=BUILT_IN[name].metrics, driver=driver)


def shown(log):
    """What drivers printed after "SHOWN", as JSON."""
    return [json.loads(text) for text in re.findall(r"SHOWN (.*)", log)]
