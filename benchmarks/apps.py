from django.apps import AppConfig
from django.db.models.signals import post_migrate


class BenchmarksConfig(AppConfig):
    name = "benchmarks"

    def ready(self) -> None:
        post_migrate.connect(_fill_catalogue, sender=self)


def _fill_catalogue(**kwargs: object) -> None:
    from django.db import connection

    from benchmarks.models.catalogue import Stack, add_shipped_stacks
    from benchmarks.models.queues import add_shipped_queues

    if Stack._meta.db_table in connection.introspection.table_names():  # not when migrated to zero
        add_shipped_stacks()
        add_shipped_queues()
