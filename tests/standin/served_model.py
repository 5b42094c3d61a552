"""A stack's script that serves `model_server` on the stand-in cards. `Lab.serving_stack` uses it.

Its card is busy while it answers, and a faster card, or more of them, answers sooner.
"""

import json
import os
import sys
import threading
import time

import model_server
import timing
import workload

LOOK_EVERY_SECONDS = 0.1


def serve(folder, speeds, behaviour):
    setup, uuids = json.loads(sys.argv[1]), os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    uuids = list(filter(None, uuids))
    speed = sum(speeds.get(uuid, 1) for uuid in uuids) or 1
    own = model_server.Behaviour(**{"slots": setup["slots"], "slowdown": 0.05, **behaviour})
    own.ttft_ms, own.tpot_ms = own.ttft_ms / speed, own.tpot_ms / speed
    print(f"A simulated server, with {json.dumps(setup)}; nothing is computed")
    device = "gpu" if uuids else "cpu"
    timing.emit("environment", device=device, gpus=setup["gpus"], framework_version="simulated")
    server = model_server.ModelServer(own, setup["port"])
    workload.SETTINGS.update(folder=folder)
    threading.Thread(target=keep_busy, args=(server, uuids), daemon=True).start()
    server.serve()


def keep_busy(server, uuids):
    while not server.bodies:
        time.sleep(LOOK_EVERY_SECONDS / 10)
    load = workload.Load(uuids)
    while True:
        load.work(LOOK_EVERY_SECONDS)
