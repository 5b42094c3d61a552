"""What a simulation's own process does. It reads and writes one folder, and no database."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.analysis import telemetry
from benchmarks.background.job_progress import report_progress

OPTIONS, JOBS, RESULTS = "options.json", "jobs.csv", "results.json"
_LATE_JOBS_KEPT = 100
_CHART_BUCKETS = 200


def simulate_in(folder: Path) -> None:
    from benchmarks.planner.jobs import read_jobs
    from benchmarks.planner.simulation import Cluster, simulate

    options, results = json.loads((folder / OPTIONS).read_text()), list[Mapping[str, object]]()
    jobs, cluster = read_jobs((folder / JOBS).read_bytes()), Cluster(**options["cluster"])

    def report(share: float) -> None:
        report_progress(folder, (len(results) + share) / len(options["policies"]))

    for policy in options["policies"]:
        plan = simulate(
            jobs, cluster, policy, dvfs=options["dvfs"], theta=options["theta"], progress=report
        )
        summary, (minutes, nodes) = plan.summary(), plan.nodes_powered()
        powered = telemetry.thin({"time": list(minutes), "nodes": list(nodes)}, _CHART_BUCKETS)
        late = summary["late_jobs"][:_LATE_JOBS_KEPT]
        results.append({**summary, "late_jobs": late, "nodes_powered": powered})
        _write(folder / f"{policy}.csv", plan.schedule_csv())
    _write(folder / RESULTS, json.dumps(results))


def _write(path: Path, text: str) -> None:
    draft = path.with_name("draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


if __name__ == "__main__":
    os.nice(19)  # the portal's machine may be measuring too
    simulate_in(Path(sys.argv[1]))
