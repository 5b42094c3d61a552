"""Django's settings, derived from `portal.server_config`."""

import atexit
import gc
from datetime import timedelta
from importlib.util import find_spec
from logging import LogRecord
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext

from benchmarks.assets.hub import Hub
from benchmarks.assets.lab_folder import LabFolder
from benchmarks.engines.base import EngineSettings
from benchmarks.spec.files.limits import MAX_FILE_BYTES
from portal.config import address, max_runs
from portal.server_config import database_settings, generated_secret, read_config, smtp_settings
from portal.sign_on_config import allauth_providers, read_provider

# At Python's own 700, a pass over 10,000 waiting runs took 430 ms and not 365. Looking for cycles
# once more at exit took 0.2 s of each command.
gc.set_threshold(20_000)
atexit.register(gc.freeze)

django_stubs_ext.monkeypatch()
_config, _smtp = read_config(), smtp_settings()
# A wheel has `templates` and `static` inside this package, and a checkout has them beside it.
_package = Path(__file__).parent
_assets = _package if (_package / "templates/base.html").exists() else _package.parent

BENCHYARD_HOME = _config.home
BENCHYARD_URL = _config.url
BENCHYARD_HOST_NAME = _config.host_name
BENCHYARD_SIMULATED = _config.simulated
BENCHYARD_CURRENCY = _config.currency
BENCHYARD_MAX_RUNS = max_runs()
BENCHYARD_OFFLINE_AFTER = timedelta(seconds=_config.offline_seconds)
BENCHYARD_KEEP_LOGS = timedelta(days=_config.keep_logs_days) or None
BENCHYARD_KEEP_TELEMETRY = timedelta(days=_config.keep_telemetry_days) or None
BENCHYARD_BUSY_SHARES = {
    "gpu": _config.busy_percent_gpu / 100,
    "cpu": _config.busy_percent_cpu / 100,
}
BENCHYARD_METRICS_TOKEN = _config.metrics_token
# Django's error pages hide a setting whose name has SECRET in it.
BENCHYARD_SECRET_JOB_ENVIRONMENT = _config.for_jobs
BENCHYARD_SMTP = bool(_smtp)
BENCHYARD_EMAIL_DOMAINS = [domain.lstrip("@") for domain in _config.email_domains]
# Without mail nobody can prove an address, so a person vouches for each stranger.
BENCHYARD_APPROVAL = _config.exposed and not BENCHYARD_SMTP
BENCHYARD_PASSWORDS = _config.passwords
BENCHYARD_SIGN_ON = read_provider(_config)
BENCHYARD_HUB = Hub(_config.hub_url, _config.hub_token, _config.hub_offline)
BENCHYARD_LAB_FOLDER = LabFolder(_config.asset_folder)
BENCHYARD_ENGINES = EngineSettings(
    generated_secret(_config.home / "installation-id", 8),
    _config.cache,
    _config.base_image,
    _config.build_network,
)

DEBUG = _config.debug
SECRET_KEY = _config.secret_key or generated_secret(_config.home / "secret-key", 48)
ALLOWED_HOSTS = _config.own_names
CSRF_TRUSTED_ORIGINS = [_config.url]
if _config.simulated:  # browsers share cookies between ports, and a demo must sign nobody out
    SESSION_COOKIE_NAME = "demo-session"
if _config.url.startswith("https:"):  # then a proxy stands in front, and ends TLS
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]  # the proxy itself asks
    SECURE_SSL_HOST = urlsplit(_config.url).netloc
    SECURE_HSTS_SECONDS = 365 * 86_400
    ALLAUTH_TRUSTED_PROXY_COUNT = 1

INSTALLED_APPS = [
    "portal",
    "accounts",
    "benchmarks",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django.forms",
    "crispy_forms",
    "django_htmx",
    "ninja",  # or its documentation page would load its script from another host
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "portal.middleware.ContentSecurityPolicy",
    "portal.middleware.DatabaseTrouble",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "accounts.middleware.user_time_zone",
    "accounts.middleware.PasswordsOff",
    "accounts.sign_in.ended_sign_in",
    "benchmarks.api.errors.wrong_method",
    "portal.middleware.ActionVisited",
    "portal.middleware.DeletedMeanwhile",
]
ROOT_URLCONF = "portal.urls"
WSGI_APPLICATION = "portal.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "benchmarks.visible_rows.permissions",
            ],
            "libraries": {
                "figures": "benchmarks.web.template_filters",
                "dashboard": "benchmarks.web.dashboard_tags",
            },
        },
    }
]
FORM_RENDERER = "benchmarks.web.form_renderer.FormRenderer"
CRISPY_ALLOWED_TEMPLATE_PACKS = ("forms",)
CRISPY_TEMPLATE_PACK = "forms"
DATA_UPLOAD_MAX_NUMBER_FILES = 1000  # as many as an import may have runs
DATA_UPLOAD_MAX_MEMORY_SIZE = 3 * MAX_FILE_BYTES  # so that the reader words the refusal
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000  # a queue's form has two for each of its devices
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

