"""A load's result: its metrics, what a reader should know of them, and any reason for doubt."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from statistics import fmean, median
from typing import TYPE_CHECKING, Iterator, Mapping, NamedTuple, Sequence

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import load_figures, load_terms
else:
    import load_figures
    import load_terms

FAILED_REQUESTS, GENERATOR_LIMITED = "failed_requests", "generator_limited"
UNLIKE_THE_LOAD = "unlike_the_load"

_TOLERANCE = 0.05
_BUSY_SHARE = 0.8
_HARMLESS_DELAY_MS = {50: 2.0, 99: 25.0}  # by percentile: what any shared machine does
_HARMLESS_TOKENS = 4  # of a prompt, which cannot be shorter than its tag
_MOST_GROWTH = 0.05  # a rate 5% too high makes latency grow by 5% of the time that passes
_CACHE_BLOCK_TOKENS = 16
_SEVERAL_TOKENS_A_CHUNK = 1.2


class Doubt(NamedTuple):
    reason: str
    text: str


@dataclass(frozen=True)
class Report:
    load: load_terms.Load
    metrics: Mapping[str, float]
    remarks: Sequence[str]
    doubts: Sequence[Doubt]  # at most one for each reason
    requests: Sequence[load_terms.Request]  # in the order in which they were due
    duration_s: float
    gave_up: bool  # if so, the figures are those of the requests that had been sent
    first_failure: load_terms.Failure | None
    too_few_for: Sequence[int]  # percentiles
    prompt_tokens: float | None  # the real means, of the requests that succeeded
    output_tokens: float | None

    @property
    def builds_a_queue(self) -> bool:
        return _builds_a_queue(self.load, self.requests)

    def holds(self, percentile: int) -> bool:
        """Whether that percentile of each latency is within its target."""
        count = len(self.requests)
        misses = Counter(name for one in self.requests for name in one.misses(self.load.targets))
        allowed = count - load_terms.rank_of(percentile, count)
        return not self.gave_up and max(misses.values(), default=0) <= allowed


def report_of(
    load: load_terms.Load,
    recording: load_terms.Recording,
    refused: Sequence[str] = (),
    template_tokens: float = 0.0,
) -> Report:
    """`refused` names the options that the server did not take."""
    metrics, succeeded = load_figures.metrics(load, recording), recording.succeeded
    count = len(recording.requests)
    too_few_for = [one for one, enough in load_figures.ENOUGH_REQUESTS.items() if count < enough]
    prompt_tokens = _mean([one.prompt_tokens for one in succeeded if one.prompt_tokens])
    output_tokens = _mean([one.output_tokens for one in succeeded])
    sentences = {
        FAILED_REQUESTS: _of_failures(recording),
        GENERATOR_LIMITED: _of_the_generator(load, recording),
        UNLIKE_THE_LOAD: [
            *_of_lengths(load, prompt_tokens, output_tokens),
            *_of_counts(load, succeeded, template_tokens),
        ],
    }
    in_order = sorted(recording.requests, key=lambda request: request.due_s)
    remarks = [*_of_percentiles(count, too_few_for), *_of_the_server(succeeded, refused)]
    if _builds_a_queue(load, in_order):
        remarks.append(
            f"Latency kept growing at {load.rate:g} requests/s, as it does above what a server "
            "can do. With more requests it would be higher still."
        )
    doubts = (Doubt(reason, " ".join(texts)) for reason, texts in sentences.items())
    return Report(
        load=load,
        metrics=metrics,
        remarks=remarks,
        doubts=[doubt for doubt in doubts if doubt.text],
        requests=in_order,
        duration_s=recording.duration_s,
        gave_up=recording.gave_up,
        first_failure=next(iter(recording.failures), None),
        too_few_for=too_few_for,
        prompt_tokens=prompt_tokens,
        output_tokens=output_tokens,
    )


def _builds_a_queue(load: load_terms.Load, requests: Sequence[load_terms.Request]) -> bool:
    """Whether latency grows from the second quarter of a rate's requests to the last.

    The first quarter is left out, because it finds the server empty.
    """
    quarter = len(requests) // 4
    if not (load.rate and quarter):
        return False
    (early_at, early_s), (late_at, late_s) = (
        (median(one.due_s for one in part), median(one.ended_s - one.due_s for one in part))
        for part in (requests[quarter : 2 * quarter], requests[-quarter:])
    )
    return late_s - early_s > _MOST_GROWTH * (late_at - early_at)


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _of_percentiles(count: int, too_few_for: Sequence[int]) -> Iterator[str]:
    if too_few_for:
        needs = (f"p{one} needs {load_figures.ENOUGH_REQUESTS[one]}" for one in too_few_for)
        yield f"Too few requests for a percentile: {', '.join(needs)}, and this load had {count}."


def _of_the_server(
    succeeded: Sequence[load_terms.Request], refused: Sequence[str]
) -> Iterator[str]:
    if refused:
        yield f"The server refused {', '.join(refused)}, so the requests went without."
    tokens = sum(one.output_tokens for one in succeeded)
    chunks = sum(one.chunks for one in succeeded)
    if tokens > _SEVERAL_TOKENS_A_CHUNK * chunks:
        yield (
            f"A chunk held {tokens / chunks:.1f} tokens on average. Inter-token latency is the "
            "time between chunks; TPOT is by token."
        )


def _of_failures(recording: load_terms.Recording) -> Iterator[str]:
    if not (failures := recording.failures):
        return
    causes = Counter(failure.cause for failure in failures).most_common()
    listed = ", ".join(f"{count} {cause.value}" for cause, count in causes)
    yield f"{len(failures)} of {len(recording.requests)} requests failed: {listed}."
    yield "They count as the slowest, and a percentile that falls among them is left out."
    yield f"The first: {failures[0].text}"


def _of_the_generator(load: load_terms.Load, recording: load_terms.Recording) -> Iterator[str]:
    if recording.shortage:
        yield f"Requests waited for the load generator's own system: {recording.shortage}."
    if recording.busy_share > _BUSY_SHARE:
        yield f"The load generator was busy {recording.busy_share:.0%} of the time."
    ttfts_ms = [one.ttft_ms for one in recording.requests if one.ttft_ms]
    late_ms = [one.late_ms for one in recording.requests]
    if load.concurrency:
        idle_share = sum(late_ms) / 1000 / (load.concurrency * recording.duration_s)
        if idle_share > _TOLERANCE:
            yield f"The load generator sent late, and fell {idle_share:.0%} short of its load."
    elif delay_ms := _harmful_delay_ms(late_ms, ttfts_ms):
        yield f"The load generator sent requests {delay_ms:.0f} ms late, which their times include."
    if delay_ms := _harmful_delay_ms(recording.lags_ms, ttfts_ms):
        yield f"The load generator was held up for {delay_ms:.0f} ms at a time."


def _harmful_delay_ms(delays_ms: Sequence[float], ttfts_ms: Sequence[float]) -> float | None:
    for percentile, harmless_ms in _HARMLESS_DELAY_MS.items():
        delay_ms = load_figures.percentile_of(delays_ms, percentile)
        ttft_ms = load_figures.percentile_of(ttfts_ms, percentile)
        if ttfts_ms and delay_ms > max(harmless_ms, _TOLERANCE * ttft_ms):
            return delay_ms
    return None


def _of_lengths(
    load: load_terms.Load, prompt_tokens: float | None, output_tokens: float | None
) -> Iterator[str]:
    if (load.concurrency or 0) > load.requests:
        yield f"{load.requests} requests cannot reach a concurrency of {load.concurrency}."
    if prompt_tokens and not load.prompts:
        asked = load.prompt_tokens
        if abs(prompt_tokens - asked) > max(_TOLERANCE * asked, _HARMLESS_TOKENS):
            yield f"Prompts had {prompt_tokens:.0f} tokens with their chat template, not {asked}."
    if output_tokens and abs(output_tokens / load.output_tokens - 1) > _TOLERANCE:
        yield f"Answers had {output_tokens:.1f} tokens on average, not {load.output_tokens}."


def _of_counts(
    load: load_terms.Load, succeeded: Sequence[load_terms.Request], template_tokens: float
) -> Iterator[str]:
    if uncounted := sum(not one.counted_by_server for one in succeeded):
        yield (
            f"The server gave no usage for {uncounted} of its answers, so each chunk was taken "
            "for one token, and each word of a prompt too."
        )
    cached = _mean([one.cached_tokens or 0 for one in succeeded]) or 0
    shared = (template_tokens + load.shared_prefix_tokens) * (1 + _TOLERANCE)
    if cached > shared + _CACHE_BLOCK_TOKENS:
        yield f"The server's cache answered {cached:.0f} tokens of each prompt. Use another seed."
