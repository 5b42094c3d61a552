"""What a run's models and data sets add to its demand, and whether any device can hold them."""

from dataclasses import replace

from benchmarks.scheduling.demand import Demand, options
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.planned import PlannedRun
from benchmarks.spec.problems import Problem
from benchmarks.wording import size
from benchmarks.workloads.job import FASTEST


def with_assets(spec: PlannedRun, demand: Demand, fleet: Fleet) -> Demand | Problem:
    """`demand` can be met, as long as nothing is asked of the devices' memory."""
    if not spec.assets:
        return demand
    precision = spec.precision if len(spec.workload.precisions) > 1 else FASTEST
    needs = {name: asset.memory_bytes(precision) for name, asset in spec.assets}
    keys = tuple(dict.fromkeys(asset.key for _, asset in spec.assets))
    whole = replace(demand, assets=keys, model_bytes=sum(needs.values()))
    if not fleet.devices or options(whole, fleet):
        return whole
    largest = max(needs, key=needs.__getitem__)
    device = max((one.device for one in options(demand, fleet)), key=demand.room_on)
    if device.kind == "cpu":
        place = "its memory limit is" if spec.memory else f"{device.host} has"
        remedy = "Choose a smaller or a quantized model, or give it more memory."
    else:
        place = (
            f"{demand.gpus} × {device.model} have" if demand.gpus > 1 else f"the {device.model} has"
        )
        remedy = "Choose more GPUs, a larger card, or a smaller or a quantized model."
    return Problem(
        f"args.{largest}",
        f"{dict(spec.assets)[largest].name} needs {size(whole.model_bytes)} for its weights and a "
        f"small cache, and {place} {size(demand.room_on(device))}. {remedy}",
    )
