"""`benchyard up`: starting the parts, and leaving none behind."""

import errno
import socket
import sys
import time
import urllib.request
from contextlib import ExitStack, closing

from django import db
from django.conf import settings

from portal.config import EVERYWHERE, ConfigError
from portal.stopping import Stop

_WEB_PROCESSES = 2
_WEB_THREADS = 6
_CHECK_SECONDS = 2.0


def listen(bind: str, port: int) -> socket.socket:
    """Bound before anything else is done, so that a taken port is reported at once."""
    family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    try:
        return socket.create_server((bind, port), family=family, backlog=512)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Choose another with --port.") from None
        raise ConfigError(f"Cannot listen on {bind}, port {port}: {error}.") from None


def run_portal(listener: socket.socket, *, worker: bool) -> None:
    from benchmarks.background.child_processes import Child
    from benchmarks.background.periodic import attempt
    from portal.host_agent import HostAgent
    from portal.housekeeping import housekeeping

    stop = Stop().asked
    with closing(HostAgent()) as agent, ExitStack() as parts:
        web = Child("The web server", _web_command(listener), keep_fds=[listener.fileno()])
        parts.callback(web.stop)
        web.keep_running()  # first, because it takes longest
        if worker:
            agent.follow()
        parts.enter_context(housekeeping())
        while not (stop.is_set() or _answers(listener)):
            if not web.running:
                sys.exit("The web server did not start; its error is above.")
        if not stop.is_set():
            _announce()
        db.connection.close()
        while not stop.wait(_CHECK_SECONDS):
            attempt("The web server", web.keep_running)
            if worker:
                attempt("The worker", agent.follow)
        print("Stopping.", flush=True)


def _web_command(listener: socket.socket) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "gunicorn", "portal.wsgi", "--preload"),
        f"--bind=fd://{listener.fileno()}",
        f"--workers={_WEB_PROCESSES}",
        f"--threads={_WEB_THREADS}",
        "--graceful-timeout=2",
        "--log-level=warning",
        "--no-control-socket",
    ]


def _answers(listener: socket.socket) -> bool:
    host, port = listener.getsockname()[:2]
    if host in EVERYWHERE:
        host = "::1" if ":" in host else "127.0.0.1"
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    probe = urllib.request.Request(f"{url}/healthz", headers={"Host": "localhost"})
    try:
        direct.open(probe, timeout=1).close()
    except OSError:
        time.sleep(0.1)
        return False
    return True


def _announce() -> None:
    from accounts.enrolment import first_administrator_link
    from benchmarks.dispatch.worker_messages import broker_problem

    lines = [f"Data is in {settings.BENCHYARD_HOME}."]
    if problem := broker_problem():
        lines.append(f"Nothing will run until Redis answers (see REDIS_URL): {problem}")
    if not settings.BENCHYARD_SMTP:
        lines.append("Mail is written to its mail folder, because EMAIL_URL is not set.")
    if settings.BENCHYARD_APPROVAL:
        lines.append("New accounts wait for an administrator's approval.")
    lines += ["", f"Benchyard is ready at {settings.BENCHYARD_URL}/ (Ctrl-C stops it)."]
    if link := first_administrator_link():
        lines += ["Create the first administrator with this one-time link:", "", f"    {link}"]
    print("\n".join(lines), end="\n\n", flush=True)
