"""Waking a worker. A message carries one row's id, and may be lost or doubled without harm."""

import logging

from celery import current_app
from django.db import transaction
from kombu.exceptions import KombuError

from benchmarks.models import AssetCopy, Checkout, Install, Trial
from benchmarks.models.hosts import queue_of_device

logger = logging.getLogger(__name__)

RUN_TRIAL = "benchyard.run_trial"
BUILD_INSTALL = "benchyard.build_install"
COPY_ASSET = "benchyard.copy_asset"
CHECK_OUT = "benchyard.check_out"


def announce_trial(trial: Trial) -> None:
    if not trial.device.is_slot:  # a pool's keeper looks for itself
        wake_worker(trial.pk, trial.device.pk)


def wake_worker(trial_id: int, device_id: str) -> None:
    _publish_on_commit(RUN_TRIAL, trial_id, queue_of_device(device_id))


def announce_install(install: Install) -> None:
    _publish_on_commit(BUILD_INSTALL, install.pk, install.host.install_queue)


def announce_copy(copy: AssetCopy) -> None:
    _publish_on_commit(COPY_ASSET, copy.pk, copy.host.install_queue)


def announce_checkout(checkout: Checkout) -> None:
    _publish_on_commit(CHECK_OUT, checkout.pk, checkout.install.host.install_queue)


def broker_problem() -> str:
    try:
        with current_app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except (KombuError, OSError) as error:
        return str(error)
    return ""


def _publish_on_commit(task: str, row_id: int, queue: str) -> None:
    def publish() -> None:
        try:
            # Neither Redis nor the folder needs a queue declared. In the folder, each declaration
            # would read the names of all queues and of all messages.
            current_app.send_task(task, [row_id], queue=queue, declare=[])
        except (KombuError, OSError) as error:
            logger.warning("The broker took no message; it will be sent again: %s", error)

    transaction.on_commit(publish, robust=True)
