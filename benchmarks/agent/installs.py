"""What a host's install worker does with an install's id. It holds no device."""

import logging
from functools import partial

from django.conf import settings

from benchmarks.agent.device_inventory import report_engines
from benchmarks.agent.preparations import Interrupted, Progress, prepare_once
from benchmarks.dispatch.passes import dispatch
from benchmarks.engines import installer
from benchmarks.engines.base import EngineError
from benchmarks.engines.registry import engine_named
from benchmarks.models import Install, InstallState, clock
from benchmarks.models.transitions import scheduling_lock

logger = logging.getLogger(__name__)


def work_on_install(install_id: int) -> None:
    ordered = Install.objects.filter(
        pk=install_id, state__in=(InstallState.PENDING, InstallState.REMOVING)
    )
    install = ordered.select_related("stack", "host").first()
    if install is None:
        return
    if install.state == InstallState.REMOVING:
        _remove(install)
    else:
        prepare_once(install, install.host_id, partial(_build, install))
    dispatch()


def _remove(install: Install) -> None:
    try:
        engines = settings.BENCHYARD_ENGINES
        installer.uninstall(install.engine, engines, install.parsed_recipe, install.name)
    except (EngineError, OSError) as error:
        with scheduling_lock():  # a new install of the same recipe may be waiting by now
            usable = not install.live_equal()
            install.move(
                InstallState.READY if usable else InstallState.OUTDATED,
                error=f"It could not be removed. {error}",
            )
    else:
        Install.move_all(install.twins(), InstallState.GONE)
        logger.info("Removed %s", install)


def _build(install: Install, progress: Progress) -> None:
    progress.log = install.log
    recipe, engines = install.parsed_recipe, settings.BENCHYARD_ENGINES
    try:
        ready = installer.install(install.engine, engines, recipe, install.job, progress.add_to_log)
        engine, installed = engine_named(install.engine, engines), ready.installed
        size_bytes = engine.size_bytes(installed) if ready.built else None
    except Interrupted:
        install.move(
            InstallState.PENDING, log=f"{progress.log}\nInterrupted; it will start again.\n"
        )
    except (EngineError, OSError) as error:
        log = progress.log if str(error) in progress.log else f"{progress.log}{error}\n"
        report_engines(install.host)
        if install.engine in install.host.engines:
            install.move(InstallState.FAILED, log=log, error=str(error), finished_at=clock.now())
        else:
            install.move(
                InstallState.PENDING, log=f"{log}It will start again when Docker is back.\n"
            )
    else:
        found = {"name": installed.name, "digest": installed.digest, "size_bytes": size_bytes}
        install.move(
            InstallState.READY,
            log=progress.log,
            built=ready.built,
            finished_at=clock.now(),
            **found,
        )
