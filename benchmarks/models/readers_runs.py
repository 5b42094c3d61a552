"""The queries that find a run for one reader, compiled once for each reader.

A run's page asks four times a second, and compiling these was about half of what that cost.
"""

from functools import lru_cache

from accounts.models import User
from benchmarks.access_policy import Reader
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.runs import Run
from benchmarks.models.trials import Trial


class RunQueries:
    """Each is given a `run`, and finds nothing if that run is hidden from the reader."""

    def __init__(self, reader: User) -> None:
        runs = Run.objects.visible_to(reader).filter(pk=Given("run")).order_by()
        trials = Trial.objects.filter(run__in=runs.values("pk"), pk=Given("trial")).order_by()
        self.for_display = Prepared(runs.for_display)
        self.id_alone = Prepared(lambda: runs.values_list("pk"))
        self.trials_devices = Prepared(lambda: trials.only("device", "further_devices"))


@lru_cache(maxsize=256)
def run_queries_for(reader: Reader) -> RunQueries:
    return RunQueries(reader.as_user())