_database = database_settings(_config.home)
if _database["ENGINE"].endswith("sqlite3"):
    # A deferred transaction that reads and then writes fails at once, whatever the timeout.
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;",
    }
else:
    # Without these, a connection over a network that has gone would wait for hours.
    _probes = {"keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
    # Over a million runs, compiling a page's query took seconds, and PostgreSQL's guess at a
    # spinning disk made it read whole tables in place of a few rows.
    _planner = {"options": "-c jit=off -c random_page_cost=1.1"}
    _database["OPTIONS"] = {
        "connect_timeout": 10,
        **_probes,
        **_planner,
        **_database.get("OPTIONS", {}),
    }
DATABASES = {"default": {**_database, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}
# Rate limits count here, so the web processes must share it.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.filebased.FileBasedCache",
        "LOCATION": _config.home / "rate-limits",
        "OPTIONS": {"MAX_ENTRIES": 10_000},
    }
}

STATIC_URL = "/static/"
STATIC_ROOT = _config.home / "static"
STATIC_ROOT.mkdir(exist_ok=True)
_plotly = find_spec("plotly")  # found, not imported: only its script is used
STATICFILES_DIRS = [
    _assets / "static",
    ("plotly", Path((_plotly and _plotly.origin) or "").parent / "package_data"),
]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "accounts.adapter.AccountAdapter"
ACCOUNT_SIGNUP_FORM_CLASS = "accounts.forms.SignupExtras"
ACCOUNT_FORMS = {"reset_password_from_key": "accounts.password_reset.RevokingResetForm"}
ACCOUNT_SIGNUP_REDIRECT_URL = "new-request"
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_CHANGE_EMAIL = True
ACCOUNT_EMAIL_VERIFICATION = "mandatory" if BENCHYARD_SMTP else "none"
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = True
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Benchyard] "
ACCOUNT_SESSION_REMEMBER = True
SOCIALACCOUNT_ADAPTER = "benchmarks.people.sign_on_adapter.SignOnAdapter"
SOCIALACCOUNT_PROVIDERS = allauth_providers(BENCHYARD_SIGN_ON, _config)
SOCIALACCOUNT_EMAIL_VERIFICATION = "none"  # the adapter admits only verified addresses
MFA_TOTP_ISSUER = "Benchyard"
MFA_TOTP_TOLERANCE = 1  # a code may be one period old by the time it is typed
MFA_ALLOW_UNVERIFIED_EMAIL = True  # without mail no address is verified; with it, all must be

DEFAULT_FROM_EMAIL = _config.mail_from
EMAIL_TIMEOUT = 10  # to connect; the outbox waits longer for an acknowledgement
if _smtp:
    vars().update({name: value for name, value in _smtp.items() if value is not None})
else:
    EMAIL_BACKEND = "accounts.mail_files.EmailBackend"
    EMAIL_FILE_PATH = _config.home / "mail"

if _redis_url := address("REDIS_URL", ("redis", "rediss")):
    CELERY_BROKER_URL = _redis_url
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
        "health_check_interval": 10,
        "max_retries": 0,
        "polling_interval": 4,  # how long a worker's blocking read lasts; a message ends it at once
    }
else:
    _broker = _config.home / "broker"
    _broker.mkdir(exist_ok=True)
    CELERY_BROKER_URL = "filesystem://"
    CELERY_BROKER_TRANSPORT = "portal.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(_broker),
        "data_folder_out": str(_broker),
        "control_folder": str(_broker / "control"),
        "polling_interval": 0,  # the transport waits for each message itself
    }
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False  # the agent sends a lost message again
# No task is acknowledged late, so this cancels none. Unset, workers warn of it when Redis goes.
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
# Each queue has one worker, so prefetching takes work from nobody. With a limit, the filesystem
# transport would hold the next message until its late acknowledgement of the last.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0


def _name_the_setting(record: LogRecord) -> bool:
    message = record.getMessage().replace(" ALLOWED_HOSTS", " BENCHYARD_ALLOWED_HOSTS")
    record.msg, record.args, record.exc_info = message, (), None
    return True


def _spare_the_traceback(record: LogRecord) -> bool:
    """Celery logs one for a lost broker or child, and Django for a request that it refuses."""
    if record.name.startswith(("celery.", "django.security.")):
        record.exc_info = None
    return True


LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(message)s", "datefmt": "%H:%M:%S UTC"}},
    "handlers": {
        "console": {
            "class": "logging.StreamHandler",
            "formatter": "plain",
            "filters": [_spare_the_traceback],
        }
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "accounts": {"level": "INFO"},
        "benchmarks": {"level": "INFO"},
        "django": {"level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "django.security.DisallowedHost": {"filters": [_name_the_setting]},
        "kombu.connection": {"level": "ERROR"},
        # These two quote URLs, and a webhook's may hold a token.
        "apprise": {"propagate": False},
        "urllib3.connection": {"level": "ERROR"},
    },
}
