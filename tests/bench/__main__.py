"""`scripts/bench`."""

import argparse
import os
import sys

import psutil
import pytest

from benchmarks.hardware.host import cpu_model
from tests.bench import (
    deleting,
    dispatching,
    footprint,
    load,
    overhead,
    scale,
    stored,
    upgrading,
    watching,
)
from tests.bench.rig import SETUPS, open_rig

PARTS = {
    "dispatch": dispatching.local,
    "docker": dispatching.in_docker,
    "commit": dispatching.new_commit,
    "throughput": overhead.throughput,
    "cpu_workload": footprint.cpu_workload,
    "footprint": footprint.footprint,
    "host": footprint.host,
    "start": overhead.second_start,
    "watchers": watching.watchers,
    "stored": stored.stored,
    "downloads": stored.downloads,
    "submission": scale.submission,
    "deletion": deleting.deletion,
    "upgrade": upgrading.upgrade,
    "fleet": scale.fleet,
    "load": load.load,
}
WITHOUT_A_PORTAL = ("load",)


def lines_of(name, setup):
    if name in WITHOUT_A_PORTAL:
        yield from PARTS[name]()
    else:
        with open_rig(setup) as rig:
            yield from PARTS[name](rig)


def main():
    parser = argparse.ArgumentParser("scripts/bench", description="Run it on an idle machine.")
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. By default, all.")
    parser.add_argument("--on", choices=SETUPS, help="By default, both.")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"there is no part named {unknown.pop()}")
    memory_gib = psutil.virtual_memory().total / 2**30
    print(f"{cpu_model()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB")
    left_out = 0
    for name in asked.parts or PARTS:
        setups = [asked.on] if asked.on else SETUPS
        for setup in [None] if name in WITHOUT_A_PORTAL else setups:
            print(f"\n{name}, on {setup}" if setup else f"\n{name}", flush=True)
            try:
                for line in lines_of(name, setup):
                    print(f"  {line}", flush=True)
            except pytest.skip.Exception as absent:
                print(f"  Left out: {absent}.")
                left_out += 1
    return bool(left_out)


sys.exit(main())
