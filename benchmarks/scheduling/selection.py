"""Looking up the stacks, devices and hosts that a request names."""

import re
from collections.abc import Callable
from dataclasses import replace

from benchmarks.scheduling.demand import Demand
from benchmarks.scheduling.fleet import DeviceView, Fleet, StackView, version
from benchmarks.spec.named_cards import BETWEEN, cards_named
from benchmarks.spec.problems import InvalidRequest, nearest, quoted, refusal, unknown
from benchmarks.spec.schema import RunSpec
from benchmarks.spec.values import squeezed

_NAME_THEM = "Name a model, or all of the cards as UUID+UUID."


def _same_name(have: str, wanted: str) -> bool:
    return squeezed(have) == squeezed(wanted)


def _same_version(have: str, wanted: str) -> bool:
    """12 matches 12.5, and 8.0 matches 8."""
    return bool(have) and (*version(have), 0, 0)[: len(version(wanted))] == version(wanted)


# Request field, the stack's attribute, and what makes a match.
_NARROWING: list[tuple[str, str, Callable[[str, str], bool]]] = [
    ("framework", "framework", _same_name),
    ("stack", "name", _same_name),
    ("source", "source", _same_name),
    ("cuda", "cuda", _same_version),
    ("cudnn", "cudnn", _same_version),
]


def unknown_to(fleet: Fleet, field: str, value: object) -> str | None:
    """Why the fleet has nothing of that name, whatever the request's other fields say."""
    try:
        if field in ("gpu_model", "host"):
            device_choices(RunSpec.model_validate({field: value}), Demand(()), fleet)
        elif field in ("stack", "source", "cuda", "cudnn"):
            matching_stacks(RunSpec.model_validate({field: value}), fleet)
    except InvalidRequest as error:
        return error.problems[0].message
    return None


def matching_stacks(spec: RunSpec, fleet: Fleet) -> list[StackView]:
    """Newest first, and of equals the one added first. Refuses by the field that left none."""
    stacks = sorted(fleet.stacks.values(), key=lambda s: (s.age_order, -s.id), reverse=True)
    matched: list[str] = []
    for field, attribute, matches in _NARROWING:
        if wanted := getattr(spec, field):
            offered = sorted({getattr(stack, attribute) for stack in stacks} - {""})
            stacks = [stack for stack in stacks if matches(getattr(stack, attribute), wanted)]
            if not stacks:
                which = f"stack with {' and '.join(matched)}" if matched else "stack"
                remedy = f"There is: {', '.join(offered)}." if offered else "Leave it out."
                if field in ("stack", "source") and (close := nearest(wanted, offered)):
                    remedy = f'Did you mean "{close}"?'
                raise refusal(field, f"No {which} has the {attribute} {quoted(wanted)}. {remedy}")
            matched.append(f"the {attribute} {wanted}")
    if not stacks:
        raise refusal("stack", "No stack is enabled. Ask an administrator.")
    return stacks


def device_choices(spec: RunSpec, demand: Demand, fleet: Fleet) -> list[tuple[str, Demand]]:
    """A demand for each run that `gpu_model` stands for, with that run's own `gpu_model`."""
    host = _host(spec.host, fleet)
    demand = replace(demand, hosts=(host,) if host else ())
    on_gpu = replace(demand, kind="gpu")
    gpus = replace(on_gpu.plain, memory_bytes=0, gpus=1).devices(fleet)
    if names := cards_named(spec.gpu_model):
        first, *further = _exact_cards(names, gpus, fleet, host)
        exact = replace(on_gpu, device=first, further_devices=tuple(further), gpus=len(names))
        return [(BETWEEN.join(exact.exact_devices), exact)]
    match spec.gpu_model.lower():
        case "any":
            kind = fleet.default_kind if fleet.devices else ""
            return [("any", replace(demand, kind=kind, shares_model=True))]
        case "cpu":
            return [("cpu", replace(demand, kind="cpu"))]
        case "each" | "all" if not gpus:
            raise refusal("gpu_model", f'{host or "The fleet"} has no GPU. Choose "cpu".')
        case "each" if spec.gpus > 1:
            raise refusal("gpu_model", f'"each" is for one card, not {spec.gpus}. {_NAME_THEM}')
        case "each":
            return [(gpu.id, replace(on_gpu, device=gpu.id)) for gpu in gpus]
        case "all":
            models = sorted({gpu.model for gpu in gpus})
        case name if card := next((gpu for gpu in gpus if gpu.id.lower() == name), None):
            if spec.gpus > 1:
                raise refusal("gpu_model", f"This names one card, not {spec.gpus}. {_NAME_THEM}")
            return [(card.id, replace(on_gpu, device=card.id))]
        case _:
            _refuse_if_disabled(spec.gpu_model, gpus, fleet)
            models = [model_named(spec.gpu_model, sorted({gpu.model for gpu in gpus}), host)]
    return [(model, replace(on_gpu, models=(model,))) for model in models]


