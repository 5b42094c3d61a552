"""What the form says about a request before it is submitted."""

from collections.abc import Callable, Iterator, Mapping

from accounts.models import User
from benchmarks.scheduling.abilities import has_tensor_cores
from benchmarks.scheduling.admission import AdmittedRun
from benchmarks.scheduling.demand import InstallKey, options
from benchmarks.scheduling.diagnostics import precisions_for
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.problems import InvalidRequest, Problem, either
from benchmarks.spec.titles import options_of, setting_name
from benchmarks.submission.intake import draft

_RUNS_OPEN = 6
_RUNS_LISTED = 200


def preview_of(
    owner: User,
    fields: Callable[[], Mapping[str, object]],
    labelled: Callable[[Problem], tuple[str, str]],
) -> dict[str, object]:
    """`fields` may raise InvalidRequest too. `labelled` words a problem as its form knows it."""
    try:
        accepted = draft(owner, fields(), to_quote=True, ask_hub=False)
    except InvalidRequest as error:
        return {"problems": list(map(labelled, error.problems))}
    fleet = accepted.snapshot.fleet
    ready = {key for key, install in accepted.snapshot.installs.items() if install.ready}
    shown = accepted.runs[:_RUNS_LISTED]
    runs = [_previewed(run, fleet, ready) for run in shown]
    unlike = {(run.demand, run.spec.topology): run for run in shown}.values()
    return {
        "notes": accepted.request.notes,
        "left_out": accepted.request.left_out,
        "quote": accepted.quote(),
        "runs": runs[:_RUNS_OPEN],
        "further": runs[_RUNS_OPEN:],
        "more": len(accepted.runs[_RUNS_OPEN:]),
        "unlisted": len(accepted.runs) - len(runs),
        "hints": list(dict.fromkeys(hint for run in unlike for hint in _hints(run, shown, fleet))),
        "to_install": sorted({str(run["stack"]) for run in runs if run["needs_install"]}),
    }


def _previewed(run: AdmittedRun, fleet: Fleet, ready: set[InstallKey]) -> dict[str, object]:
    spec, found = run.spec, options(run.demand, fleet)
    return {
        "label": spec.name,
        "host": spec.host if spec.host != "any" else "",
        "topology": spec.workload.title,
        "options": options_of(spec, spec.workload),
        "setting": setting_name(spec),
        "stack": _one_of(fleet.stacks[option.stack_id].name for option in found),
        "device": _one_of(option.device.model for option in found),
        "engine": _one_of(option.engine for option in found),
        "needs_install": bool(found) and not any(option.install in ready for option in found),
    }


def _one_of(names: Iterator[str]) -> str:
    return either(sorted(set(names)) or [""])


def _hints(run: AdmittedRun, runs: list[AdmittedRun], fleet: Fleet) -> Iterator[str]:
    found = options(run.demand, fleet)
    if run.demand.shares_host and len({(o.device.model, o.device.host) for o in found}) > len(
        {o.device.model for o in found}
    ):
        yield 'The runs keep to one host for each model. A host of "any" spreads them over all.'
    only_fp32 = all(one.spec.precision == "fp32" for one in runs)
    for option in found:
        stack, device = fleet.stacks[option.stack_id], option.device
        if only_fp32 and has_tensor_cores(device):
            possible = precisions_for(run.spec, [stack], [device])
            better = [one for one in possible if one not in ("fp32", "fp64")]
            advice = (
                f"{either(better)} would use them"
                if better
                else "it cannot run in another precision"
            )
            yield f"fp32 leaves the tensor cores of the {device.model} unused; {advice}."
        if stack.untried:
            yield f"{stack.label} is untried: no run has succeeded on it in this lab yet."
