"""`benchyard load-test`."""

import math
import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchmarks import wording
from portal import config
from portal.client import display
from portal.client.commands import AsJson
from portal.client.display import Document
from portal.client.errors import BAD_INPUT, FAILED, BadInput
from portal.client.files import content_of

if TYPE_CHECKING:
    from benchmarks.workloads.scripts.load_report import Report
    from benchmarks.workloads.scripts.load_terms import Load

KEY_VARIABLE = "BENCHYARD_LOAD_TEST_KEY"
_USUAL_PROMPT_TOKENS = 512
_MOST = 1_000_000  # requests, or tokens of one
_MOST_DATASET_BYTES = 64 * 2**20


def _positive(value: float | None) -> float | None:
    if value is not None and not (value > 0 and math.isfinite(value)):
        raise typer.BadParameter("It must be a number above 0.")
    return value


Target = Annotated[
    float | None, typer.Option(callback=_positive, help="A latency target, for goodput.")
]


def load_test(
    url: Annotated[str, typer.Argument(metavar="URL", help="The server, with or without /v1.")],
    model: Annotated[str, typer.Option(help="The server's name for the model.")],
    requests: Annotated[
        int, typer.Option(min=1, max=_MOST, help="Requests to time, after a warm-up.")
    ],
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Requests in flight at all times.")
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(
            min=0.001,
            callback=_positive,
            help="Poisson arrivals a second, in place of a concurrency.",
        ),
    ] = None,
    prompt_tokens: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=_MOST,
            help="The length of each prompt, with the chat template.",
            show_default=str(_USUAL_PROMPT_TOKENS),
        ),
    ] = None,
    output_tokens: Annotated[
        int, typer.Option(min=1, max=_MOST, help="The length of each answer.")
    ] = 128,
    shared_prefix_tokens: Annotated[
        int, typer.Option(min=0, max=_MOST, help="The part that all prompts begin with.")
    ] = 0,
    dataset: Annotated[
        Path | None, typer.Option(help="Your own prompts: .txt, .jsonl or .json.")
    ] = None,
    ttft_target_ms: Target = None,
    tpot_target_ms: Target = None,
    e2e_target_ms: Target = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0, help="The random seed of prompts and arrivals.", show_default="a new one"
        ),
    ] = None,
    stall_s: Annotated[
        float, typer.Option(callback=_positive, help="Seconds with no token that fail a request.")
    ] = 60,
    as_json: AsJson = False,
) -> None:
    """Time a server of OpenAI's chat completions under load. Needs no portal.

    An API key is read from BENCHYARD_LOAD_TEST_KEY. Exits 1 if most requests fail.
    """
    from benchmarks.workloads.scripts.load_terms import Load, Targets

    if (concurrency is None) == (rate is None):
        raise BadInput("Give either --concurrency or --rate.")
    if dataset and prompt_tokens:
        raise BadInput("Give either --dataset or --prompt-tokens, not both.")
    prompt_tokens = prompt_tokens or _USUAL_PROMPT_TOKENS
    if not dataset and shared_prefix_tokens >= prompt_tokens:
        raise BadInput("--shared-prefix-tokens is part of --prompt-tokens, so make it less.")
    load = Load(
        url=url,
        model=model,
        requests=requests,
        concurrency=concurrency,
        rate=rate,
        prompt_tokens=prompt_tokens,
        output_tokens=output_tokens,
        shared_prefix_tokens=shared_prefix_tokens,
        prompts=_prompts_in(dataset) if dataset else (),
        # The server may still have an earlier call's prompts in its cache.
        seed=secrets.randbits(32) if seed is None else seed,
        targets=Targets(ttft_target_ms, tpot_target_ms, e2e_target_ms),
        stall_s=stall_s,
        api_key=config.variable(KEY_VARIABLE),
    )
    _conclude(_measure(load), as_json)


def _prompts_in(path: Path) -> list[str]:
    from benchmarks.assets.errors import AssetError
    from benchmarks.assets.prompt_files import prompts_in

    content = content_of(path, _MOST_DATASET_BYTES)
    if len(content) > _MOST_DATASET_BYTES:
        raise BadInput(f"{path} is larger than {wording.size(_MOST_DATASET_BYTES)}.")
    try:
        return prompts_in(path.name, content)
    except AssetError as error:
        raise BadInput(str(error)) from None


def _measure(load: "Load") -> "Report":
    from benchmarks.workloads.scripts.load_generator import CannotDrive, Generator

    try:
        generator = Generator(load)
    except ValueError as error:
        raise BadInput(f"Cannot use that URL: {error}.") from None
    _progress("Warming up")
    try:
        generator.warm_up()
        return generator.drive(load, lambda count: _progress(f"Timing: {count} in flight"))
    except CannotDrive as error:
        _progress("")
        display.remark(str(error))
        if error.failure.status in (401, 403):
            display.remark(f"Set {KEY_VARIABLE} to an API key of that server.")
        raise typer.Exit(BAD_INPUT if error.is_callers_fault else FAILED) from None
    finally:
        _progress("")


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _conclude(report: "Report", as_json: bool) -> None:
    document = _document(report)
    (display.as_json if as_json else _show)(document)
    for note in report.remarks:
        display.remark(f"Note: {note}")
    for doubt in report.doubts:
        display.remark(f"Doubt: {doubt.text}")
    if 2 * report.metrics["failed_requests"] > len(report.requests):
        raise typer.Exit(FAILED)


def _document(report: "Report") -> Document:
    from benchmarks.workloads.serving.declaration import METRICS

    of_one_trial = {"interval": None, "margin": None, "trials": 1}
    return {
        "metrics": {
            metric.name: {
                "value": report.metrics[metric.name],
                "unit": metric.unit,
                "better": metric.better,
                "threshold": metric.threshold,
                **of_one_trial,
            }
            for metric in METRICS
            if metric.name in report.metrics
        },
        "requests": len(report.requests),
        "duration_s": report.duration_s,
        "prompt_tokens": report.prompt_tokens,
        "output_tokens": report.output_tokens,
        "seed": report.load.seed,
        "too_few_for": report.too_few_for,
        "notes": report.remarks,
        "doubts": [doubt._asdict() for doubt in report.doubts],
    }


def _show(document: Document) -> None:
    from benchmarks.workloads.serving.declaration import LATENCIES, PERCENTILES

    metrics = document["metrics"]
    lengths = [
        f"{document[f'{name}_tokens']:,.0f} {name} tokens"
        for name in ("prompt", "output")
        if document[f"{name}_tokens"]
    ]
    took = (
        f"{wording.counted_as(document['requests'], 'request')} in {document['duration_s']:.1f} s"
    )
    print(", ".join([took, *lengths, f"seed {document['seed']}"]), end="\n\n")
    totals = (name for name in metrics if name.partition("_")[0] not in LATENCIES)
    display.table(
        ("Metric", "Value"), ((name, display.value_of(document, name)) for name in totals)
    )
    titles = [f"p{one}" for one in PERCENTILES]
    rows = [
        (title, *(display.value_of(document, f"{name}_{one}") or "–" for one in titles))
        for name, title in LATENCIES.items()
    ]
    print()
    display.table(("Latency", *titles), rows, titles)
