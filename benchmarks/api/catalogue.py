"""Stacks and topologies, and what hosts hold: installs, models and data sets."""

from typing import Literal

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router

from accounts.views import signed_in
from benchmarks.answers import assets as asset_answers
from benchmarks.answers import fleet as answers
from benchmarks.api.responses import Words, answer, described
from benchmarks.dispatch import asset_orders, install_orders
from benchmarks.models import AssetCopy, Stack
from benchmarks.reports import asset_store, catalogue, downloads
from benchmarks.spec.problems import refusal
from benchmarks.visible_rows import require_administrator, visible_install

router = Router(tags=["Catalogue"])


@router.get("/topologies", response=described(list[dict[str, object]]))
def list_topologies(request: HttpRequest) -> HttpResponse:
    """The networks with their FLOPs, and the registered workloads with their `args`."""
    return answer(catalogue.topology_documents())


@router.get("/stacks", response=described(list[answers.Stack]))
def list_stacks(request: HttpRequest) -> HttpResponse:
    """The enabled ones, each with the models that it `runs_on` and its `installs`."""
    return answer(catalogue.stack_answers())


@router.post("/stacks/{name}/install", response=described(list[answers.Install]))
def install_stack(
    request: HttpRequest, name: Words, engine: Literal["docker", "local"] | None = None
) -> HttpResponse:
    """For administrators: on every host that can use it."""
    require_administrator(request)
    installs = install_orders.install_ahead(
        get_object_or_404(Stack, name=name), engine or "", signed_in(request)
    )
    return answer(list(map(catalogue.install_answer, installs)))


@router.get("/installs/{int:install_id}/log", response=described(None))
def get_install_log(request: HttpRequest, install_id: int) -> HttpResponse:
    return downloads.plain_text(visible_install(request, install_id).log)


@router.post("/installs/{int:install_id}/remove", response=described(answers.Install))
def remove_install(request: HttpRequest, install_id: int) -> HttpResponse:
    """For administrators."""
    require_administrator(request)
    install = visible_install(request, install_id)
    if objection := install_orders.order_removal(install, signed_in(request)):
        raise refusal("install_id", objection)
    return answer(catalogue.install_answer(install))


@router.post("/installs/prune", response=described(list[answers.Install]))
def prune_installs(
    request: HttpRequest,
    days: int = Query(install_orders.UNUSED_AFTER_DAYS, ge=0, le=install_orders.LONGEST_DAYS),  # type: ignore[type-arg]
) -> HttpResponse:
    """For administrators: removes those that have not been used for so many days."""
    require_administrator(request)
    return answer(
        list(map(catalogue.install_answer, install_orders.prune(days, signed_in(request))))
    )


@router.get("/assets", response=described(asset_answers.AssetStore))
def list_assets(request: HttpRequest) -> HttpResponse:
    """The models and data sets that a request may name, and the hosts' `copies` of them."""
    return answer(asset_store.store_answer())


@router.post("/assets/{int:copy_id}/remove", response=described(asset_answers.AssetCopy))
def remove_asset(request: HttpRequest, copy_id: int) -> HttpResponse:
    """For administrators: one host's copy."""
    require_administrator(request)
    copy = get_object_or_404(AssetCopy, pk=copy_id)
    if objection := asset_orders.order_removal(copy, signed_in(request)):
        raise refusal("copy_id", objection)
    return answer(asset_store.copy_answer(copy))


@router.post("/assets/prune", response=described(list[asset_answers.AssetCopy]))
def prune_assets(
    request: HttpRequest,
    days: int = Query(install_orders.UNUSED_AFTER_DAYS, ge=0, le=install_orders.LONGEST_DAYS),  # type: ignore[type-arg]
) -> HttpResponse:
    """For administrators: removes the copies that have not been used for so many days."""
    require_administrator(request)
    return answer(list(map(asset_store.copy_answer, asset_orders.prune(days, signed_in(request)))))
