"""The product's own settings, in a throwaway home and clear of the developer's."""

import atexit
import os
import shutil
import tempfile

_database_url = os.environ.get("TEST_DATABASE_URL")
for _name in list(os.environ):
    if _name.startswith("BENCHYARD_") or _name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
        del os.environ[_name]
_home = tempfile.mkdtemp(prefix="benchyard-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ.update(
    BENCHYARD_HOME=_home, BENCHYARD_CACHE=f"{_home}/cache", DOCKER_HOST=f"unix://{_home}/none"
)
# The tests themselves keep every core busy.
os.environ.update(BENCHYARD_BUSY_PERCENT_GPU="100", BENCHYARD_BUSY_PERCENT_CPU="100")
if _database_url:
    os.environ["DATABASE_URL"] = _database_url

from benchmarks.assets.hub import Hub  # noqa: E402
from portal.settings import *  # noqa: E402, F403
from portal.settings import DATABASES  # noqa: E402

os.environ.pop("DATABASE_URL", None)  # the portals that tests start choose their own
if not _database_url:
    # A file, so that threads really contend for it.
    DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
BENCHYARD_HUB = Hub("http://127.0.0.1", offline=True)  # until the fixture `hub` brings one
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
