"""`benchyard accept`."""

import secrets
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from portal.client import display
from portal.client.commands import AsJson, connect
from portal.client.display import Document
from portal.client.errors import FAILED, INCONCLUSIVE, INTERRUPTED, BadInput
from portal.client.files import write_file

if TYPE_CHECKING:
    from portal.client.connection import Portal

Level = StrEnum("Level", ["quick", "standard", "long"])
_STATUSES = {"pass": 0, "fail": FAILED, "inconclusive": INCONCLUSIVE}
_PAUSE_S = 1.0


def accept(
    host: Annotated[
        str, typer.Argument(metavar="HOST", help="The host's name in `benchyard devices`.")
    ],
    level: Annotated[
        Level, typer.Option(help="How long to test: about 5 minutes, 30 minutes or a night.")
    ] = Level.quick,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the report, as one HTML file.")
    ] = None,
    stack: Annotated[str, typer.Option(help="A PyTorch stack, in place of the usual one.")] = "",
    engine: Annotated[str, typer.Option(help="The engine: docker or local.")] = "",
    as_json: AsJson = False,
) -> None:
    """Test every card of a host, and wait. Exits 1 if one fails, and 4 if it cannot tell."""
    if output and not output.parent.is_dir():  # not only after a night of testing
        raise BadInput(f"There is no folder {output.parent}.")
    portal = connect()
    terms = {"host": host, "level": level, "stack": stack, "engine": engine}
    started = portal.post("acceptances", (), secrets.token_hex(16), **terms)
    display.remark(f"Started acceptance {started['id']}: {started['url']}")
    portal.patience_s = float("inf")
    try:
        ended = _wait(portal, started)
    except KeyboardInterrupt:
        display.remark(f"It goes on, and holds {started['host']}. To stop it: {started['url']}")
        raise typer.Exit(INTERRUPTED) from None
    (display.as_json if as_json else _show)(ended)
    if output:
        report = portal.download(f"acceptances/{ended['id']}/report.html")
        write_file(output := output / report.name if output.is_dir() else output, report.content)
        display.remark(f"The report is in {output}.")
    raise typer.Exit(_STATUSES[ended["verdict"]])


def _wait(portal: "Portal", acceptance: Document) -> Document:
    said = ""
    while not acceptance["verdict"]:
        if now := acceptance["round"]:
            line = f"Round {now['number']}, {now['runs_ended']} of {now['runs']} runs ended."
            if (line := f"{line} {now['doing']}".strip()) != said:
                display.remark(said := line)
        portal.pause(_PAUSE_S)
        acceptance = portal.get(f"acceptances/{acceptance['id']}")
    return acceptance


def _show(acceptance: Document) -> None:
    cards = acceptance["cards"]
    display.table(
        ("Card", "Model", "Serial number", "Verdict"),
        ([card[name] for name in ("name", "model", "serial", "verdict")] for card in cards),
    )
    findings = [*acceptance["findings"], *(one for card in cards for one in card["findings"])]
    remarks = [*acceptance["notes"], *(one for card in cards for one in card["remarks"])]
    for title, lines in (("Findings", findings), ("Remarks", remarks)):
        if lines:
            print(f"\n{title}", *lines, sep="\n  ")
    cancelled = " (cancelled)" if acceptance["state"] == "cancelled" else ""
    print(f"\n{acceptance['host']}: {acceptance['verdict']}{cancelled}")
