"""The files in `deploy/`, as their tools read them. `test_deployed.py` starts them."""

import shutil
import subprocess
import sys

import httpx
import pytest
import yaml

from tests.support.needs import free_port, program
from tests.support.portal import BENCHYARD, ROOT

pytestmark = pytest.mark.slow


def output_of(*command, **options):
    done = subprocess.run(command, check=False, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout + done.stderr


def test_compose_file_is_valid_and_needs_a_password():
    command = [program("docker-compose"), "-f", ROOT / "deploy/compose.yaml", "config"]
    passwords = {"POSTGRES_PASSWORD": "x1", "HOST_PASSWORD": "x2"}
    services = yaml.safe_load(output_of(*command, env=passwords))["services"]
    assert services.keys() == {"portal", "host-role", "worker", "postgres", "redis"}
    assert "benchyard_host:x2@postgres/" in services["worker"]["environment"]["DATABASE_URL"]
    assert "x1" not in str(services["worker"]["environment"])
    [cards] = services["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert (cards["driver"], services["worker"]["cap_add"]) == ("cdi", ["SYS_ADMIN"])
    assert subprocess.run(command, env={}, check=False, capture_output=True).returncode


@pytest.mark.parametrize("name", ["benchyard.service", "benchyard-worker.service"])
def test_systemd_finds_nothing_wrong_with_the_unit(name, tmp_path):
    unit = shutil.copy(ROOT / "deploy" / name, tmp_path / name)
    unit.write_text(unit.read_text().replace("/opt/benchyard/bin/benchyard", str(BENCHYARD)))
    assert output_of(program("systemd-analyze"), "verify", unit) == ""


@pytest.mark.full
def test_portal_behind_a_tls_proxy_passes_the_deployment_check_and_keeps_to_https(portal):
    portal.environment["BENCHYARD_PUBLIC_URL"] = "https://lab.example.com"
    check = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level=WARNING"]
    assert "no issues (0 silenced)" in output_of(*check, env=portal.environment)
    portal.start([BENCHYARD, "up", "--no-worker", "--port", str(port := free_port())])
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        assert (
            client.get("/accounts/login/").headers["Location"]
            == "https://lab.example.com/accounts/login/"
        )
        proxied = {"Host": "lab.example.com", "X-Forwarded-Proto": "https"}
        page = client.get("/accounts/login/", headers=proxied)
        assert (page.status_code, "Secure" in page.headers["Set-Cookie"]) == (200, True)
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
