"""Hosts report the stacks they hold; administrators add, install and prune them."""

import shutil
import sys
from datetime import timedelta
from pathlib import Path

import lxml.html
import pytest
from django.utils import timezone

from benchmarks.agent.installs import work_on_install
from benchmarks.agent.stack_inventory import report_stacks
from benchmarks.dispatch.install_orders import unused_installs
from benchmarks.models import Install, Stack, Trial
from tests.support.cast import browser_of, script_of

pytestmark = pytest.mark.slow

NEW = {"name": "new", "framework": "pytorch", "source": "lab", "version": "1", "device_kind": "gpu"}


@pytest.fixture
def admin_browser(administrator):
    return browser_of(administrator)


@pytest.fixture
def built(yard, settings):
    """An install as if Benchyard had built it, which takes a real pip too long for each test."""
    recipe = {"pip": ["anything"]}
    yard.use(local_recipe=recipe)
    yard.stack.refresh_from_db()
    key = yard.stack.recipe("local").key(f"python3.{sys.version_info.minor}")
    folder = settings.BENCHYARD_ENGINES.cache / "environments" / key
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/python3").symlink_to(sys.executable)
    (folder / "benchyard-packages.txt").write_text("anything==1.0\n")
    report_stacks(yard.host)
    Install.objects.update(built=True)
    yield Install.objects.get()
    shutil.rmtree(folder, ignore_errors=True)


def held(yard, name):
    [stack] = [s for s in script_of(yard.owner).get("/api/v1/stacks").json() if s["name"] == name]
    return [install["state"] for install in stack["installs"]]


def test_host_reports_what_it_holds_and_what_it_has_lost(yard, tmp_path):
    yard.use(local_recipe={"prefix": str(tmp_path)})
    for change, expected in ((lambda _: None, []), (Path.mkdir, ["ready"]), (Path.rmdir, [])):
        change(tmp_path / "bin")
        report_stacks(yard.host)
        report_stacks(yard.host)
        assert held(yard, "simulated") == expected


def test_stack_that_is_installed_ahead_needs_no_preparing(yard, admin_browser):
    admin_browser.post("/stacks/simulated/install/")
    admin_browser.post("/stacks/simulated/install/")
    assert held(yard, "simulated") == ["pending"]
    yard.install()
    assert yard.submit().runs.get().state == "running"


def test_stack_is_untried_until_a_run_succeeds_on_it(yard):
    def untried():
        return "untried" in browser_of(yard.owner).get("/stacks/simulated/").text

    yard.finished(iterations=3)  # it times two steps, and so fails
    assert untried()
    yard.finished()
    assert not untried()


def test_result_keeps_its_package_versions_when_the_environment_changes(yard, built):
    first = yard.finished().runs.get()
    Path(built.name, "benchyard-packages.txt").write_text("anything==2.0\n")
    second = yard.finished().runs.get()
    for run, version in ((first, "1.0"), (second, "2.0")):
        answer = script_of(yard.owner).get(f"/api/v1/runs/{run.pk}").json()
        digest = answer["trials"][0]["environment"]["stack_digest"]
        assert answer["packages"] == {digest: [f"anything=={version}"]}


def test_prune_takes_only_what_is_idle_and_wanted_by_no_run(yard, built, admin_browser):
    long_ago = timezone.now() - timedelta(days=40)
    Install.objects.update(finished_at=long_ago)
    yard.submit()
    assert unused_installs(0) == []
    yard.work()
    assert unused_installs(30) == []
    Trial.objects.update(assigned_at=long_ago)
    assert (
        "Removing simulated"
        in admin_browser.post("/installs/prune/", {"days": 30}, follow=True).text
    )
    yard.install()
    assert (held(yard, "simulated"), Path(built.name).exists()) == ([], False)


def test_prune_spares_files_that_a_copy_of_the_stack_still_uses(yard, built):
    Install.objects.update(finished_at=timezone.now() - timedelta(days=40))
    assert unused_installs(30) == [built]
    Stack.objects.create(**yard.lab.stack(name="copy", local_recipe=built.recipe))
    report_stacks(yard.host)
    assert unused_installs(30) == []


