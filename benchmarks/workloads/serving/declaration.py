"""What `llm_serving` takes, and what it reports."""

from benchmarks.metrics import COST, Better, Metric
from benchmarks.workloads.parameters import Kind, Parameter

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HIGHEST_RATE = "max"  # as a rate: search for the highest that holds the targets
PERCENTILES = (50, 90, 99)
LATENCIES = {
    "ttft": "Time to first token",
    "tpot": "Time per output token",
    "itl": "Inter-token latency",
    "e2e": "End-to-end latency",
}
TARGETS = {"ttft_target_ms": "TTFT", "tpot_target_ms": "TPOT", "e2e_target_ms": "end to end"}
LOAD_LEVEL = ("concurrency", "rate", "requests")
SERVER_SETTINGS = ("slots", "batch_tokens")

_MOST_TOKENS = 1_000_000
_THRESHOLDS = {50: 0.10, 90: 0.15, 99: 0.25}  # a tail rests on few requests


def _count(name: str, least: int, most: int, help: str, group: str = "") -> Parameter:
    return Parameter(name, Kind.INTEGER, "", least, most, help=help, optional=True, group=group)


def _target(name: str, label: str, what: str) -> Parameter:
    help = f"The longest {what} with which a request counts as goodput."
    return Parameter(
        name, Kind.NUMBER, "", 0.01, 1e7, help=help, optional=True, label=label, group="Targets"
    )


PARAMETERS = (
    Parameter(
        "model",
        Kind.MODEL,
        DEFAULT_MODEL,
        help="A model with a chat template, on Hugging Face or in the lab’s folder.",
    ),
    _count("concurrency", 1, 4096, "Requests in flight at all times. Several: 1, 4, 16."),
    Parameter(
        "rate",
        Kind.NUMBER,
        minimum=0.001,
        maximum=100_000,
        help="Random arrivals a second, in place of a concurrency. “max” finds the highest.",
        optional=True,
        words=(HIGHEST_RATE,),
    ),
    _count(
        "requests", 1, 1_000_000, "Requests timed in each trial. By default, enough for the load."
    ),
    _count(
        "prompt_tokens", 1, _MOST_TOKENS, "The length of each prompt. The default suits the device."
    ),
    _count(
        "output_tokens", 2, _MOST_TOKENS, "The length of each answer. The default suits the device."
    ),
    _target("ttft_target_ms", "TTFT target (ms)", "time to the first token"),
    _target("tpot_target_ms", "TPOT target (ms)", "time per output token"),
    _target("e2e_target_ms", "End-to-end target (ms)", "time to the last token"),
    Parameter(
        "percentile",
        Kind.CHOICE,
        choices=tuple(map(str, PERCENTILES)),
        help="The percentile that must meet the targets with a rate of “max”. By default 99.",
        optional=True,
        group="Targets",
    ),
    _count(
        "shared_prefix_tokens", 0, _MOST_TOKENS, "The part that all prompts begin with.", "Prompts"
    ),
    Parameter(
        "dataset",
        Kind.DATASET,
        help="Prompts from the lab’s folder, in place of random ones.",
        optional=True,
        label="Data set",
        group="Prompts",
    ),
    _count("seed", 0, 2**32 - 1, "The random seed of the prompts and the arrivals.", "Prompts"),
    _count("slots", 1, 4096, "Requests served at once. By default, enough for the load.", "Server"),
    _count("batch_tokens", 32, _MOST_TOKENS, "The most prompt tokens in one step.", "Server"),
)

METRICS = (
    Metric("output_throughput", "tokens/s", Better.HIGHER),
    Metric("sustained_rate", "requests/s", Better.HIGHER, 0.10, optional=True),
    Metric("request_throughput", "requests/s", Better.HIGHER),
    Metric("goodput", "requests/s", Better.HIGHER, 0.10),
    Metric("failed_requests", "", Better.LOWER),
    *(
        Metric(f"{latency}_p{percentile}", "ms", Better.LOWER, threshold, optional=True)
        for latency in LATENCIES
        for percentile, threshold in _THRESHOLDS.items()
    ),
    Metric("tokens_per_joule", "tokens/J", Better.HIGHER, optional=True),
    Metric(COST, "", Better.LOWER, optional=True),
)
# These decide when a run has enough trials. The others follow from them, or rest on few requests.
PRIMARY_METRICS = ("output_throughput", "tpot_p50", "failed_requests", "sustained_rate")
