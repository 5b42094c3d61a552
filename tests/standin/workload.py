"""A workload that only pretends: it sleeps, and tells the stand-in library that its card is busy.

`Lab.stack` fills in the settings. It runs inside a stack, with the product's own `timing`.
"""

import ctypes
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import timing

SETTINGS = json.loads("{}")
LOAD_LASTS_SECONDS = 0.5  # so that a killed workload's card goes idle by itself
SHARE_TO_EXCHANGE = 0.04  # of a step, for each doubling of the cards


class Load:
    def __init__(self, uuids):
        folder = Path(SETTINGS["folder"])
        if not folder.exists():  # in a container, out of the library's reach
            folder = Path(tempfile.gettempdir())
        self.start, self.before = time.time(), {}
        for path in (folder / f"{uuid}.load" for uuid in uuids):
            last = path.read_text() if path.exists() else "0 0 0"
            before, start, end = map(float, last.split()[:3])
            self.before[path] = before + min(end, self.start) - start

    def work(self, seconds):
        self.until(time.time() + seconds + LOAD_LASTS_SECONDS)
        time.sleep(seconds)

    def until(self, end):
        for path, before in self.before.items():
            draft = path.with_suffix(".draft")
            draft.write_text(f"{before} {self.start} {end} {os.getpid()}")
            draft.replace(path)


def slowdown(uuid):
    has_settings = uuid and Path(SETTINGS["folder"], f"{uuid}.set").exists()
    return clock_slowdown(uuid) if has_settings else 1


def clock_slowdown(uuid):
    """Four fifths of a step follow the clock, which the library gives once the card is busy."""
    os.environ["STANDIN_NVML"] = SETTINGS["folder"]
    nvml, card = ctypes.CDLL(SETTINGS["library"]), ctypes.c_void_p()
    now, top = ctypes.c_uint(), ctypes.c_uint()
    nvml.nvmlInitWithFlags(0)
    nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(card))
    nvml.nvmlDeviceGetClockInfo(card, 1, ctypes.byref(now))
    nvml.nvmlDeviceGetMaxClockInfo(card, 1, ctypes.byref(top))
    return 0.2 + 0.8 * top.value / now.value


def main():
    job = json.loads(Path(sys.argv[1]).read_text())
    visible = os.environ["CUDA_VISIBLE_DEVICES"]
    print(f"Simulated workload on {visible or 'the CPU'}; nothing is computed")
    timing.emit("environment", device="gpu" if visible else "cpu", framework_version="simulated")
    uuids = visible.split(",")
    values = job["batch_size"] * sum(math.prod(layer["shape"]) for layer in job["layers"])
    if values > SETTINGS["most_values"]:
        sys.exit("ResourceExhaustedError: OOM when allocating tensor (simulated)")
    load = Load(uuids)
    load.work(0)
    own_s = [
        (SETTINGS["step_s"] or (0.001 + values / 6e9) / SETTINGS["speeds"].get(uuid, 1))
        * slowdown(uuid)
        for uuid in uuids
    ]
    step_s = max(own_s) * (1 + SHARE_TO_EXCHANGE * math.log2(job["gpus"]))
    if job["gpus"] > 1:
        timing.emit("environment", gpus=job["gpus"])
        for rank, seconds in enumerate(own_s):
            timing.part("rank_step_s", 3 * seconds, rank)
    if job.get("compile"):
        timing.metric("compile_time", 20)
    if job["profile"]:
        timing.emit("phase", name="profile")
        load.work(step_s)
        share = step_s * job["batch_size"] / values
        rows = [
            {
                "name": layer["name"],
                "kind": layer["op"],
                "step_s": share * math.prod(layer["shape"]),
            }
            for layer in job["layers"]
        ]
        timing.emit("layers", rows=rows)
        timing.emit_file("simulated.json", json.dumps(rows).encode())
    else:
        timing.measure(job, lambda: load.work(step_s), lambda: load.work(3 * step_s))
    load.until(time.time())


if __name__ == "__main__":
    main()
