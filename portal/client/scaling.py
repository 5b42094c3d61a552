"""A request's results, with their scaling where it swept `gpus`, and their ranking."""

from typing import TYPE_CHECKING

from benchmarks import wording
from portal.client import display
from portal.client.display import Document
from portal.client.sizing import show_ranking

if TYPE_CHECKING:
    from portal.client.connection import Portal


def show_results(portal: "Portal", request: Document, as_json: bool) -> None:
    counts = {run["gpus"] for run in request["runs"] if run["state"] == "succeeded"}
    scalings = portal.get_list(f"requests/{request['id']}/scaling") if len(counts) > 1 else []
    searched = any((run["args"] or {}).get("rate") == "max" for run in request["runs"])
    rankings = portal.get_list(f"requests/{request['id']}/ranking") if searched else []
    if as_json:
        more = {"scaling": scalings, "ranking": rankings}
        display.as_json(request | {name: found for name, found in more.items() if found})
        return
    display.request(request)
    for scaling in scalings:
        _show(scaling)
    for ranking in rankings:
        show_ranking(ranking)


def _show(scaling: Document) -> None:
    print(f"\nScaling of {scaling['title']}")
    header = ("Run", scaling["counted"], scaling["unit"], "Speed-up", "Efficiency", "95% interval")
    rows = (
        (
            *(point["run"], point["gpus"], wording.figure(point["value"])),
            *(f"{point['speedup']:.2f}", f"{point['efficiency']:.1%}"),
            "the reference" if point["run"] == scaling["reference"] else _interval(point),
        )
        for point in scaling["points"]
    )
    display.table(header, rows, header[:-1])
    for caution in scaling["cautions"]:
        print(caution)


def _interval(point: Document) -> str:
    return " to ".join(f"{end:.1%}" for end in point["efficiency_interval"] or ()) or "none"
