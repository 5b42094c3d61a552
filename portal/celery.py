"""The Celery app: `celery --app portal.celery`."""

import os
import warnings

from celery import Celery
from celery.exceptions import SecurityWarning

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
# Celery prefers these to its settings, and they would be another project's.
for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
    os.environ.pop(f"CELERY_{name}", None)
# Django's checks would import every page into every worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
# Each worker would repeat it; the agent warns of root once.
warnings.filterwarnings("ignore", category=SecurityWarning)

app = Celery("benchyard", include=["benchmarks.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
