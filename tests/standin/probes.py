"""The `python3` of a simulated PyTorch stack: probes.py FOLDER LIBRARY ARGUMENT...

It pretends to be each hardware workload, with the figures that `Lab` has written for each card, and
hands any other script to the real Python. It sleeps for a moment, however long the job asks for.
"""

import itertools
import json
import os
import random
import sys
import time
from pathlib import Path

sys.path.append(str(Path.cwd()))

import timing
import workload

FOLDER, LIBRARY, *ARGUMENTS = sys.argv[1:]
SECONDS = 0.45  # for two samples of a busy card
BETWEEN_TRIALS = 0.003


def noisy(value):
    return value * random.gauss(1, BETWEEN_TRIALS)


def compute(card, precision):
    usual = card["tflops"].get(precision) or max(card["tflops"].values())
    return noisy(usual * card["speed"] / workload.clock_slowdown(card["uuid"]))


def between(first, second):
    slow = second["uuid"] in first["slow_to"] or first["uuid"] in second["slow_to"]
    return min(first["link_gb_s"], second["link_gb_s"]) * (0.4 if slow else 1)


def gemm(job, cards):
    if cards[0]["wrong_results"]:
        timing.wrong_result(f"{cards[0]['wrong_results']} of its products were wrong.", 0)
    timing.metric("compute", compute(cards[0], job["precision"]))


def launch_latency(job, cards):
    timing.metric("launch_latency", noisy(3))
    timing.metric("round_trip_latency", noisy(9))


def memory_bandwidth(job, cards):
    parts = {
        name: [(noisy(card[figure]), at, None) for at, card in enumerate(cards)]
        for name, figure in (
            ("device_bandwidth", "memory_gb_s"),
            ("upload_bandwidth", "pcie_gb_s"),
            ("download_bandwidth", "pcie_gb_s"),
        )
    }
    for (at, card), (peer, other) in itertools.permutations(enumerate(cards), 2):
        parts.setdefault("peer_bandwidth", []).append((noisy(between(card, other)), at, peer))
    for name, each in parts.items():
        for value, gpu, peer in each:
            timing.part(name, value, gpu, peer)
        timing.metric(name, min(value for value, _, _ in each))


def all_reduce(job, cards):
    pairs = itertools.combinations(cards, 2)
    top = min((between(*pair) for pair in pairs), default=cards[0]["link_gb_s"])
    to_bus = 2 * (job["gpus"] - 1) / job["gpus"]
    for size in (4**power for power in range(5, 16)):
        bus = noisy(top * size / (size + 2**22))
        timing.part("bus_bandwidth", bus, size_bytes=size)
        timing.part("algorithm_bandwidth", bus / to_bus, size_bytes=size)
    timing.metric("bus_bandwidth", bus)
    timing.metric("algorithm_bandwidth", bus / to_bus)


def burn_in(job, cards):
    precision = job["precision"]
    if precision == "auto":
        precision = next(one for one in ("bf16", "fp16", "fp32") if one in cards[0]["tflops"])
    timing.emit("environment", precision=precision)
    sustained = [0.93 * compute(card, precision) for card in cards]
    for at, card in enumerate(cards):
        timing.part("sustained_compute", sustained[at], at)
        timing.part("wrong_results", card["wrong_results"], at)
    timing.metric("sustained_compute", sum(sustained))
    timing.metric("wrong_results", sum(card["wrong_results"] for card in cards))


def main():
    job = timing.read_job()
    probes = (gemm, launch_latency, memory_bandwidth, all_reduce, burn_in)
    if not (probe := next((one for one in probes if one.__name__ == job["topology"]), None)):
        os.execv(sys.executable, [sys.executable, *ARGUMENTS])
    workload.SETTINGS.update(folder=FOLDER, library=LIBRARY)
    uuids = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    cards = [json.loads(Path(FOLDER, f"{uuid}.work").read_text()) for uuid in uuids]
    print(f"Simulated {job['topology']} on {', '.join(uuids)}; nothing is computed")
    timing.emit("environment", device="gpu", gpus=job["gpus"], framework_version="simulated")
    load = workload.Load(uuids)
    load.work(0)
    timing.emit("phase", name="measure")
    load.work(SECONDS)
    timing.emit("phase", name="finishing")
    probe(job, cards)
    load.until(time.time())


main()
