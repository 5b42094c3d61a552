"""Every URL and API route, as a stranger, a colleague, a former member of the owner's team, a team
mate, the team's lead, the owner and an administrator.

The routes come from Django's own table. One that is not listed here fails the test.
"""

import re

import pytest
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from accounts.enrolment import create_verified_user
from benchmarks.api.routes import api
from benchmarks.editing import report_links
from benchmarks.models import Acceptance, PinnedAsset, Preset, Request, Stack, clock
from benchmarks.people import teams
from benchmarks.reports.comparisons import Selection
from benchmarks.simulations.intake import start_simulation
from benchmarks.submission.presets import save_preset
from benchmarks.workloads.assets import Asset, Format
from tests.exports.cast import make_next, queued_export
from tests.gating.cast import ended_tests_of
from tests.support.cast import browser_of, script_of
from tests.support.own_models import DEPLOY
from tests.support.portal import PASSWORD
from tests.webhooks.cast import unsent_test

MEMBERS = ("team mate", "lead", "owner")
ROLES = ("stranger", "colleague", "former member", *MEMBERS, "administrator")
OUTSIDE_TEAMS = ("stranger", "colleague", "owner", "administrator")
# Who is let in. The owner's requests and preset name the team.
ANYONE, USERS, NOBODY = ROLES, ROLES[1:], ()
OWNER, ADMINISTRATOR = ("owner",), ("administrator",)
OWNER_OR_ADMINISTRATOR, OWNER_OR_LEAD = (*OWNER, *ADMINISTRATOR), (*OWNER, "lead")
TEAM, LEAD = (*MEMBERS, *ADMINISTRATOR), ("lead", *ADMINISTRATOR)
MANAGERS = (*OWNER, *LEAD)
SHARED = (*USERS, "unless private")  # and then the `TEAM`

