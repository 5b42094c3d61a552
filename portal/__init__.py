"""Settings, root URLs, the Celery app and the `benchyard` command."""
