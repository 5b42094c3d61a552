"""Migrating a database that the hosts of the former version are still using."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from benchmarks.agent.recovery import interrupt_open_trials
from benchmarks.models import Host, Lab
from benchmarks.models.lab import lab_version
from benchmarks.models.transitions import scheduling_lock_across_transactions


@contextmanager
def hosts_held_back() -> Iterator[None]:
    """No host starts or ends a trial meanwhile, and none of the former version does so afterwards.

    Such a host would store its result as the former version did, in tables that have changed. Its
    running trials are therefore interrupted, and their runs get new ones.
    """
    tables = {Host._meta.db_table, Lab._meta.db_table}
    if connection.vendor != "postgresql" or not tables <= {*connection.introspection.table_names()}:
        yield
        return
    with scheduling_lock_across_transactions():
        # First, in case the migration is killed. Every version has these columns.
        Lab.objects.update(version=lab_version())
        Host.objects.filter(pool=None).update(stopping=True)
        yield
        interrupt_open_trials("The portal was upgraded.")