GUARDS = {
    ANYONE: """
        healthz accounts/login/ accounts/logout/ accounts/signup/ accounts/inactive/
        accounts/confirm-email/ accounts/password/reset/ accounts/password/reset/done/
        accounts/password/reset/key/done/ accounts/password/reset/key/{uidb36}-{key}/
        accounts/confirm-email/{key}/ accounts/login/code/confirm/
        accounts/second-factor/authenticate/
        api/v1/docs api/v1/openapi.json reports/{secret}
    """,
    NOBODY: """
        accounts/setup/{secret}/ accounts/link/{key}/ accounts/sso/ accounts/sso/callback/
        api/ api/v1/
    """,
    USERS: """
        / history/ fleet/ queue/ stacks/ stacks/{name}/ installs/{install_id}/log/ presets/
        requests/new/ requests/new/preview/ requests/new/stacks/ requests/new/upload/
        requests/new/file/ requests/new/file/upload/ requests/new/file/preview/
        history/export.{extension} leaderboard/ import/ planner/ api/v1/simulations
        api/v1/runs.{extension} api/v1/leaderboard api/v1/imports
        accounts/ accounts/resume/ accounts/tokens/ accounts/email/ accounts/reauthenticate/
        accounts/password/change/ accounts/password/set/
        accounts/reauthenticate/code/ accounts/reauthenticate/code/confirm/
        api/v1/requests api/v1/quotes api/v1/runs api/v1/presets api/v1/devices api/v1/queues
        api/v1/waiting api/v1/topologies api/v1/assets
        api/v1/stacks api/v1/installs/{install_id}/log
        api/v1/links api/v1/account api/v1/tokens devices/{device_id}/ api/v1/devices/{device_id}
        teams/ api/v1/teams accounts/second-factor/ accounts/second-factor/reauthenticate/
        accounts/second-factor/totp/activate/ accounts/second-factor/totp/deactivate/
        accounts/second-factor/recovery-codes/ accounts/second-factor/recovery-codes/generate/
        accounts/second-factor/recovery-codes/download/
        gates/new/ bisections/new/ api/v1/gates api/v1/bisections
        projects/ api/v1/projects
        presets/ready/{slug}/ requests/new/sizing/
        requests/new/speed/ requests/new/better/ requests/new/upgrade/ requests/new/health/
        hosts/{host_id}/ acceptances/{acceptance_id}/ acceptances/{acceptance_id}/report.html
        api/v1/acceptances api/v1/acceptances/{acceptance_id}
        api/v1/acceptances/{acceptance_id}/report.html
        api/v1/devices/{device_id}/health api/v1/devices/{device_id}/runs
    """,
    SHARED: """
        requests/{request_id}/ requests/{request_id}/again/ requests/{request_id}/chart/
        requests/{request_id}/answer/
        requests/{request_id}/keep/ requests/{request_id}/export.{extension}
        runs/{run_id}/ runs/{run_id}/live/ runs/{run_id}/log/ runs/{run_id}/install-log/
        runs/{run_id}/profile.zip runs/{run_id}/again/ runs/{run_id}/half-batch/
        runs/{run_id}/model.prototxt runs/{run_id}/packages/
        api/v1/requests/{request_id} api/v1/requests/{request_id}/again
        api/v1/requests/{request_id}/export.{extension}
        api/v1/runs/{run_id} api/v1/runs/{run_id}/again api/v1/runs/{run_id}/half-batch
        api/v1/runs/{run_id}/log api/v1/runs/{run_id}/telemetry api/v1/runs/{run_id}/profile.zip
        api/v1/runs/{run_id}/model.prototxt api/v1/runs/{run_id}/steps
        compare/ compare/export.{extension} runs/{run_id}/trend/ runs/{run_id}/sweep/
        requests/{request_id}/sweet-spot/ api/v1/requests/{request_id}/sweet-spots
        requests/{request_id}/latency-curve/ requests/{request_id}/head-to-head/
        requests/{request_id}/ranking/ api/v1/requests/{request_id}/ranking
        requests/{request_id}/scaling/ api/v1/requests/{request_id}/scaling
        compare/share/ requests/{request_id}/share/
        gates/{gate_id}/ gates/{gate_id}/bisect/ runs/{run_id}/bisect/ bisections/{bisection_id}/
        api/v1/gates/{gate_id} api/v1/bisections/{bisection_id}
        api/v1/comparison api/v1/comparison.{extension} api/v1/runs/{run_id}/trend
    """,
    MANAGERS: """
        links/{link_id}/revoke/ api/v1/links/{link_id}
        requests/{request_id}/cancel/ requests/{request_id}/retry/ runs/{run_id}/cancel/
        api/v1/requests/{request_id}/cancel api/v1/requests/{request_id}/retry
        requests/{request_id}/settings/ requests/{request_id}/delete/
        api/v1/runs/{run_id}/cancel runs/{run_id}/curate/
        requests/{request_id}/correct/ api/v1/requests/{request_id}/correction
        runs/{run_id}/correct/ api/v1/runs/{run_id}/correction
        gates/{gate_id}/cancel/ bisections/{bisection_id}/cancel/
        api/v1/gates/{gate_id}/cancel api/v1/bisections/{bisection_id}/cancel
        api/v1/runs/{run_id}/exclusion api/v1/runs/{run_id}/baseline
    """,
    OWNER_OR_ADMINISTRATOR: """
        planner/{simulation_id}/ planner/{simulation_id}/{name}.csv planner/{simulation_id}/delete/
        api/v1/simulations/{simulation_id} api/v1/simulations/{simulation_id}/{name}.csv
    """,
    OWNER: """
        accounts/tokens/{token_id}/revoke/ api/v1/tokens/{token_id}
        downloads/{export_id}/ downloads/{export_id}/file/ downloads/{export_id}/delete/
        api/v1/downloads/{export_id} api/v1/downloads/{export_id}/file
    """,
    OWNER_OR_LEAD: """
        presets/{preset_id}/delete/ api/v1/requests/{request_id}/links api/v1/comparison/links
    """,
    TEAM: """
        teams/{team_id}/ api/v1/teams/{team_id}
        projects/{project}/ projects/{project}/fetch/ api/v1/projects/{project}
    """,
    LEAD: """
        teams/{team_id}/members/ teams/{team_id}/members/{member_id}/role/
        teams/{team_id}/members/{member_id}/remove/ api/v1/teams/{team_id}/members/{address}
    """,
    MEMBERS: """
        presets/{preset_id}/ presets/{preset_id}/submit/
        api/v1/presets/{preset_id} api/v1/presets/{preset_id}/submit
        api/v1/presets/{preset_id}/quote
    """,
    ADMINISTRATOR: """
        teams/new/ teams/{team_id}/change/ teams/{team_id}/dissolve/ audit/ api/v1/audit
        webhooks/ webhooks/new/ webhooks/{webhook_id}/ webhooks/{webhook_id}/change/
        webhooks/{webhook_id}/delete/ webhooks/{webhook_id}/test/
        webhooks/{webhook_id}/deliveries/{delivery_id}/retry/
        api/v1/webhooks api/v1/webhooks/{webhook_id} api/v1/webhooks/{webhook_id}/test
        api/v1/webhooks/{webhook_id}/deliveries
        api/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/retry
        dashboard/usage.{extension} api/v1/usage.{extension}
        dashboard/ dashboard/approve/{user_id}/ metrics fleet/steer/ requests/{request_id}/steer/
        stacks/{name}/install/ installs/prune/ installs/{install_id}/remove/
        assets/{copy_id}/remove/ api/v1/assets/{copy_id}/remove api/v1/assets/prune
        api/v1/dashboard api/v1/requests/{request_id}/steer api/v1/devices/{device_id}/steer
        api/v1/hosts/{name}/steer api/v1/stacks/{name}/install api/v1/installs/prune
        api/v1/installs/{install_id}/remove api/v1/workloads api/v1/workloads/{workload}
        hosts/{host_id}/accept/ hosts/{host_id}/stop-repeating/ acceptances/{acceptance_id}/cancel/
        acceptances/{acceptance_id}/take-out/ acceptances/{acceptance_id}/weekly/
        api/v1/acceptances/{acceptance_id}/cancel api/v1/acceptances/{acceptance_id}/take-out
        api/v1/acceptances/{acceptance_id}/weekly
    """,
}
GUARD_OF = {route: guard for guard, routes in GUARDS.items() for route in routes.split()}
METHODS = {
    f"api/v1{path}": list(operations)
    for path, operations in api.get_openapi_schema(path_prefix="/")["paths"].items()
}


