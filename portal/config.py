"""The one place where the environment is read. A bad setting stops the start with a sentence."""

import ipaddress
import os
import re
import secrets
import socket
import warnings
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import platformdirs

from benchmarks.spec import values
from benchmarks.spec.files.limits import MAX_RUNS

DEFAULT_BASE_IMAGE = "python:3.11-slim-bookworm"
EVERYWHERE = ("0.0.0.0", "::")
_FOR_JOBS: tuple[str, ...] = (
    "PATH",
    "HOME",
    "SLURM_CONF",
    "DATABASE_URL",
    "REDIS_URL",
    "BENCHYARD_SIMULATED",
)
_FOR_JOBS += ("BENCHYARD_BUSY_PERCENT_GPU", "BENCHYARD_BUSY_PERCENT_CPU")


class ConfigError(Exception):
    pass


@dataclass(frozen=True)
class Config:
    home: Path
    cache: Path
    secret_key: str
    installation: str
    host_name: str
    debug: bool
    simulated: bool
    bind: str
    url: str
    allowed_hosts: list[str]
    exposed: bool  # whether other machines can reach the portal
    database: dict[str, Any] | None
    redis_url: str
    smtp: dict[str, Any] | None
    mail_from: str
    email_domains: list[str]
    base_image: str
    build_network: str
    max_runs: int
    offline_after: timedelta
    keep_logs: timedelta | None
    keep_telemetry: timedelta | None
    busy_shares: dict[str, float]  # by the kind of device that is measured
    metrics_token: str
    for_jobs: dict[str, str]  # the environment that a Slurm job is given


def read_config() -> Config:
    home = _folder("BENCHYARD_HOME", platformdirs.user_data_dir("benchyard"))
    bind = _get("BENCHYARD_BIND", "127.0.0.1")
    url = _url("BENCHYARD_PUBLIC_URL", ("http", "https")).rstrip("/") or _own_url(bind)
    if urlsplit(url).path:
        raise ConfigError("BENCHYARD_PUBLIC_URL cannot have a path: give the portal its own name.")
    names = [_bracketed(urlsplit(url).hostname or ""), *_list("BENCHYARD_ALLOWED_HOSTS")]
    return Config(
        home=home,
        cache=_folder("BENCHYARD_CACHE", platformdirs.user_cache_dir("benchyard")),
        secret_key=_get("BENCHYARD_SECRET_KEY") or _generated(home / "secret-key", 48),
        installation=_generated(home / "installation-id", 8),
        host_name=_get("BENCHYARD_HOST_NAME") or socket.gethostname(),
        debug=_flag("BENCHYARD_DEBUG"),
        simulated=_flag("BENCHYARD_SIMULATED"),
        bind=bind,
        url=url,
        allowed_hosts=[*names, *_own_names(bind)],
        exposed=not all(map(_is_loopback, (bind, *names))),
        database=_database(),
        redis_url=_url("REDIS_URL", ("redis", "rediss")),
        smtp=_smtp(),
        mail_from=_get("BENCHYARD_MAIL_FROM", f"Benchyard <benchyard@{socket.gethostname()}>"),
        email_domains=[domain.lstrip("@") for domain in _list("BENCHYARD_EMAIL_DOMAINS")],
        base_image=_get("BENCHYARD_BASE_IMAGE", DEFAULT_BASE_IMAGE),
        build_network=_get("BENCHYARD_BUILD_NETWORK"),
        max_runs=max_runs(),
        offline_after=timedelta(seconds=_number("BENCHYARD_OFFLINE_SECONDS", 6, 86_400) or 30),
        keep_logs=_days("BENCHYARD_KEEP_LOGS_DAYS"),
        keep_telemetry=_days("BENCHYARD_KEEP_TELEMETRY_DAYS"),
        busy_shares={
            kind: (_number(f"BENCHYARD_BUSY_PERCENT_{kind.upper()}", 1, 100) or usual) / 100
            for kind, usual in (("gpu", 75), ("cpu", 20))
        },
        metrics_token=_get("BENCHYARD_METRICS_TOKEN"),
        for_jobs={
            "DATABASE_URL": f"sqlite:///{quote(str(home))}/benchyard.sqlite3",
            **{name: value for name in _FOR_JOBS if (value := _get(name))},
        },
    )


