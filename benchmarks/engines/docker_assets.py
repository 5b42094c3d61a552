"""Getting a folder of the host's store into a container, read-only.

It is mounted where Docker sees the worker's files. Where it does not, as when the worker is in a
container itself, the folder is copied into a volume, once.
"""

import fcntl
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from docker import APIClient
from docker.errors import APIError, ImageNotFound, NotFound
from docker.types import Mount

from benchmarks.engines.docker_client import archive

_EMPTY_IMAGE = "benchyard/empty"  # a volume can be filled only through a container
_INSIDE, _FINISHED = "/asset", ".finished"
_CHUNK_BYTES = 2**20
_BAD_REQUEST = 400


def volume_name(installation: str, folder: Path) -> str:
    return f"benchyard-{installation}-{folder.name}"


def asset_mount(
    api: APIClient, folder: Path, target: str, volume: str, labels: dict[str, str]
) -> Mount:
    """`labels` go on the containers that it makes, so that a killed worker's are cleared away."""
    if _sees(api, folder, labels):
        return Mount(target, str(folder), "bind", read_only=True)
    with (
        folder.with_suffix(".volume").open("w") as lock,
        _never_started(api, Mount(_INSIDE, volume), labels) as container,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_finished(api, container):
            api.put_archive(container, _INSIDE, _as_tar(folder))
            api.put_archive(container, _INSIDE, archive({_FINISHED: ""}).getvalue())
    return Mount(target, volume, read_only=True)


def remove_volume(api: APIClient, volume: str) -> None:
    """Docker refuses while a container has it."""
    with suppress(NotFound):
        api.remove_volume(volume)


def _sees(api: APIClient, folder: Path, labels: dict[str, str]) -> bool:
    """A folder's name stands for its content, and it appears only when it is finished."""
    try:
        with _never_started(api, Mount(_INSIDE, str(folder), "bind", read_only=True), labels):
            return True
    except APIError as error:
        if error.status_code != _BAD_REQUEST:
            raise
        return False


@contextmanager
def _never_started(api: APIClient, mount: Mount, labels: dict[str, str]) -> Iterator[str]:
    try:
        api.inspect_image(_EMPTY_IMAGE)
    except ImageNotFound:
        api.import_image_from_data(archive({"empty": ""}).getvalue(), repository=_EMPTY_IMAGE)
    created = api.create_container(
        _EMPTY_IMAGE,
        ["none"],
        labels=labels,
        use_config_proxy=False,
        host_config=api.create_host_config(mounts=[mount], network_mode="none"),
    )
    try:
        yield str(created["Id"])
    finally:
        api.remove_container(created["Id"], force=True)


def _is_finished(api: APIClient, container: str) -> bool:
    try:
        content, _ = api.get_archive(container, f"{_INSIDE}/{_FINISHED}")
    except NotFound:
        return False
    return bool(b"".join(content))


def _as_tar(folder: Path) -> Iterator[bytes]:
    """In pieces, since a model may be larger than the memory."""
    for path in sorted(folder.iterdir()):
        entry = tarfile.TarInfo(path.name)
        entry.size, entry.mode = path.stat().st_size, 0o444
        yield entry.tobuf()
        with path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")
        if padding := -entry.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)
