import os
import re
import socket
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.models.catalogue import shipped_stacks
from tests.support.needs import free_port
from tests.support.portal import ROOT


def assert_refused(done, words):
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.full
def test_adduser_works_before_the_first_start_and_refuses_bad_input(portal):
    assert_refused(portal.command("worker"), "Start `benchyard up` first")
    done = portal.command("adduser", "a@example.com")
    assert re.fullmatch(r"by_\S{43}", done.stdout.splitlines()[-1])
    assert_refused(portal.command("adduser", "A@example.com"), "already an account")
    assert_refused(portal.command("adduser", "nobody"), "valid email address")
    assert_refused(portal.command("adduser", "b@example.com", "--password-stdin"), "too short")


@pytest.mark.slow
def test_start_that_cannot_work_says_why(portal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(portal.command("up", "--port", str(taken.getsockname()[1])), "is in use")
    portal.environment["DATABASE_URL"] = f"postgres://me@127.0.0.1:{free_port()}/lab"
    assert_refused(portal.command("up", "--port", "0"), "Cannot open the database")
    portal.environment["DATABASE_URL"] = "nonsense"
    assert_refused(portal.command("up", "--port", "0"), "DATABASE_URL is not a valid address")


@pytest.mark.slow
@pytest.mark.full
def test_manage_py_works_as_django_users_expect(portal):
    def manage(*arguments):
        environment = {**portal.environment, "DJANGO_SUPERUSER_PASSWORD": "long enough 1"}
        command = [sys.executable, ROOT / "manage.py", *arguments]
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)

    manage("migrate")
    manage("createsuperuser", "--no-input", "--email", "root@example.com")
    manage("check", "--fail-level", "WARNING")
    counts = "print(Stack.objects.count(), User.objects.administrators().count())"
    assert (
        manage("shell", "--command", counts).stdout.splitlines()[-1] == f"{len(shipped_stacks())} 1"
    )


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.timeout(0)  # each of its tests has the limit
def test_tests_with_a_database_pass_on_postgresql_too(postgres):
    names = "accounts agent api dispatch imports reports results slurm submission upkeep web"
    folders = [
        f"tests/{name}"
        for name in f"{names} projects gating people acceptance serving webhooks exports".split()
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *folders]
    command += ["-m", "not slow"]
    command.append("--ignore=tests/web/test_every_route.py")  # its guards are the same on both
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    environment["TEST_DATABASE_URL"] = postgres()
    done = subprocess.run(
        command, cwd=ROOT, env=environment, check=False, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:]


def pins(name):
    """Those that apply to this Python."""
    lines = re.findall(r"^[\w.-]+==.*", (ROOT / name).read_text(), re.MULTILINE)
    return {
        (canonicalize_name(pin.name), str(pin.specifier).removeprefix("=="))
        for pin in applying(lines)
    }


def applying(requirements):
    return [
        one for one in map(Requirement, requirements) if not one.marker or one.marker.evaluate()
    ]


def test_lock_files_satisfy_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = {
        "requirements.txt": project["dependencies"],
        "requirements-dev.txt": project["optional-dependencies"]["dev"],
    }
    for name, requirements in wanted.items():
        locked = dict(pins(name))
        for requirement in applying(requirements):
            assert locked[canonicalize_name(requirement.name)] in requirement.specifier
    assert pins("requirements.txt") <= pins("requirements-dev.txt")
