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


@contextmanager
def connect(timeout_s: int = 60) -> Iterator[docker.DockerClient]:
    _check_socket()
    try:
        with closing(docker.from_env(timeout=timeout_s)) as client:
            yield client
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
        with connect(_PROBE_SECONDS):  # connecting asks for the engine's version
            return True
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
