"""The Docker engine: one locked-down container for each process."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from docker import APIClient
from docker.errors import APIError, NotFound
from docker.types import DeviceRequest, LogConfig, Mount
from docker.utils.socket import STDOUT, SocketError, frames_iter

from benchmarks.engines import docker_workspaces, processes
from benchmarks.engines.base import (
    Exit,
    Launch,
    NoSuchProgram,
    OnOutput,
    Usage,
    kept_kernels,
)
from benchmarks.engines.docker_assets import asset_mount, remove_volume, volume_name
from benchmarks.engines.docker_client import archive, connect, open_folder
from benchmarks.engines.docker_images import DockerImages
from benchmarks.engines.docker_usage import UsageWatcher
from benchmarks.engines.workspaces import CHECKOUT, NOBODY, write_within_limit
from benchmarks.workloads.assets import path_of

INSTALLATION_LABEL = "benchyard.installation"
JOB_LABEL = "benchyard.job"
KERNELS_VOLUME = "benchyard-kernels"
MAX_PROCESSES = 4096  # threads count, and frameworks start several for each core

_WORKDIR = "/workload"
_KERNELS = "/kernels"
_CONFLICT = 409
_opened_volumes: set[tuple[str, str]] = set()


class DockerEngine(DockerImages):
    name = "docker"

    @contextmanager
    def start(self, launch: Launch, on_output: OnOutput) -> Iterator["Container"]:
        with connect() as client:
            api = client.api
            container_id = self._create(api, launch)
            watcher = UsageWatcher(api, container_id)
            try:
                _copy_in(api, container_id, launch)
                for mount in self._kernels(launch):
                    _open_kernels(api, container_id, mount["Source"])
                with _attached(api, container_id, on_output) as reader:
                    _start(api, container_id, launch.stage.command[0])
                    watcher.start()
                    yield Container(api, container_id, reader, watcher)
            finally:
                _remove(api, container_id)
                watcher.join()

    def take_asset(self, folder: Path, job: str) -> None:
        with connect() as client:
            self._mount(client.api, folder, _WORKDIR, job)

    def drop_asset(self, folder: Path) -> None:
        with connect() as client:
            remove_volume(client.api, volume_name(self._settings.installation, folder))

    def has_layer(self, folder: Path) -> bool:
        with connect() as client:
            return docker_workspaces.has_layer(client.api, self._settings.installation, folder)

    def jobs(self) -> Iterator[str]:
        with connect() as client:
            yield from [found["Labels"][JOB_LABEL] for found in self._containers(client.api)]

    def remove(self, job: str) -> None:
        with connect() as client:
            for found in self._containers(client.api, f"{JOB_LABEL}={job}"):
                _remove(client.api, found["Id"])

    def _containers(self, api: APIClient, *labels: str) -> list[dict[str, Any]]:
        ours = f"{INSTALLATION_LABEL}={self._settings.installation}"
        return list(api.containers(all=True, filters={"label": [ours, *labels]}))

    def _labels(self, job: str) -> dict[str, str]:
        return {INSTALLATION_LABEL: self._settings.installation, JOB_LABEL: job}

    def _mount(self, api: APIClient, folder: Path, target: str, job: str) -> Mount:
        volume = volume_name(self._settings.installation, folder)
        return asset_mount(api, folder, target, volume, self._labels(job))

    def _kernels(self, launch: Launch) -> list[Mount]:
        """A project has its own, or its code could leave kernels for other people's trials."""
        workspace, installation = launch.workspace, self._settings.installation
        own = f"-{installation}-{workspace.project}" if workspace else ""
        return [Mount(_KERNELS, KERNELS_VOLUME + own)] if launch.gpu_uuids else []

    def _create(self, api: APIClient, launch: Launch) -> str:
        environment = {**launch.environment, "HOME": "/tmp"}
        if launch.gpu_uuids:
            environment |= kept_kernels(f"{_KERNELS}/cuda")
        else:  # CUDA images ask for every card by default
            environment["NVIDIA_VISIBLE_DEVICES"] = "void"
        assets = [
            self._mount(api, folder, str(PurePosixPath(_folder(launch), path_of(name))), launch.job)
            for name, folder in launch.asset_folders.items()
        ]
        host_config = _confinement(launch, [*assets, *self._kernels(launch)])
        if workspace := launch.workspace:
            environment |= docker_workspaces.variables(
                api, workspace, launch.location, _folder(launch)
            )
            host_config["mounts"] += docker_workspaces.mounts(
                workspace, self._settings.installation
            )
            if workspace.sets_up:
                host_config["network_mode"] = self._settings.build_network or "default"
        created = api.create_container(
            launch.location,
            entrypoint=list(launch.stage.command[:1]),
            command=list(launch.stage.command[1:]),
            user=f"{NOBODY}:{NOBODY}",
            working_dir=_folder(launch),
            volumes=[_WORKDIR],
            environment=environment,
            use_config_proxy=False,  # a proxy's address can hold a password
            labels=self._labels(launch.job),
            host_config=api.create_host_config(**host_config),
        )
        return str(created["Id"])


