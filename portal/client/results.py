"""The commands that compare results, choose baselines and bring old logs."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks import wording
from portal.client import display
from portal.client.commands import AsJson, OfRun, connect, save
from portal.client.display import Document
from portal.client.errors import INCONCLUSIVE, REGRESSION
from portal.client.files import Part, content_of

RunId = Annotated[int, typer.Argument(metavar="RUN", min=1, help="A run's number.")]


def compare(
    numbers: Annotated[
        list[int], typer.Argument(metavar="ID...", help="Requests. The first is the reference.")
    ],
    run: OfRun = False,
    across: Annotated[str, typer.Option(help="The field to compare, such as stack; or all.")] = "",
    output: Annotated[
        str, typer.Option("--output", "-o", help="Save an html, xlsx, csv or json file.")
    ] = "",
    fail_on_regression: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression",
            help="Exit 3 if a run is clearly worse than its reference, and 4 if it cannot tell.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare requests or runs, matched by configuration. One request compares its own runs."""
    query = {"runs" if run else "requests": numbers, "across": across}
    compared = connect().get("comparison", **query) if fail_on_regression or not output else {}
    if output:
        ending = "" if Path(output).is_dir() else Path(output).suffix.lower()[1:]
        save(connect().download(f"comparison.{ending or 'xlsx'}", **query), Path(output), as_json)
    else:
        (display.as_json if as_json else _show)(compared)
    if fail_on_regression:
        raise typer.Exit(regression_status(compared))


def regression_status(compared: Document) -> int:
    """A run that was not compared may be the one that regressed."""
    standings = [run["against_reference"] for group in compared["groups"] for run in group["runs"]]
    regressed, unclear = standings.count("regression"), standings.count("unclear")
    unclear += len(compared["unmatched"]) + len(compared["left_out"])
    display.remark(
        f"{regressed:,} regressed, {standings.count('steady'):,} steady, {unclear:,} inconclusive."
    )
    if regressed:
        return REGRESSION
    return INCONCLUSIVE if unclear or not standings else 0


def _show(document: object) -> None:
    from benchmarks.analysis.regressions import in_figures
    from benchmarks.answers.results import Comparison

    compared = Comparison.model_validate(document)
    rows = [
        (
            *(run.id, run.title, run.device_model, run.stack, name),
            display.value_of(run.model_dump(include={"metrics"}), found.metric),
            *(f"run {reference.id}", in_figures(found), found.conclusion),
        )
        for reference, run in compared.pairs()
        for name, found in run.changes.items()
    ]
    header = (
        "Run",
        "What",
        "Device",
        "Stack",
        "Metric",
        "Value",
        "Against",
        "Change",
        "Conclusion",
    )
    if compared.groups:
        display.table(header, rows)
    else:
        print("No two results match.")
    for reference, run in compared.pairs():
        lines = [f"\nRun {reference.id} → run {run.id}", run.outcome, *run.cautions]
        if run.unlike:
            lines.insert(1, f"Unlike in {'; '.join(run.unlike)}.")
        lines += (
            f"{label}: {' → '.join(map(wording.fact, pair))}" for label, pair in run.why.rows()
        )
        print("\n  ".join(lines))
    if compared.across not in (None, "all", *compared.varying):
        display.remark(f"These runs do not differ in {compared.across}.")
    for lone in compared.unmatched:
        display.remark(f"Run {lone.id} has no match: {lone.title}")
    for one in compared.left_out:
        display.remark(f"Run {one.id} is left out. {one.why}")


def baseline(number: RunId, as_json: AsJson = False) -> None:
    """Make a run the baseline of its configuration on its card. This accepts a regression."""
    run = connect().post(f"runs/{number}/baseline")
    if as_json:
        display.as_json(run)
    else:
        print(f"Run {number} is now the baseline of {run['title']}, on {run['device']}.")


def import_logs(
    files: Annotated[list[Path], typer.Argument(help="Plain text or gzip.")],
    name: Annotated[str, typer.Option(help="A name for the imported request.")] = "",
    topology: Annotated[str, typer.Option(help="The built-in network that the logs are of.")] = "",
    workload: Annotated[str, typer.Option(help="Another name for --topology.")] = "",
    gpu_model: Annotated[str, typer.Option(help="The card, or cpu, where a log has none.")] = "",
    batch_size: Annotated[str, typer.Option(help="The batch size, where a log has none.")] = "",
    precision: Annotated[str, typer.Option(help="The precision, where a log has none.")] = "",
    date: Annotated[str, typer.Option(help="The day, as YYYY-MM-DD, where a log has none.")] = "",
    private: Annotated[bool, typer.Option("--private", help="Make the import private.")] = False,
    as_json: AsJson = False,
) -> None:
    """Import the logs of other benchmarks: any that read-log reads."""
    from benchmarks.log_readers import MAX_LOG_BYTES

    told = {"name": name, "topology": topology, "gpu_model": gpu_model, "batch_size": batch_size}
    told |= {"workload": workload, "precision": precision, "date": date, "private": str(private)}
    parts: list[Part] = [(field, text.encode(errors="replace")) for field, text in told.items()]
    parts += (("file", (_plain(path.name), content_of(path, MAX_LOG_BYTES))) for path in files)
    (display.as_json if as_json else display.request)(connect().post("imports", parts))


def _plain(name: str) -> str:
    return name.encode(errors="replace").decode()
