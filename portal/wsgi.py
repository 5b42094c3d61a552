import gc
import os

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

from portal.celery import app

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")

application = get_wsgi_application()
# Imports the views now, once, and not in each web process on its first request.
get_resolver().check()
# Likewise Celery's sending side, which would delay the first run that each of them starts.
_ = app.amqp, app.backend, app.connection_for_write().transport
gc.freeze()  # so that the forked processes go on sharing all this