def test_install_of_an_earlier_recipe_is_unused_at_once(yard, built):
    yard.use(local_recipe={"pip": ["newer"]})
    assert unused_installs(30) == [built]


def test_install_that_an_upgrade_has_outdated_can_be_pruned(yard, built, admin_browser):
    (Path(built.name) / "bin/python3").unlink()  # as when the portal's Python is replaced
    report_stacks(yard.host)
    assert (held(yard, "simulated"), unused_installs(30)) == ([], [built])
    admin_browser.post("/installs/prune/", {"days": 30})
    yard.install()
    assert not Path(built.name).exists()


def test_log_of_a_disabled_stack_is_for_administrators(yard, built, admin_browser):
    yard.use(enabled=False)
    answers = [
        one.get(f"/installs/{built.pk}/log/") for one in (browser_of(yard.owner), admin_browser)
    ]
    assert [answer.status_code for answer in answers] == [404, 200]


def test_neither_what_is_in_use_nor_what_was_only_found_is_removed(yard, built, admin_browser):
    def answer():
        return admin_browser.post(f"/installs/{built.pk}/remove/", follow=True).text

    yard.assigned()
    assert "A trial is using it" in answer()
    yard.work()
    Install.objects.update(built=False)
    assert "did not put it there" in answer()
    assert (unused_installs(0), held(yard, "simulated")) == ([], ["ready"])


def test_run_that_arrives_during_a_removal_has_its_stack_installed_anew(yard, built, admin_browser):
    admin_browser.post(f"/installs/{built.pk}/remove/")
    run = yard.submit().runs.get()
    assert run.state == "preparing"
    work_on_install(built.pk)
    run.refresh_from_db()
    assert (run.install.state, run.install != built) == ("pending", True)


@pytest.mark.parametrize(
    ("fields", "docker", "local"),
    [
        ({"image": "lab/torch:1"}, {"image": "lab/torch:1"}, None),
        (
            {"pip": "torch==2.13.0\r\n\r\n# why\r\nnumpy"},
            *[{"pip": ["torch==2.13.0", "numpy"]}] * 2,
        ),
        ({"python": "/opt/py", "pip": "a"}, {"pip": ["a"]}, {"python": "/opt/py"}),
        (
            {"dockerfile": "ARG CUDA\r\nFROM a:${CUDA}", "build_arguments": "CUDA = 12.6"},
            {"dockerfile": "ARG CUDA\nFROM a:${CUDA}", "args": {"CUDA": "12.6"}},
            None,
        ),
    ],
)
def test_administrator_adds_a_stack_in_any_of_the_ways(admin_browser, fields, docker, local):
    admin_browser.post("/admin/benchmarks/stack/add/", {**NEW, **fields})
    stack = Stack.objects.get(name="new")
    assert (stack.docker_recipe, stack.local_recipe) == (docker, local)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "fill in one field under Recipe"),
        ({"conda": "numpy"}, "NAME ==VERSION BUILD"),
        ({"pip": "a", "conda": "b"}, "only one recipe"),
        ({"pip": "# nothing"}, "a list of packages"),
        ({"python": "python3"}, "absolute path"),
        ({"dockerfile": "FROM a", "build_arguments": "CUDA=9"}, "no ARG CUDA"),
        ({"dockerfile": "FROM a\nARG X", "build_arguments": "X"}, "NAME=VALUE on each"),
    ],
)
def test_bad_recipe_is_refused_with_its_cause(admin_browser, fields, words):
    assert words in admin_browser.post("/admin/benchmarks/stack/add/", {**NEW, **fields}).text
    assert not Stack.objects.filter(name="new").exists()


def test_saving_a_shipped_stack_unchanged_keeps_its_recipe(yard, admin_browser):
    for name in ("caffe-source-cuda12", "pytorch-cpu"):
        before = Stack.objects.get(name=name)
        url = f"/admin/benchmarks/stack/{before.pk}/change/"
        form = lxml.html.fromstring(admin_browser.get(url).text).get_element_by_id("stack_form")
        sent = {name: value.replace("\n", "\r\n") for name, value in form.form_values()}
        assert admin_browser.post(url, sent).status_code == 302
        after = Stack.objects.get(name=name)
        assert (after.docker_recipe, after.untried) == (before.docker_recipe, before.untried)
