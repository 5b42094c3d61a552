"""Making the queued exports, and removing those that have expired."""

from benchmarks.background.job_runner import JobRunner
from benchmarks.exports import process
from benchmarks.models import Export, State, clock
from benchmarks.models.exports import KEPT_FOR, exports_folder


class Exporter(JobRunner[Export]):
    def __init__(self) -> None:
        super().__init__("The exporter", Export, process.__name__)

    def finish(self, job: Export) -> None:
        expires_at = clock.now() + KEPT_FOR
        if (written := self.folder / process.FILE).exists():
            job.path.parent.mkdir(mode=0o700, exist_ok=True)
            written.replace(job.path)
            job.move(State.SUCCEEDED, progress=1, expires_at=expires_at)
        else:
            why = "The file could not be written. The portal's output may say why."
            job.move(State.FAILED, detail=why, expires_at=expires_at)


def remove_expired_exports() -> None:
    files = list(exports_folder().glob("*"))  # first, so that a file that comes meanwhile stays
    Export.objects.filter(expires_at__lte=clock.now()).delete()
    kept = set(Export.objects.values_list("stored_name", flat=True))
    for file in files:
        if file.name not in kept:
            file.unlink(missing_ok=True)
