"""A connection to the Docker engine, with its errors translated."""

import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException

from benchmarks.engines.base import EngineError

_PROBE_SECONDS = 3
_USUAL_HOST = "unix:///var/run/docker.sock"
_versions: dict[str, str] = {}


@contextmanager
def connect(timeout_s: int = 60) -> Iterator[docker.DockerClient]:
    """The engine is asked for its version once, and again after any error: it is slow to tell."""
    _check_socket()
    host = os.environ.get("DOCKER_HOST", "")
    try:
        with closing(
            docker.from_env(timeout=timeout_s, version=_versions.pop(host, None))
        ) as client:
            yield client
            _versions[host] = client.api.api_version
    except APIError as error:
        raise EngineError(f"Docker: {error.explanation or error}") from error
    except (DockerException, requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise EngineError(f"Docker does not answer: {error}") from error


def _check_socket() -> None:
    """The SDK buries these two causes in nested errors, and leaks a socket for each."""
    scheme, _, path = (os.environ.get("DOCKER_HOST") or _USUAL_HOST).partition("://")
    if scheme == "unix" and not os.access(path, os.R_OK | os.W_OK):
        cause = "this user may not use" if Path(path).exists() else "there is no"
        raise EngineError(f"Docker does not answer: {cause} {path}.")


def answers() -> bool:
    try:
        with connect(_PROBE_SECONDS) as client:
            return bool(client.ping())
    except EngineError:
        return False


def archive(files: Mapping[str, str]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, text in files.items():
            content = text.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    buffer.seek(0)
    return buffer


def open_folder(name: str) -> io.BytesIO:
    """An archive of one empty folder, in which anybody may write."""
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode = tarfile.DIRTYPE, 0o777
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.addfile(entry)
    return buffer