def routes(patterns=None, prefix=""):
    for one in get_resolver().url_patterns if patterns is None else patterns:
        text = re.sub(
            r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>", r"{\1\2}", str(one.pattern).strip("^$")
        )
        if isinstance(one, URLResolver):
            yield from routes(one.url_patterns, prefix + text)
        else:
            yield prefix + text or "/"


class Visits:
    def __init__(self, yard, users, folder):
        yard.use(script=yard.lab.script(0.001))
        members = [users[role] for role in (*MEMBERS, "former member")]
        self.member = create_verified_user("further@example.com", None)
        self.team = teams.found(
            {"name": "Vision"}, [*members, self.member], [users["lead"]], users["administrator"]
        )
        self.measured = yard.finished(team="Vision", profiling=True, iterations=1, warmup=1)
        (folder / "bin").mkdir()
        (folder / "bin/caffe").write_text("#!/bin/sh\necho CUDA out of memory; exit 1")
        (folder / "bin/caffe").chmod(0o755)
        Stack.objects.create(
            **yard.lab.stack(name="full", framework="caffe", local_recipe={"prefix": str(folder)})
        )
        self.too_large = yard.finished(team="Vision", stack="full", topology=None, prototxt=DEPLOY)
        self.clients = {role: (browser_of(user), script_of(user)) for role, user in users.items()}
        self.simulation = start_simulation(yard.owner, {"gpus": 4}, None)
        queued_export(yard.owner, self.measured)
        self.export = make_next()
        self.workload = yard.register()
        model = Asset("own", "1", Format.GGUF)
        pinned = PinnedAsset.objects.create(key=model.key, asset=model)
        self.copy = pinned.copies.create(host=yard.host, state="ready", finished_at=clock.now())
        ended = {"state": "succeeded", "verdict": "pass", "cards": []}
        self.acceptance = Acceptance.objects.create(owner=yard.owner, host=yard.host, **ended)
        self.project = self.team.projects.create(name="library", url=str(folder / "absent"))
        self.gate, self.bisection = ended_tests_of(self.measured, users.values())
        self.delivery = unsent_test(users["administrator"], self.team)
        self.clients["stranger"] = Client(), Client()
        self.link = report_links.create(yard.owner, Selection.of(self.measured), days=1)
        self.yard, self.preset = yard, save_preset(Preset(owner=yard.owner), self.measured.asked)
        teams.remove(self.team, users["former member"], users["lead"])  # who stays signed in

    def lets_in(self, role, route):
        """For each of its methods. Whatever the visit changes is rolled back."""
        client = self.clients[role][route.startswith(("api/", "metrics"))]
        found = set()
        for method in METHODS.get(route) or ("get", "post"):
            with transaction.atomic():
                cookies = {name: one.value for name, one in client.cookies.items()}
                answer = self._call(client, method, route)
                client.cookies.load(cookies)
                transaction.set_rollback(True)
            assert answer.status_code < 500, route
            to_sign_in = re.match(r"/(accounts|admin)/login/\?next=", answer.get("Location", ""))
            if answer.status_code != 405:
                found.add(not (to_sign_in or answer.status_code in (401, 403, 404)))
        return found

    def _call(self, client, method, route):
        request = self.too_large if re.search("prototxt|half-batch", route) else self.measured
        run, yard = request.runs.get(), self.yard
        values = {
            **{"link_id": self.link.pk, "secret": self.link.secret},
            **{"request_id": request.pk, "run_id": run.pk, "install_id": run.install_id},
            **{"preset_id": self.preset.pk, "token_id": yard.owner.tokens.get().pk},
            **{"name": yard.host.name if "hosts" in route else "simulated", "extension": "json"},
            **({"name": "jobs"} if "csv" in route else {}),
            **{"simulation_id": self.simulation.pk, "copy_id": self.copy.pk},
            **{"workload": self.workload.name, "slug": "resnet-50"},
            **{"host_id": yard.host.pk, "acceptance_id": self.acceptance.pk},
            **{"project": self.project.name, "export_id": self.export.pk},
            **{"team_id": self.team.pk, "member_id": self.member.pk, "address": self.member.email},
            **{"gate_id": self.gate.pk, "bisection_id": self.bisection.pk},
            **{"webhook_id": self.delivery.webhook_id, "delivery_id": self.delivery.pk},
            **{"device_id": run.device_id, "user_id": yard.owner.pk},
        }
        path = re.sub(r"{(\w+)}", lambda found: str(values.get(found[1], 1)), route.lstrip("/"))
        action = "hold" if "request" in route else "drain"
        url = f"/{path}" + f"?action={action}" * ("steer" in route)
        url += f"?runs={run.pk}" * ("compar" in route)
        if method == "post" and "steer" in route and not route.startswith("api/"):
            answer = client.post(url, {"action": action, "place": f"device:{run.device_id}"})
        else:
            answer = client.generic(method, url, "" if method == "get" else "{}")
        if answer.streaming:
            answer.getvalue()
        return answer


