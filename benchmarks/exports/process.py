"""What an export's own process does. It reads the database, and writes into one folder."""

import os
import sys
from pathlib import Path

import django

from benchmarks.background.job_progress import report_progress

FILE = "file"


def export_into(folder: Path, export_id: int) -> None:
    from benchmarks.exports.writing import write_order
    from benchmarks.models import Export
    from benchmarks.models.transitions import one_moment

    unfinished = folder / "unfinished"
    with one_moment(), unfinished.open("wb") as file:
        if not (export := Export.objects.filter(pk=export_id).first()):
            return
        write_order(export.order, file, lambda share: report_progress(folder, share))
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(folder / FILE)


if __name__ == "__main__":
    os.nice(10)  # the portal's machine may be measuring too
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()
    export_into(Path(sys.argv[1]), int(sys.argv[2]))
