"""Reading the environment. A bad setting stops the start with a sentence.

This part is quick to load, for the client commands. A portal's own settings are in `server_config`.
"""

import os
import re
import socket
from urllib.parse import urlsplit

from benchmarks.spec import values
from benchmarks.spec.files.limits import MAX_RUNS

EVERYWHERE = ("0.0.0.0", "::")


class ConfigError(Exception):
    pass


class OtherVersion(ConfigError):
    """The database belongs to another version of Benchyard."""


def max_runs() -> int:
    try:
        return values.count(variable("BENCHYARD_MAX_RUNS", str(MAX_RUNS)), 1, 10**6, ()) or MAX_RUNS
    except ValueError as error:
        raise ConfigError(f"BENCHYARD_MAX_RUNS: {error}") from None


def slurm_job() -> tuple[str, str, str]:
    """Its id, its node and its GPUs."""
    if not (job_id := variable("SLURM_JOB_ID")):
        raise ConfigError("This is what a pool's job runs. Outside Slurm, use `benchyard worker`.")
    return (
        job_id,
        variable("SLURMD_NODENAME", socket.gethostname()),
        variable("CUDA_VISIBLE_DEVICES"),
    )


def client_config() -> tuple[str, str]:
    """The portal's address, and a token."""
    url = address("BENCHYARD_URL", ("http", "https")) or "http://127.0.0.1:8000"
    if not (token := variable("BENCHYARD_TOKEN")):
        raise ConfigError("Set BENCHYARD_TOKEN to an API token. Your account page creates one.")
    if not (token.isascii() and token.isprintable()):
        raise ConfigError("BENCHYARD_TOKEN has characters that no token has. Copy it again.")
    return url.rstrip("/").removesuffix("/api/v1"), token


def variable(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def address(name: str, schemes: tuple[str, ...]) -> str:
    """The message leaves the value out, because it may hold a password."""
    if not (url := variable(name)):
        return ""
    try:
        parts = urlsplit(url)
        hostless = parts.scheme.startswith(("sqlite", "postgres"))
        valid = parts.scheme in schemes and (parts.hostname or hostless) and parts.port != 0
        valid = valid and not re.search(r"\s", parts.netloc)
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(
            f"{name} is not a valid address. Write SCHEME://HOST[:PORT], with a number for the "
            f"port and {' or '.join(schemes)} for the scheme."
        )
    return url
