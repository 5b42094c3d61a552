import gc
import os
import resource

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

from portal.celery import app
from portal.chunked import with_content_length

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")

# Each file of a large import is open until the call ends.
_OPEN_FILES = 16_384
_soft, _hard = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (max(_soft, min(_OPEN_FILES, _hard)), _hard))

application = with_content_length(get_wsgi_application())
# Imports the views now, once, and not in each web process on its first request.
get_resolver().check()
# Likewise Celery's sending side, which would delay the first run that each of them starts.
_ = app.amqp, app.backend, app.connection_for_write().transport
# Or the first search for cycles would copy 45 MiB of all this into each forked process.
gc.freeze()
