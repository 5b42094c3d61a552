"""Which set-up serves a model within its targets for the least money or energy.

The candidates are the runs of `llm_serving` with a rate of "max" in one request.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from django.conf import settings

from benchmarks.analysis.changes import change_in
from benchmarks.analysis.intervals import MetricResult
from benchmarks.analysis.verdicts import Verdict
from benchmarks.answers.sizing import Amount, Candidate, Goal, Sizing
from benchmarks.metrics import COST
from benchmarks.models import Run, State
from benchmarks.spec import titles
from benchmarks.wording import counted_as, figure, money
from benchmarks.workloads.frameworks import NAMED_FRAMEWORKS
from benchmarks.workloads.parameters import Value
from benchmarks.workloads.serving.declaration import HIGHEST_RATE, PARAMETERS
from benchmarks.workloads.serving.workload import LLM_SERVING, targets_phrase

_METRICS = {
    Goal.COST: COST,
    Goal.ENERGY: "tokens_per_joule",
    Goal.RATE: "sustained_rate",
}
_LACKS = {Goal.COST: "has no price", Goal.ENERGY: "has no figure of energy"}
_NO_RATE = "It holds the targets at no rate."
_SUPERLATIVES = {
    Goal.COST: "is the cheapest",
    Goal.ENERGY: "uses the least energy",
    Goal.RATE: "holds the highest rate",
}
_OF_THE_SERVER = {one.name for one in PARAMETERS if one.group == "Server"}


def is_candidate(run: Run) -> bool:
    is_serving = run.topology == LLM_SERVING.name and not run.definition_id
    return is_serving and dict(run.spec.args).get("rate") == HIGHEST_RATE


def rankings(runs: Iterable[Run], by: Goal | None, traffic: float | None) -> list[Sizing]:
    """One for each model, traffic and targets. By default it goes by the first of cost, energy and
    rate that every candidate has."""
    groups: dict[Hashable, list[Run]] = defaultdict(list)
    for run in filter(is_candidate, runs):
        groups[frozenset(one for one in run.spec.args if one[0] not in _OF_THE_SERVER)].append(run)
    return [_ranking(group, by, traffic) for group in groups.values()]


def _ranking(runs: list[Run], by: Goal | None, traffic: float | None) -> Sizing:
    holding = [run for run in runs if not _why_not(run, Goal.RATE)]
    by = by or next(one for one in Goal if all(_METRICS[one] in r.metrics for r in holding))
    name = _METRICS[by]
    ranked = [run for run in runs if not _why_not(run, by)]
    ranked.sort(key=lambda run: -run.metrics[name].metric.better.sign * run.metrics[name].value)
    names = _titles(runs)
    candidates = [
        _candidate(run, names[run.pk], ranked, by, traffic)
        for run in (*ranked, *(run for run in runs if run not in ranked))
    ]
    return Sizing(
        question=_question(dict(runs[0].spec.args)),
        answer=_answer(candidates, by, traffic, is_over=not any(run.is_open for run in runs)),
        by=by,
        currency=settings.BENCHYARD_CURRENCY,
        traffic=traffic,
        candidates=candidates,
        cautions=list(_cautions(runs, ranked, name)),
    )


def _why_not(run: Run, by: Goal) -> str | None:
    if run.state != State.SUCCEEDED:
        return f"{run.cause.summary}." if run.cause else "It has not ended yet."
    if not (rate := run.metrics.get("sustained_rate")) or rate.value == 0:
        return _NO_RATE
    if rate.estimate.touches_zero:
        return "In some of its trials it held the targets at no rate."
    return None if _METRICS[by] in run.metrics else f"It {_LACKS[by]}."


def _candidate(
    run: Run, title: str, ranked: list[Run], by: Goal, traffic: float | None
) -> Candidate:
    place = ranked.index(run) if run in ranked else None
    metrics = {} if _why_not(run, Goal.RATE) else run.metrics
    replicas = _replicas(metrics["sustained_rate"], traffic) if metrics and traffic else None
    return Candidate(
        run=run.pk,
        title=title,
        gpus=run.spec.gpus,
        rank=None if place is None else place + 1,
        why_not=_why_not(run, by),
        tied_with=[
            rank for rank, above in enumerate(ranked[: place or 0], 1) if _tied(above, run, by)
        ],
        suspect=run.final_verdict == Verdict.SUSPECT,
        sustained_rate=_amount(metrics.get("sustained_rate")),
        cost_per_million_tokens=_amount(metrics.get(COST)),
        joules_per_token=_inverse(metrics.get("tokens_per_joule")),
        replicas=replicas,
        cards=replicas and replicas * run.spec.gpus,
    )


def _tied(above: Run, run: Run, by: Goal) -> bool:
    first, second = above.metrics[_METRICS[by]], run.metrics[_METRICS[by]]
    together = run.interleaved_with(above)
    change = change_in(first.metric, first.estimate, second.estimate, interleaved=together)
    return not change.conclusion.is_loss


def _replicas(rate: MetricResult, traffic: float) -> int | None:
    """None where the trials disagree so much that the rate could be 0."""
    lowest = rate.interval[0] if rate.interval else rate.value
    return math.ceil(traffic / lowest) if lowest > 0 else None


def _amount(result: MetricResult | None) -> Amount | None:
    return Amount.read(result) if result else None


def _inverse(result: MetricResult | None) -> Amount | None:
    if not result:
        return None
    low, high = result.interval or (0, 0)
    return Amount(value=1 / result.value, interval=(1 / high, 1 / low) if low > 0 else None)


def _titles(runs: list[Run]) -> dict[int, str]:
    """The device and the server, and whatever else differs between the candidates."""
    details = {run.pk: _details(run) for run in runs}
    common = set.intersection(*map(set, details.values()))
    named = {}
    for run in runs:
        device = run.device_model or run.spec.gpu_model
        cards = f"{run.spec.gpus} × {device}" if run.spec.gpus > 1 else device
        server = NAMED_FRAMEWORKS.get(run.framework, run.framework)
        differing = (one for one in details[run.pk] if one not in common)
        named[run.pk] = titles.joined(f"{server} on {cards}", *differing)
    return named


def _details(run: Run) -> list[str]:
    settings = [f"{name} {value}" for name, value in run.spec.args if name in _OF_THE_SERVER]
    threads = f"{run.spec.threads} threads" if run.spec.threads else ""
    chosen = [run.spec.stack, run.precision.replace("auto", ""), titles.setting_name(run.spec)]
    return [*filter(None, [*chosen, threads, run.label]), *settings]


def _question(args: Mapping[str, Value]) -> str:
    prompts = args.get("dataset") or f"{args.get('prompt_tokens'):,} tokens"
    return (
        f"{str(args['model']).partition('@')[0]}, with prompts of {prompts} and answers of "
        f"{args.get('output_tokens'):,} tokens, at {targets_phrase(args)}"
    )


def _answer(candidates: list[Candidate], by: Goal, traffic: float | None, is_over: bool) -> str:
    best = candidates[0]
    if best.rank is None:
        if any(one.sustained_rate for one in candidates):
            return f"Each candidate that holds the targets {_LACKS[by]}."
        if all(one.why_not == _NO_RATE for one in candidates):
            return "No candidate holds the targets."
        return "No candidate has a result." if is_over else "No candidate has a result yet."
    assert best.sustained_rate
    figures = [f"{figure(best.sustained_rate.value, 3)} requests/s"]
    if best.cost_per_million_tokens:
        cost = money(best.cost_per_million_tokens.value, settings.BENCHYARD_CURRENCY)
        figures.append(f"{cost} per million tokens")
    if best.joules_per_token:
        figures.append(f"{figure(best.joules_per_token.value, 3)} J a token")
    so_far = "" if is_over else " so far"
    is_alone = not any(one.rank for one in candidates[1:])
    standing = "is the only one ranked" if is_alone else _SUPERLATIVES[by]
    said = [f"{best.title} {standing}{so_far}: {', '.join(figures)}."]
    if tied := [one.title for one in candidates if 1 in one.tied_with]:
        said.append(f"It cannot be told apart from {' or '.join(tied)}.")
    if traffic:
        said.append(_cards_for(traffic, best.sustained_rate.value, best))
    return " ".join(said)


def _cards_for(traffic: float, rate: float, best: Candidate) -> str:
    at_the_mean = math.ceil(traffic / rate) * best.gpus
    said = f"{traffic:g} requests/s take {counted_as(at_the_mean, 'such device')}"
    if best.cards is None:
        return f"{said}, but its trials disagree too much to rely on that. Add repeats."
    if best.cards > at_the_mean:
        return f"{said}, or {best.cards:,} by the low end of its rate."
    return f"{said}."


def _cautions(runs: list[Run], ranked: list[Run], name: str) -> Iterator[str]:
    if any(run.metrics[name].interval is None for run in ranked):
        yield "A result of one trial has no interval, so it is told apart from little."
    if suspects := [str(run.pk) for run in ranked if run.verdict == Verdict.SUSPECT]:
        yield f"Suspect: run {', '.join(suspects)}."
    if len({run.fingerprint.get("weights") for run in ranked}) > 1:
        yield "The candidates keep their weights in different types, so their answers may differ."
