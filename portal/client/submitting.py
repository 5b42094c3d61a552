"""`benchyard submit` and `benchyard check`."""

import secrets
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchmarks.spec import dates, values
from benchmarks.spec.files.limits import MAX_FILE_BYTES
from benchmarks.spec.problems import InvalidRequest, unknown
from portal.client import display
from portal.client.commands import AsJson, connect
from portal.client.display import Document
from portal.client.errors import FAILED, INCONCLUSIVE, INTERRUPTED, REGRESSION, BadInput, OutOfTime
from portal.client.field_options import PANEL, Arguments, parts_of, with_field_options
from portal.client.files import content_of
from portal.client.scaling import show_results
from portal.client.waiting import wait_for
from portal.config import max_runs

if TYPE_CHECKING:
    from portal.client.connection import Portal

_FILE = typer.Argument(help="XML, YAML, JSON, CSV or xlsx. A dash reads standard input.")
_CHECKED_FILE = typer.Argument(help="A request as `submit` takes it, or a project's manifest.")
PATIENCE_TO_SUBMIT_S = 60


@with_field_options()
def submit(
    file: Annotated[Path | None, _FILE] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the end. Exits 1 unless every run succeeds.")
    ] = False,
    timeout: Annotated[
        str, typer.Option(help="Wait so long, such as 30m, then exit 4. The request goes on.")
    ] = "",
    fail_on_regression: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression",
            help="Wait, with --repeats auto. Exits 3 on a regression, and 4 if it cannot tell.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and the quote. Submit nothing.")
    ] = False,
    preset: Annotated[str, typer.Option(help="Start from the preset with this name.")] = "",
    key: Annotated[
        str, typer.Option(help="An idempotency key: the same key never submits twice.")
    ] = "",
    as_json: AsJson = False,
    prototxt: Annotated[
        Path | None, typer.Option(help="A Caffe model's file.", rich_help_panel=PANEL)
    ] = None,
    args: Arguments = None,
    **fields: list[str] | None,
) -> None:
    """Submit a request. Options override the file's fields, and a LIST such as 32,64 sweeps."""
    parts = parts_of(fields, args or [])
    for name, path in (("file", file), ("prototxt", prototxt)):
        if path:
            parts.append((name, (f"request{path.suffix}", content_of(path, MAX_FILE_BYTES))))
    if not (parts or preset):
        raise BadInput("Give a file, a --preset, or fields: --framework caffe --topology lenet")
    if fail_on_regression and not fields["repeats"]:
        parts.append(("repeats", b"auto"))
    limit_s, wait = timeout_seconds(timeout), wait or bool(timeout) or fail_on_regression
    portal = connect()
    portal.patience_s = PATIENCE_TO_SUBMIT_S if wait else 0
    saved = f"presets/{_preset_id(portal, preset)}" if preset else ""
    if dry_run:
        quote = portal.post(f"{saved}/quote" if saved else "quotes", parts)
        display.remarks(quote)
        (display.as_json if as_json else display.quote)(quote)
        return
    route, key = f"{saved}/submit" if saved else "requests", key or secrets.token_hex(16)
    request = portal.post(route, parts, key, runs=not wait)
    display.remarks(request)
    if not wait:
        (display.as_json if as_json else display.request)(request)
        return
    ended = _wait(portal, request, limit_s, as_json)
    doubts = {doubt["reason"] for run in ended["runs"] for doubt in run["doubts"]}
    if ended["counts"].keys() != {"succeeded"} or "wrong_results" in doubts:
        raise typer.Exit(FAILED)
    raise typer.Exit(_judged(ended["runs"]) if fail_on_regression else 0)


def _judged(runs: list[Document]) -> int:
    standings = Counter(run["standing"] for run in runs)
    said = {
        "regression": "regressed",
        "steady": "steady",
        "baseline": "without a baseline until now",
    }
    parts = (f"{count:,} {said.get(name, 'inconclusive')}" for name, count in standings.items())
    display.remark(f"Against the baselines: {', '.join(parts)}.")
    if standings["regression"]:
        return REGRESSION
    return 0 if standings.keys() == {"steady"} else INCONCLUSIVE


