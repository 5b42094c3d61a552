"""How a job's own process tells the portal how far it has come: through a file in its folder."""

from pathlib import Path

_PROGRESS = "progress"


def report_progress(folder: Path, share: float) -> None:
    draft = folder / f"{_PROGRESS}.draft"
    draft.write_text(str(share))
    draft.replace(folder / _PROGRESS)


def progress_in(folder: Path) -> float:
    try:
        return float((folder / _PROGRESS).read_text())
    except FileNotFoundError:
        return 0.0
