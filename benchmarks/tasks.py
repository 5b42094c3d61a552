"""The workers' Celery tasks. The agent takes over whatever one of these leaves unfinished."""

from functools import partial

from celery import shared_task

from benchmarks.agent import asset_copies, checkouts, installs
from benchmarks.agent.worker_link import AgentLink
from benchmarks.background.periodic import attempt
from benchmarks.dispatch import worker_messages

agent = AgentLink()


@shared_task(name=worker_messages.RUN_TRIAL)
def run_trial(trial_id: int) -> None:
    attempt(f"Trial row {trial_id}", partial(agent.work_on, trial_id))


@shared_task(name=worker_messages.BUILD_INSTALL)
def build_install(install_id: int) -> None:
    attempt(f"Install {install_id}", partial(installs.work_on_install, install_id))


@shared_task(name=worker_messages.CHECK_OUT)
def check_out(checkout_id: int) -> None:
    attempt(f"Checkout {checkout_id}", partial(checkouts.work_on_checkout, checkout_id))


@shared_task(name=worker_messages.COPY_ASSET)
def copy_asset(copy_id: int) -> None:
    attempt(f"Asset copy {copy_id}", partial(asset_copies.work_on_copy, copy_id))
