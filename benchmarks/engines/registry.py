"""The engines by name. The Docker SDK is imported only where it is used."""

from benchmarks.engines.base import Engine, EngineSettings
from benchmarks.engines.local import LocalEngine


def engine_named(name: str, settings: EngineSettings) -> Engine:
    if name == "local":
        return LocalEngine(settings)
    from benchmarks.engines.docker import DockerEngine

    return DockerEngine(settings)


def available_engines() -> list[str]:
    """Those that work on this host now, the preferred one first."""
    from benchmarks.engines.docker_client import answers

    return ["docker", "local"] if answers() else ["local"]
