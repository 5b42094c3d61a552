from django.apps import AppConfig


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        # Lower layers publish tasks by name, through Celery's default app.
        import portal.celery  # noqa: F401
