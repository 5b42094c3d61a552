import gc

from django.apps import AppConfig


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        # Lower layers publish tasks by name, through Celery's default app.
        import portal.celery  # noqa: F401

        # At Python's own 700, looking for cycles takes a third of the time of a large sweep.
        gc.set_threshold(20_000)