def max_runs() -> int:
    return _number("BENCHYARD_MAX_RUNS", 1, 1_000_000) or MAX_RUNS


def slurm_job() -> tuple[str, str, str]:
    """Its id, its node and its GPUs."""
    if not (job_id := _get("SLURM_JOB_ID")):
        raise ConfigError("This is what a pool's job runs. Outside Slurm, use `benchyard worker`.")
    return job_id, _get("SLURMD_NODENAME", socket.gethostname()), _get("CUDA_VISIBLE_DEVICES")


def client_config() -> tuple[str, str]:
    """The portal's address, and a token."""
    url = _url("BENCHYARD_URL", ("http", "https")) or "http://127.0.0.1:8000"
    if not (token := _get("BENCHYARD_TOKEN")):
        raise ConfigError("Set BENCHYARD_TOKEN to an API token. Your account page creates one.")
    if not (token.isascii() and token.isprintable()):
        raise ConfigError("BENCHYARD_TOKEN has characters that no token has. Copy it again.")
    return url.rstrip("/").removesuffix("/api/v1"), token


def _get(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def _list(name: str) -> list[str]:
    return _get(name).lower().replace(",", " ").split()


def _number(name: str, lowest: int, highest: int) -> int | None:
    try:
        return values.count(_get(name), lowest, highest, ()) if _get(name) else None
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None


def _days(name: str) -> timedelta | None:
    return timedelta(days=days) if (days := _number(name, 1, 36_500)) else None


def _flag(name: str) -> bool:
    try:
        return values.boolean(_get(name, "false"))
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None


def _folder(name: str, default: str) -> Path:
    folder = Path(_get(name, default)).expanduser().absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"{name}: cannot use {folder} as a folder: {error.strerror}.") from None
    if not os.access(folder, os.W_OK):
        raise ConfigError(f"{name}: cannot write to {folder}.")
    return folder


def _generated(path: Path, length_bytes: int) -> str:
    """Linked into place, so that processes that start together agree on one value."""
    if not path.exists():
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(secrets.token_hex(length_bytes))
        try:
            path.hardlink_to(draft)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    if value := path.read_text().strip():
        return value
    raise ConfigError(f"{path} is empty. Restore it, or delete it to have a new one made.")


def _url(name: str, schemes: tuple[str, ...]) -> str:
    """The message leaves the value out, because it may hold a password."""
    if not (url := _get(name)):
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


def _database() -> dict[str, Any] | None:
    import environ  # it loads part of Django, which the client commands do without

    url = _url("DATABASE_URL", ("postgres", "postgresql", "sqlite"))
    if not url:
        return None
    with warnings.catch_warnings(action="ignore"):
        database: dict[str, Any] = environ.Env.db_url_config(url)
    if database.get("NAME") in (None, "", ":memory:"):
        raise ConfigError("DATABASE_URL must end with the name of a database.")
    if url.startswith("sqlite") and not Path(database["NAME"]).is_absolute():
        raise ConfigError("DATABASE_URL needs an absolute path: sqlite:////PATH/TO/FILE.")
    return database


def _smtp() -> dict[str, Any] | None:
    import environ

    url = _url("EMAIL_URL", ("smtp", "smtp+tls", "smtp+ssl", "smtps"))
    return environ.Env.email_url_config(url) if url else None


def _own_url(bind: str) -> str:
    host = socket.gethostname() if bind in EVERYWHERE else _bracketed(bind)
    return f"http://{host}:{_get('BENCHYARD_PORT', '8000')}"


def _own_names(bind: str) -> list[str]:
    names = ["localhost", "127.0.0.1", "[::1]", _bracketed(bind)]
    if not _is_loopback(bind):
        import psutil

        cards = psutil.net_if_addrs().values()
        families = (socket.AF_INET, socket.AF_INET6)
        names += [_bracketed(a.address) for card in cards for a in card if a.family in families]
        names += [socket.gethostname(), socket.getfqdn()]
    return names


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
