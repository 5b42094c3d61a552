"""A trial of `llm_serving`: starts the server, waits for it, warms it, drives it and reports."""

from __future__ import annotations

import json
import math
import random
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, Sequence

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import (
        load_generator,
        model_servers,
        rate_search,
        server_process,
        timing,
    )
else:
    import load_generator
    import model_servers
    import rate_search
    import server_process
    import timing

Job = Dict[str, Any]  # job.json, with what `serving.stage` adds to it

# Room for a chat template, and for prompts that are sent before their length is calibrated.
_CONTEXT_MARGIN, _TEMPLATE_TOKENS = 1.25, 128
_HIGHEST_RATE = "max"
_STALL_SECONDS = 300.0  # a first request may wait for a compiler


def main(job: Job) -> None:
    prompts = read_prompts(job)
    setup = set_up(job, prompts)
    with server_process.started(command_of(job, setup), setup) as server:
        server.wait_until_ready(job["ready_s"])
        timing.emit("environment", **facts_of(job, setup, server))
        load = load_of(job, server.url, prompts)
        generator = warm_up(load, server)
        if job["args"].get("rate") == _HIGHEST_RATE:
            report = search(job, load, partial(drive, generator, server))
        else:
            timing.emit("phase", name="measure")
            report = drive(generator, server, load)
        timing.emit("phase", name="finishing")
        check(report, server)
        announce(report)


def read_prompts(job: Job) -> list[str]:
    if not (dataset := job["assets"].get("dataset")):
        return []
    with Path(dataset["path"], dataset["file"]).open(encoding="utf-8") as lines:
        return [json.loads(line)["prompt"] for line in lines]


def set_up(job: Job, prompts: Sequence[str]) -> model_servers.Setup:
    args, model = job["args"], job["assets"]["model"]
    path, scratch = Path(model["path"]).resolve() / model["file"], Path(job["scratch"]).resolve()
    scratch.mkdir(exist_ok=True)
    if prompts:  # a token is at least a byte
        longest = max(len(one.encode()) for one in prompts) + args.get("shared_prefix_tokens", 0)
    else:
        longest = args["prompt_tokens"]
    needed = math.ceil(_CONTEXT_MARGIN * longest) + _TEMPLATE_TOKENS + args["output_tokens"]
    return model_servers.Setup(
        model=str(path),
        scratch=str(scratch),
        port=server_process.free_port(),
        device_kind=job["device_kind"],
        gpus=job["gpus"],
        precision=_precision(job, path),
        context_tokens=min(needed, model["context_length"] or needed),
        slots=job["slots"],
        limits_slots="rate" not in args or "slots" in args,
        batch_tokens=args.get("batch_tokens"),
        threads=job.get("threads"),
    )


def _precision(job: Job, model: Path) -> str:
    if job["precision"] != "auto":
        return str(job["precision"])
    if job["device_kind"] == "cpu":  # on most CPUs, PyTorch is far slower in 16 bits
        return "fp32"
    config = json.loads((model / "config.json").read_bytes()) if model.is_dir() else {}
    stored = config.get("dtype") or config.get("torch_dtype")
    return "bf16" if job["has_bf16"] and stored != "float16" else "fp16"


def command_of(job: Job, setup: model_servers.Setup) -> model_servers.Command:
    """Ends the trial if the server would not use the cards that it was given."""
    if Path(model_servers.OWN_SCRIPT).exists():
        return model_servers.own_command(setup)  # which announces its own device
    server = model_servers.SERVERS[job["framework"]]
    cards = server.cards() if setup.device_kind == "gpu" else 0
    facts = {"framework_version": server.version()}
    timing.announce(timing.read_job(), job["framework"], "gpu" if cards else "cpu", facts)
    timing.announce_gpus(timing.read_job(), cards)
    return server.command(setup)