def _wait(portal: "Portal", request: Document, limit_s: float, as_json: bool) -> Document:
    """Returns the request once it has ended."""
    number, status = request["id"], 0
    goes_on = f"Request {number} goes on. To stop it: benchyard cancel {number}"
    display.remark(f"Submitted request {number}: {request['url']}")
    portal.patience_s, portal.deadline = float("inf"), time.monotonic() + limit_s
    try:
        wait_for(portal, number)
    except KeyboardInterrupt:
        display.remark(goes_on)
        raise typer.Exit(INTERRUPTED) from None
    except OutOfTime:
        display.remark(f"The time is up. {goes_on}")
        portal.patience_s, status = 0, INCONCLUSIVE
    portal.deadline = float("inf")
    try:
        ended = portal.get(f"requests/{number}")
    except BadInput:
        if not status:
            raise
        raise typer.Exit(status) from None
    display.remarks(
        {"notes": [n for n in ended["notes"] if n not in request["notes"]], "left_out": []}
    )
    show_results(portal, ended, as_json)
    if status:
        raise typer.Exit(status)
    return ended


def check(file: Annotated[Path, _CHECKED_FILE] = Path("benchyard.yaml")) -> None:
    """Check a request file or a project's benchyard.yaml, and print it as JSON. Needs no portal."""
    from benchmarks.repositories.manifest import MANIFEST
    from portal.client.manifests import check_manifest, is_manifest

    file = file / MANIFEST if file.is_dir() else file
    content = content_of(file, MAX_FILE_BYTES)
    (check_manifest if is_manifest(file, content) else _check_request)(file, content)


def _check_request(file: Path, content: bytes) -> None:
    """Prints the runs that it expands to."""
    from benchmarks.scheduling.abilities import objection_anywhere
    from benchmarks.spec.files.reading import read_file
    from benchmarks.spec.parsing import parse_request
    from benchmarks.spec.planned import LeftOut, by_reason, none_left

    try:
        given = read_file(content, file.name)
        spec = parse_request(given, max_runs=max_runs())
        judged = [(run, objection_anywhere(run)) for run in spec.runs]
        left_out = [
            *spec.left_out,
            *(LeftOut(run, replace(p, message=f"{p.message}.")) for run, p in judged if p),
        ]
        if not (runs := [run for run, problem in judged if not problem]):
            raise none_left(left_out)
    except InvalidRequest as error:
        raise BadInput("\n".join(f"{p.field}: {p.text}" for p in error.problems)) from None
    display.remarks({"notes": spec.notes, "left_out": by_reason(left_out)})
    terms = {  # a deadline gets no offset that it lacks: only a portal knows the user's zone
        "private": spec.terms.private,
        "team": spec.terms.team or None,
        "queue": spec.terms.queue,
        "pool": spec.terms.pool or None,
        "deadline": spec.terms.deadline and dates.as_iso(values.text(spec.asked["deadline"])),
        "budget": None if spec.terms.budget is None else float(spec.terms.budget),
    }
    display.as_json(
        [
            {**run.as_answered(), "name": run.name or spec.terms.name or None, **terms}
            for run in runs
        ]
    )


def timeout_seconds(timeout: str) -> float:
    try:
        return values.duration(timeout).total_seconds() if timeout else float("inf")
    except ValueError as error:
        raise BadInput(f"--timeout: {error}") from None


def _preset_id(portal: "Portal", name: str) -> int:
    """The user's own preset comes before those that their teams share under the same name."""
    presets = portal.get_list("presets")
    found = [one for one in presets if one["name"].lower() == name.lower()]
    if len(found) > 1:
        address = portal.get("account")["email"]
        found = [one for one in found if one["owner"] == address] or found
    if not found:
        raise BadInput(unknown("preset", name, [one["name"] for one in presets]))
    if len(found) > 1:
        owners = " and ".join(one["owner"] for one in found)
        raise BadInput(
            f'{owners} each share a preset named "{name}". Ask one of them to rename it.'
        )
    return int(found[0]["id"])
