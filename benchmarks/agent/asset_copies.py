"""Fetching and removing a host's models and data sets. Its install worker does, with no device."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from django.conf import settings

from benchmarks.agent.preparations import Interrupted, Progress, Unwanted, prepare_once
from benchmarks.assets.errors import AssetError
from benchmarks.assets.store import OnProgress, Store
from benchmarks.dispatch.asset_orders import wanted_assets
from benchmarks.dispatch.passes import dispatch
from benchmarks.engines.base import EngineError
from benchmarks.engines.registry import engine_named
from benchmarks.models import AssetCopy, Host, InstallState, PinnedAsset, Run, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.workloads.assets import Asset, key_of

logger = logging.getLogger(__name__)


def host_store() -> Store:
    return Store(settings.BENCHYARD_ENGINES.cache / "assets")


def assets_of(run: Run) -> dict[str, Asset]:
    """By parameter."""
    if not (keys := run.demand.get("assets")):
        return {}
    rows = PinnedAsset.objects.in_bulk(keys)
    named = (one.name for one in run.workload.parameters if one.kind.is_asset)
    args = dict(run.spec.args)
    return {name: rows[key_of(str(args[name]))].asset for name in named if name in args}


def fetch(asset: Asset, on_progress: OnProgress) -> None:
    """Into this host's store. Raises AssetError."""
    source = settings.BENCHYARD_HUB if asset.from_hub else settings.BENCHYARD_LAB_FOLDER
    try:
        host_store().fetch(asset, source, on_progress)
    except OSError as error:
        raise AssetError(f"Cannot use {host_store().root}: {error.strerror}.") from None


@contextmanager
def using(assets: Mapping[str, Asset], host_id: int) -> Iterator[dict[str, Path]]:
    """Yields their folders, and keeps them from being removed. Raises AssetError if one is gone."""
    store = host_store()
    with ExitStack() as held:
        for asset in assets.values():
            rows = AssetCopy.objects.filter(
                pinned=asset.key, host=host_id, state=InstallState.READY
            )
            if not held.enter_context(store.using(asset.key)):
                AssetCopy.move_all(rows, InstallState.GONE)
                raise AssetError(f"{asset.name} is no longer on this host, or has been changed.")
            rows.update(used_at=clock.now())
        yield {name: store.folder(asset.key) for name, asset in assets.items()}


def report_copies(host: Host) -> None:
    """Notes those that somebody else has taken away."""
    store = host_store()
    store.clear_unfinished()
    for copy in host.asset_copies.filter(state=InstallState.READY):
        if not store.folder(copy.pinned_id).exists():
            copy.move(InstallState.GONE)


def work_on_copy(copy_id: int) -> None:
    ordered = AssetCopy.objects.filter(state__in=(InstallState.PENDING, InstallState.REMOVING))
    if not (copy := ordered.select_related("pinned", "host").filter(pk=copy_id).first()):
        return
    if copy.state == InstallState.REMOVING:
        _remove(copy)
    else:
        prepare_once(
            copy, copy.host_id, partial(_fetch, copy), lambda: copy.pinned_id in wanted_assets()
        )
    dispatch()


def _fetch(copy: AssetCopy, progress: Progress) -> None:
    asset = copy.pinned.asset
    try:
        progress.note(fetched_bytes=0)
        fetch(asset, lambda count: progress.note(fetched_bytes=count))
    except Interrupted:
        copy.move(InstallState.PENDING, fetched_bytes=0)
    except Unwanted:
        copy.move(InstallState.GONE, finished_at=clock.now())
    except AssetError as error:
        copy.move(InstallState.FAILED, error=str(error), finished_at=clock.now())
    else:
        _hand_to_engines(copy)
        copy.move(InstallState.READY, fetched_bytes=asset.size_bytes, finished_at=clock.now())


def _hand_to_engines(copy: AssetCopy) -> None:
    """Now, while no card waits. A trial tries again, and fails with the cause if it cannot."""
    folder = host_store().folder(copy.pinned_id)
    for name in copy.host.engines:
        try:
            engine_named(name, settings.BENCHYARD_ENGINES).take_asset(folder, copy.job)
        except (EngineError, OSError) as error:
            logger.warning("%s is not ready for %s: %s", copy, name, error)


def _remove(copy: AssetCopy) -> None:
    store = host_store()
    try:
        for name in copy.host.engines:
            engine_named(name, settings.BENCHYARD_ENGINES).drop_asset(store.folder(copy.pinned_id))
        store.remove(copy.pinned_id)
    except (AssetError, EngineError, OSError) as error:
        with scheduling_lock():  # a new fetch may have been ordered by now
            others = copy.pinned.copies.filter(host=copy.host_id, state__in=AssetCopy.LIVE)
            state = InstallState.GONE if others.exists() else InstallState.READY
            copy.move(state, error=f"It could not be removed. {error}")
    else:
        copy.move(InstallState.GONE)
        logger.info("Removed %s", copy)