def _exact_cards(names: list[str], gpus: list[DeviceView], fleet: Fleet, host: str) -> list[str]:
    """Their ids as the fleet spells them."""
    known, cards = {gpu.id.lower(): gpu for gpu in gpus if not gpu.pool}, []
    for name in names:
        _refuse_if_disabled(name, gpus, fleet)
        if name.lower() not in known:
            cause = f"{host or 'The fleet'} has no card {quoted(name)}"
            raise refusal("gpu_model", f"{cause}. Join UUIDs, or name a model and set gpus.")
        cards.append(known[name.lower()])
    if len(places := sorted({f"the {card.model} of {card.host}" for card in cards})) > 1:
        cause = "A run's cards are of one model on one host"
        raise refusal("gpu_model", f"{cause}, and these are {' and '.join(places)}.")
    return [card.id for card in cards]


def _host(name: str, fleet: Fleet) -> str:
    hosts = sorted({device.host for device in fleet.devices})
    for same in (str.__eq__, _same_name):  # gpu-11 and gpu1-1 may both exist
        if found := [host for host in ("", *hosts) if same(host, name)]:
            return found[0]
    if name.lower() == "any":
        return ""
    raise refusal("host", unknown("host", name, hosts))


def _refuse_if_disabled(name: str, enabled: list[DeviceView], fleet: Fleet) -> None:
    def meant(device: DeviceView) -> bool:
        return device.kind == "gpu" and (
            _is_part(name, device.model) or _same_name(device.id, name)
        )

    disabled = [device for device in fleet.devices if not device.enabled and meant(device)]
    if disabled and not any(map(meant, enabled)):
        cause = f"An administrator has disabled the {disabled[0].model}"
        raise refusal("gpu_model", f"{cause}. Choose another, or ask for it to be enabled.")


def _is_part(name: str, model: str) -> bool:
    """A P100 is no P1000, and an L40 no L40S."""
    letters = r"[\s_/-]*".join(map(re.escape, squeezed(name)))
    whole = re.search(r"\d", name)
    pattern = rf"(?<![a-z0-9]){letters}(?![a-z0-9])" if whole else letters
    return bool(letters and re.search(pattern, model.lower()))


def model_named(name: str, models: list[str], host: str) -> str:
    wanted = squeezed(name)
    found = [model for model in models if squeezed(model) == wanted]
    found = found or [model for model in models if _is_part(name, model)]
    if len(found) > 1:
        raise refusal("gpu_model", f"{quoted(name)} could be any of: {', '.join(found)}.")
    if not found:
        cause = f"{host or 'The fleet'} has no GPU {quoted(name)}"
        words = {word: model for model in models for word in (model, *re.split("[ -]", model))}
        guess = f' The nearest is "{words[close]}".' if (close := nearest(name, words)) else ""
        raise refusal("gpu_model", f"{cause}.{guess} Choose from: {', '.join([*models, 'cpu'])}.")
    return found[0]