@pytest.fixture
def visits(yard, colleague, administrator, tmp_path):
    users = {"colleague": colleague, "owner": yard.owner, "administrator": administrator}
    for role in ("former member", "team mate", "lead"):
        users[role] = create_verified_user(f"{role.split()[0]}@example.com", PASSWORD)
    for user in users.values():
        TOTP.activate(user, generate_totp_secret())
        RecoveryCodes.activate(user)
    return Visits(yard, users, tmp_path)


def test_every_route_has_a_guard_listed_here():
    assert {route for route in routes() if not route.startswith("admin/")} == GUARD_OF.keys()


@pytest.mark.parametrize("private", [pytest.param(False, marks=pytest.mark.full), True])
@pytest.mark.slow
def test_every_route_lets_in_only_those_whom_it_should(visits, private):
    Request.objects.update(private=private)
    wrong = []
    for route, guard in GUARD_OF.items():
        allowed = TEAM if private and guard == SHARED else guard
        # Where teams have no say, only the full suite tries their three roles.
        brief = private and guard in (ANYONE, USERS, NOBODY, ADMINISTRATOR)
        for role in OUTSIDE_TEAMS if brief else ROLES:
            found = visits.lets_in(role, route)
            if (True in found) != (role in allowed):
                wrong.append((route, role))
    assert not wrong, str(wrong)


@pytest.mark.slow
def test_admin_lets_in_nobody_else(visits):
    pages = [route for route in routes() if route.startswith("admin/") and "log" not in route[6:9]]
    assert len(pages) > 100
    for route in pages:
        for role in ("stranger", "colleague", "lead"):
            assert True not in visits.lets_in(role, route), (route, role)
    assert visits.lets_in("administrator", "admin/") == {True}