def facts_of(
    job: Job, setup: model_servers.Setup, server: server_process.ServerProcess
) -> dict[str, object]:
    facts: dict[str, object] = {
        "parameters": job["assets"]["model"]["parameters"] or None,
        "context_tokens": setup.context_tokens,
    }
    if job["framework"] == "llama.cpp" or (
        setup.limits_slots and job["framework"] != "transformers"
    ):
        facts["slots"] = setup.slots
    if setup.model.endswith(".gguf"):  # it is served as it is, whatever was asked
        listed = json.loads(server.get("/v1/models") or "{}").get("data") or [{}]
        about = listed[0].get("meta")
        bits = f", {8 * about['size'] / about['n_params']:.1f} bits each" if about else ""
        return {**facts, "weights": f"GGUF{bits}"}
    config = json.loads(Path(setup.model, "config.json").read_bytes())
    method = (config.get("quantization_config") or {}).get("quant_method")
    return {**facts, "precision": setup.precision, "weights": method or setup.precision}


def load_of(job: Job, url: str, prompts: Sequence[str]) -> load_generator.Load:
    args = job["args"]
    if args.get("rate") == _HIGHEST_RATE:  # the search starts from a server that is kept full
        args = {**args, "rate": None, "concurrency": job["slots"]}
    given = (
        "concurrency",
        "rate",
        "prompt_tokens",
        "output_tokens",
        "shared_prefix_tokens",
        "seed",
    )
    return load_generator.Load(
        url=url,
        model=model_servers.SERVED_AS,
        requests=job["requests"],
        prompts=prompts,
        targets=load_generator.Targets(
            args.get("ttft_target_ms"), args.get("tpot_target_ms"), args.get("e2e_target_ms")
        ),
        stall_s=_STALL_SECONDS,
        **{name: args[name] for name in given if name in args},
    )


def warm_up(
    load: load_generator.Load, server: server_process.ServerProcess
) -> load_generator.Generator:
    timing.emit("phase", name="warmup")
    generator = load_generator.Generator(load)
    try:
        generator.warm_up()
    except load_generator.CannotDrive as error:
        server.check_survives("during the warm-up")
        server_process.fail(str(error))
    return generator


def drive(
    generator: load_generator.Generator,
    server: server_process.ServerProcess,
    load: load_generator.Load,
    give_up_at: int | None = None,
) -> load_generator.Report:
    def on_in_flight(count: int) -> None:
        timing.emit("in_flight", count=count, clock=time.monotonic())
        server.check_alive("under load")

    return generator.drive(load, on_in_flight, give_up_at)


def search(job: Job, load: load_generator.Load, drive: rate_search.Drive) -> load_generator.Report:
    # Each trial gets other arrivals, so that the run's interval includes their luck.
    rate, report = rate_search.RateSearch(
        replace(load, seed=job["args"].get("seed", random.getrandbits(32))),
        int(job["args"].get("percentile", 99)),
        drive,
        begin=lambda phase: timing.emit("phase", name=phase),
        least_s=job["load_s"],
        fewest_requests=job["args"].get("requests", 0),
    ).run()
    remarks = list(report.remarks)
    if not rate:
        remarks.append("No rate holds the targets. The other figures are of one request at a time.")
    return replace(report, metrics={**report.metrics, "sustained_rate": rate}, remarks=remarks)


def check(report: load_generator.Report, server: server_process.ServerProcess) -> None:
    if not report.first_failure:
        server.check_alive("under load")
        return
    server.check_survives("under load")
    failed, count = round(report.metrics["failed_requests"]), len(report.requests)
    if 2 * failed >= count:
        first = report.first_failure
        server_process.fail(
            f"{failed} of {count} requests failed. The first {first.cause.value}: {first.text}"
        )


def announce(report: load_generator.Report) -> None:
    for name, value in report.metrics.items():
        print(f"{name}: {value:.6g}")
        timing.metric(name, value)
    for remark in report.remarks:
        timing.emit("remark", text=remark)
    for doubt in report.doubts:
        timing.emit("doubt", reason=doubt.reason, text=doubt.text)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
