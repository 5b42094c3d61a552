"""The commands that look at requests and devices."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from portal.client import display
from portal.client.errors import BadInput
from portal.client.files import write_file
from portal.client.logs import copy_log, follow_log
from portal.client.scaling import show_results

if TYPE_CHECKING:
    from portal.client.connection import Download, Portal

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for a script.")]
Id = Annotated[int, typer.Argument(metavar="ID", min=1, help="A request's number.")]
OfRun = Annotated[bool, typer.Option("--run", help="ID is a run's number.")]

State = StrEnum("State", ["queued", "running", "succeeded", "failed", "cancelled"])
Format = StrEnum("Format", ["xlsx", "html", "csv", "json", "yaml"])


def connect() -> "Portal":
    from portal.client.connection import Portal

    return Portal()


def list_requests(
    search: Annotated[str, typer.Argument(help="Words in a request's name or owner.")] = "",
    everyone: Annotated[bool, typer.Option("--all", help="List other people's too.")] = False,
    state: Annotated[
        list[State] | None, typer.Option(help="Only this state. May be repeated.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List your requests, newest first."""
    owner = "" if everyone else "me"
    found = list(connect().items("requests", limit + 1, q=search, owner=owner, state=state))
    if as_json:
        display.as_json(found[:limit])
    elif found:
        display.requests(found[:limit])
    else:
        display.remark("No request was found.")
    if found[limit:]:
        display.remark("There are older ones; --limit shows more.")


def show(number: Id, run: OfRun = False, as_json: AsJson = False) -> None:
    """Show a request with its runs and results, or one run with its trials."""
    portal = connect()
    document = portal.get(_route(number, run))
    if run:
        (display.as_json if as_json else display.run)(document)
        return
    if not as_json:
        display.remarks(document)
    show_results(portal, document, as_json)


def logs(
    number: Id,
    run: OfRun = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Follow the log to its end.")
    ] = False,
    trial: Annotated[int | None, typer.Option(min=1, help="This trial, not the latest.")] = None,
) -> None:
    """Print the log of each run of a request, or of one run."""
    portal = connect()
    document = portal.get(_route(number, run))
    portal.patience_s = float("inf") if follow else 0
    for one in (runs := [document] if run else document["runs"]):
        if len(runs) > 1:
            print(f"==> Run {one['id']}: {one['title']} <==", flush=True)
        if follow:
            follow_log(portal, one["id"], trial)
        elif not copy_log(portal, one["id"], trial):
            display.remark(f"Run {one['id']} is {one['state']}, and has no log.")


def cancel(number: Id, run: OfRun = False, as_json: AsJson = False) -> None:
    """Cancel what is left of a request, or one run. Results so far are kept."""
    document = connect().post(f"{_route(number, run)}/cancel", runs=as_json)
    what, state = f"{'Run' if run else 'Request'} {number}", document["state"]
    if as_json:
        display.as_json(document)
    elif state in ("succeeded", "failed"):
        print(f"{what} had already {state}.")
    else:
        print(f"{what} is {'cancelled' if state == 'cancelled' else 'being stopped'}.")


def download(
    number: Id,
    output: Annotated[
        str,
        typer.Option("--output", "-o", help="A file or a folder. A dash is standard output."),
    ] = ".",
    kind: Annotated[
        Format | None,
        typer.Option("--format", help="By default the output's suffix, or else xlsx."),
    ] = None,
    run: Annotated[
        bool, typer.Option("--run", help="ID is a run's number: get its profile.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Save a request's results or report, or the YAML file that submits it again."""
    target = Path(output)
    if output.endswith("/") and not target.is_dir():
        raise BadInput(f"There is no folder {output}.")
    ending = "" if target.is_dir() else target.suffix.lower()[1:].replace("yml", "yaml")
    if not (kind or run or ending in ("", *Format)):
        raise BadInput(f"There is no format {ending}. Choose from: {', '.join(Format)}.")
    chosen = kind or ending or "xlsx"
    file = connect().download(
        f"{_route(number, run)}/{'profile.zip' if run else f'export.{chosen}'}"
    )
    save(file, target, as_json)


def save(file: "Download", target: Path, as_json: bool) -> None:
    if str(target) == "-":
        sys.stdout.buffer.write(file.content)
        return
    target = target / file.name if target.is_dir() else target
    write_file(target, file.content)
    if as_json:
        display.as_json({"path": str(target), "bytes": len(file.content)})
    else:
        print(target)


def devices(as_json: AsJson = False) -> None:
    """List the lab's devices with their state and readings."""
    found = connect().get_list("devices")
    if found or as_json:
        (display.as_json if as_json else display.devices)(found)
    else:
        display.remark("No host has joined yet.")


def _route(number: int, run: bool) -> str:
    return f"{'runs' if run else 'requests'}/{number}"
