"""What tests ask of the machine."""

import os
import shutil
import socket
import time
from pathlib import Path

import platformdirs
import pytest

# Framework environments and Docker's images take minutes to build, so they are kept.
CACHE = Path(os.environ.get("TEST_CACHE") or platformdirs.user_cache_dir("benchyard-tests"))


def missing(reason):
    """Skips, except in CI, where nothing may be left untested in silence."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI lacks something: {reason}", pytrace=False)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check, timeout_s=60, explain=lambda: ""):
    """The first true value of `check`. The timeout only ends a hang; it asserts no speed."""
    deadline, pause_s = time.monotonic() + timeout_s, 0.1
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not so after {timeout_s} s\n{explain()}"
        time.sleep(pause_s)
        pause_s = min(1.2 * pause_s, 0.5)  # asking takes CPU from what is waited for
    return value


def shared(name):
    """Material that is kept beside the checkout, and is no part of the project."""
    path = Path(__file__).parents[3] / "shared" / name
    return path if path.exists() else pytest.skip(f"{name} is not beside the checkout")