class Container:
    def __init__(
        self, api: APIClient, container_id: str, reader: threading.Thread, watcher: UsageWatcher
    ) -> None:
        self._api = api
        self._id = container_id
        self._reader = reader
        self._watcher = watcher
        self._leader = 0

    @property
    def usage(self) -> Usage:
        return self._watcher.usage

    def wait(self, timeout_s: float) -> Exit | None:
        # The output ends when the container does, so the engine is left alone until then.
        self._reader.join(timeout_s)
        if self._reader.is_alive():
            return None
        state = self._api.inspect_container(self._id)["State"]
        if state["Running"]:
            time.sleep(timeout_s)
            return None
        return Exit(state["ExitCode"], state["OOMKilled"])

    def owns(self, pid: int) -> bool:
        if not self._leader:
            self._leader = self._api.inspect_container(self._id)["State"]["Pid"]
        return processes.descends_from(pid, self._leader)

    def export(self, archive: IO[bytes]) -> None:
        write_within_limit(self._api.get_archive(self._id, f"{_WORKDIR}/{CHECKOUT}")[0], archive)

    def send_signal(self, number: int) -> None:
        try:
            self._api.kill(self._id, int(number))
        except APIError as error:
            if error.status_code != _CONFLICT:  # it has just ended by itself
                raise


def _folder(launch: Launch) -> str:
    """In which it runs."""
    return f"{_WORKDIR}/{CHECKOUT}" if launch.workspace else _WORKDIR


def _copy_in(api: APIClient, container_id: str, launch: Launch) -> None:
    """A bind mount would be looked up on the engine's host, which may not be this one."""
    if launch.workspace:
        api.put_archive(container_id, _WORKDIR, open_folder(CHECKOUT).getvalue())
    api.put_archive(container_id, _folder(launch), archive(launch.stage.files).getvalue())
    if scratch := launch.stage.scratch:
        api.put_archive(container_id, _folder(launch), open_folder(scratch).getvalue())
    if launch.workspace:
        docker_workspaces.unpack(api, container_id, launch.workspace, _WORKDIR)


def _open_kernels(api: APIClient, container_id: str, volume: str) -> None:
    """A new volume is root's. Each copy into a container delays its start, so this process makes
    the folder only once in each volume. A volume that is made anew has another time."""
    if (made := (volume, api.inspect_volume(volume)["CreatedAt"])) not in _opened_volumes:
        api.put_archive(container_id, _KERNELS, open_folder("cuda").getvalue())
        _opened_volumes.add(made)


def _confinement(launch: Launch, mounts: list[Mount]) -> dict[str, Any]:
    gpus = list(launch.gpu_uuids)
    return {
        "device_requests": [DeviceRequest(device_ids=gpus, capabilities=[["gpu"]])] if gpus else [],
        "mounts": mounts,
        "network_mode": "none",
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "read_only": True,
        "tmpfs": {"/tmp": "rw,exec,mode=1777"},  # frameworks compile into it
        "mem_limit": launch.memory_bytes,
        "memswap_limit": launch.memory_bytes,
        "shm_size": launch.memory_bytes,
        "pids_limit": MAX_PROCESSES,
        "init": True,  # process 1 would ignore SIGTERM and its own abort()
        "log_config": LogConfig(type="none"),  # output is attached, and capped in the spool
    }


@contextmanager
def _attached(api: APIClient, container_id: str, on_output: OnOutput) -> Iterator[threading.Thread]:
    """Attaches before the start, so that no line is missed."""
    socket = api.attach_socket(container_id, {"stdout": 1, "stderr": 1, "stream": 1})

    def read() -> None:
        with suppress(OSError, ValueError, SocketError):
            for stream, data in frames_iter(socket, tty=False):
                on_output("stdout" if stream == STDOUT else "stderr", data)

    reader = threading.Thread(target=read, name="container-output", daemon=True)
    reader.start()
    try:
        yield reader
    finally:
        _close(socket)


def _close(socket: Any) -> None:
    if response := getattr(socket, "_response", None):
        response.close()
    socket.close()


def _start(api: APIClient, container_id: str, program: str) -> None:
    try:
        api.start(container_id)
    except APIError as error:
        if f'exec: "{program}"' in str(error.explanation):  # as the runtime words it
            raise NoSuchProgram(program) from None
        raise


def _remove(api: APIClient, container_id: str) -> None:
    with suppress(NotFound):
        api.remove_container(container_id, v=True, force=True)
