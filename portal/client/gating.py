"""`benchyard gate` and `benchyard bisect`."""

import secrets
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from portal.client import display
from portal.client.commands import AsJson, connect
from portal.client.display import Document
from portal.client.errors import FAILED, INCONCLUSIVE, INTERRUPTED, REGRESSION, BadInput, OutOfTime
from portal.client.field_options import Arguments, parts_of, with_field_options
from portal.client.submitting import PATIENCE_TO_SUBMIT_S, timeout_seconds
from portal.client.waiting import growing_pauses_s

if TYPE_CHECKING:
    from portal.client.connection import Portal

ProjectName = Annotated[str, typer.Argument(metavar="PROJECT", help="The project's name.")]
TimeAllowed = Annotated[
    str,
    typer.Option(help="Time for the trials of one comparison, without waiting. By default 30m."),
]
_NOT_OFFERED = ("project", "commit", "pool", "eco")
_STATUSES = {"pass": 0, "failed": FAILED, "regression": REGRESSION, "inconclusive": INCONCLUSIVE}
_TIME_TO_STOP_S = 30


@with_field_options(but=_NOT_OFFERED)
def gate(
    project: ProjectName,
    head: Annotated[str, typer.Option(metavar="REF", help="The branch, tag or hash to judge.")],
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="The reference. By default the main branch.")
    ] = None,
    time_allowed: TimeAllowed = "",
    timeout: Annotated[
        str, typer.Option(help="Cancel the gate after so long, such as 1h, waiting included.")
    ] = "",
    as_json: AsJson = False,
    args: Arguments = None,
    **fields: list[str] | None,
) -> None:
    """Run two commits in turns on one card, and print a Markdown summary.

    Exits 3 if the head is worse, 1 if it does not build or run, and 4 if it cannot tell."""
    limit_s, portal = timeout_seconds(timeout), connect()
    terms = {"project": project, "time_allowed": time_allowed, **_refs(base=base, head=head)}
    started = _start(portal, "gate", terms, fields, args)
    route = f"gates/{started['id']}"
    portal.deadline = time.monotonic() + limit_s
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as a CI stops an outdated job
    try:
        ended = _wait(portal, route, started)
    except KeyboardInterrupt:
        _cancel(portal, route)
        raise typer.Exit(INTERRUPTED) from None
    except OutOfTime:
        display.remark("The time is up.")
        try:
            ended = _wait(portal, route, _cancel(portal, route) or started)
        except (OutOfTime, BadInput):
            raise typer.Exit(INCONCLUSIVE) from None
    _show(ended, as_json)
    raise typer.Exit(_STATUSES[ended["verdict"]])


@with_field_options(but=_NOT_OFFERED)
def bisect(
    project: ProjectName,
    good: Annotated[str, typer.Option(metavar="REF", help="A commit from before the regression.")],
    bad: Annotated[
        str | None, typer.Option(metavar="REF", help="A slow commit. By default the main branch.")
    ] = None,
    metric: Annotated[str, typer.Option(help="By default the metric that regressed most.")] = "",
    time_allowed: TimeAllowed = "",
    as_json: AsJson = False,
    args: Arguments = None,
    **fields: list[str] | None,
) -> None:
    """Find the commit that made a metric worse. Exits 4 if it cannot tell.

    The search runs in the portal, and goes on if this command is stopped."""
    portal = connect()
    terms = {"project": project, "metric": metric, "time_allowed": time_allowed}
    started = _start(portal, "bisection", {**terms, **_refs(good=good, bad=bad)}, fields, args)
    try:
        ended = _wait(portal, f"bisections/{started['id']}", started)
    except KeyboardInterrupt:
        display.remark(f"It goes on, and mails its result. To follow or stop it: {started['url']}")
        raise typer.Exit(INTERRUPTED) from None
    _show(ended, as_json)
    raise typer.Exit(0 if ended["first_bad"] else INCONCLUSIVE)


def _refs(**given: str | None) -> dict[str, str]:
    """A CI's variable that is not set must not stand for the main branch."""
    for name, ref in given.items():
        if ref is not None and not ref.strip():
            raise BadInput(f"--{name} is empty. Give a branch, a tag or a hash.")
    return {name: ref.strip() for name, ref in given.items() if ref}


def _start(
    portal: "Portal",
    what: str,
    terms: dict[str, str],
    fields: dict[str, list[str] | None],
    args: list[str] | None,
) -> Document:
    portal.patience_s = PATIENCE_TO_SUBMIT_S
    started = portal.post(f"{what}s", parts_of(fields, args or []), secrets.token_hex(16), **terms)
    display.remark(f"Started {what} {started['id']}: {started['url']}")
    portal.patience_s = float("inf")
    return started


def _wait(portal: "Portal", route: str, document: Document) -> Document:
    said, pauses_s = "", growing_pauses_s()
    while document["state"] == "running":
        if document["headline"] != said:
            display.remark(said := document["headline"])
        portal.pause(next(pauses_s))
        document = portal.get(route)
    return document


def _cancel(portal: "Portal", route: str) -> Document | None:
    portal.patience_s, portal.deadline = 0, time.monotonic() + _TIME_TO_STOP_S
    with suppress(BadInput):
        cancelled = portal.post(f"{route}/cancel")
        display.remark("The gate is cancelled.")
        return cancelled
    display.remark("The portal did not take the cancellation, so the gate may go on.")
    return None


def _show(ended: Document, as_json: bool) -> None:
    if as_json:
        display.as_json(ended)
    else:
        print(ended["summary"], end="")
