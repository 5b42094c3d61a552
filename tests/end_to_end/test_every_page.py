"""Every page in Chromium, in an empty lab and a filled one, on a desktop and a phone.

The routes come from Django's own table. One that is neither visited nor listed here fails the test.
"""

import json
import re
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.template.loader import render_to_string
from django.urls import URLResolver, get_resolver, resolve
from playwright.sync_api import expect

from tests.reports.test_comparisons import CAFFE
from tests.standin.lab import A100, BLIND, V100
from tests.support.browser import open_from_menu, sign_in
from tests.support.cast import PASSWORD
from tests.support.projects import Repo
from tests.support.sign_on import code_for
from tests.webhooks.cast import Receiver

pytestmark = pytest.mark.slow

# To save time, the second look has only the rules that colour or width can change.
VISUAL_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]
LOOKS = {
    "light desktop": ("light", 1280, {"rules": {"region": {"enabled": False}}}),  # never serious
    "dark phone": ("dark", 360, {"runOnly": VISUAL_RULES}),
}
# Downloads and data; parts of a page; what only acts; what only redirects, as the portal is set up.
NOT_PAGES = """
    healthz ^api/ metrics export export-history export-comparison simulation-file request-chart
    large-export-file export-usage request-answer ranking latency-curve head-to-head
    scaling sweet-spot run-live run-log install-log run-profile run-prototxt run-packages stack-log

    preview stack-fields upload-fields file-fields file-preview

    cancel-request request-again retry-request keep-request steer-request delete-simulation
    submit-preset delete-preset cancel-run run-again run-at-half sweep-run curate-run approve
    steer-place install-stack prune-stacks remove-install remove-asset
    delete-large-export fetch-project revoke-token delete-request
    accept-host cancel-acceptance take-out-failed-cards repeat-acceptance stop-repeating-acceptance
    acceptance-report revoke-link
    found-team change-team dissolve-team add-team-member set-team-role remove-team-member
    change-webhook delete-webhook test-webhook retry-delivery
    openid_connect_login openid_connect_callback mfa_download_recovery_codes
    cancel-gate cancel-bisection bisect-gate bisect-run

    account_set_password account_confirm_login_code
"""
FOR_STRANGERS = """
    login/ signup/ inactive/ confirm-email/ confirm-email/stale/ password/reset/
    password/reset/done/ password/reset/key/1-stale/ password/reset/key/done/
"""
LISTS = """
    / /history/ /compare/ /leaderboard/ /projects/ /presets/ /planner/ /queue/ /dashboard/
    /teams/ /audit/ /webhooks/ /requests/new/health/
"""
FORMS = """
    /presets/ready/resnet-50/ /requests/new/sizing/
    /requests/new/ /requests/new/speed/ /requests/new/better/
    /requests/new/file/ /import/ /accounts/ /accounts/email/ /accounts/logout/
    /accounts/password/change/ /accounts/reauthenticate/ /accounts/reauthenticate/code/
"""
ADMIN = """
    /admin/ /admin/benchmarks/project/add/ /admin/benchmarks/device/
    /admin/benchmarks/registeredworkload/add/
"""
STOCK = """
import time
Stack.objects.create(**{stack!r})
while not Host.objects.update(allows_settings=True):
    time.sleep(0.1)
"""
FINDINGS = """async (options) => {
  const fading = document.getAnimations().filter((one) => one instanceof CSSTransition);
  await Promise.allSettled(fading.map((one) => one.finished));
  const { violations } = await axe.run({ resultTypes: ["violations"], ...options });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id} at ${nodes.slice(0, 3).map((node) => node.target).join(", ")}`);
}"""
# A chart is drawn again a moment after the window has changed.
CHARTS_FIT = """() => [...document.querySelectorAll(".js-plotly-plot")].every(
  (chart) => !chart.clientWidth || chart.layout.width === chart.clientWidth)"""
TOO_WIDE = """() => [...document.querySelectorAll("html, .scroll")]
  .filter((one) => one.scrollWidth > one.clientWidth)
  .map((one) => `${one.localName} "${one.innerText.slice(0, 30)}" scrolls sideways`)"""

OVERLAPS = """() => [...document.querySelectorAll(".js-plotly-plot")].flatMap((chart) => {
  const labels = [...chart.querySelectorAll("text")]
    .filter((one) => one.textContent.trim() && getComputedStyle(one).visibility !== "hidden")
    .filter((one) => !/rotate\\((?!0[,)])/.test(one.getAttribute("transform")))
    .map((one) => [one.textContent, one.getBoundingClientRect()]);
  const meet = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  return labels.flatMap(([text, box], index) => labels.slice(0, index)
    .filter(([, other]) => meet(box, other)).map(([other]) => `"${text}" overlaps "${other}"`));
})"""


def route_names(patterns):
    for one in patterns:
        if not isinstance(one, URLResolver):
            yield one.name or str(one.pattern)
        elif one.namespace not in ("admin", "api"):
            yield from route_names(one.url_patterns)


class Tour:
    """Has a tab of its own, since Chromium logs the status of an error page as an error."""

    def __init__(self, portal, context):
        self.portal, self.tab = portal, context.new_page()
        self.seen, self.findings, self.refused = set(), [], None
        self.tab.set_default_timeout(60_000)
        self.tab.add_init_script(AXE_SCRIPT)
        self.tab.on("pageerror", lambda error: self.findings.append(f"{self.tab.url}: {error}"))
        self.tab.on("console", self._logged)

    def _logged(self, line):
        expected = "status of" in line.text and line.location["url"] == self.refused
        if line.type == "error" and not expected:
            self.findings.append(f"{self.tab.url}: {line.text}")

    def visit(self, path, shows="h1", status=200):
        url = self.portal.url + path
        self.refused = None if status == 200 else url
        assert (self.tab.goto(url).status, self.tab.url) == (status, url)
        self.inspect(shows)

    def visit_template(self, name):
        """For the errors that a healthy portal does not give."""
        body = render_to_string(name, {"message": "The portal’s disk is full."})
        self.tab.route(f"**/{name}", lambda route: route.fulfill(body=body), times=1)
        self.visit(f"/api/{name}")

    def inspect(self, shows="h1"):
        self.tab.locator(shows).first.wait_for(state="attached")
        path = urlsplit(self.tab.url).path
        if self.tab.url != self.refused:
            self.seen.add(resolve(path).url_name)
        for look, (scheme, width, options) in LOOKS.items():
            self.tab.emulate_media(color_scheme=scheme)
            self.tab.set_viewport_size({"width": width, "height": 800})
            self.portal.wait(lambda: self.tab.evaluate(CHARTS_FIT))
            found = self.tab.evaluate(FINDINGS, options) + self.tab.evaluate(TOO_WIDE)
            found += self.tab.evaluate(OVERLAPS)
            self.findings += [f"{path} on a {look}: {one}" for one in found]

    def enrol(self, address):
        self.tab.get_by_label("Email").fill(address)
        self.tab.get_by_label("Password").fill(PASSWORD)
        self.tab.keyboard.press("Enter")
        self.tab.wait_for_url("**/requests/new/")

    def tab_to(self, target):
        for _ in range(60):
            self.tab.keyboard.press("Tab")
            if target.evaluate("(one) => one.matches(':focus-visible')"):
                return
        pytest.fail(f"Tab does not reach {target}")


def arrive(tour):
    """As a stranger, a colleague and then the first administrator, in an empty lab."""
    for path in FOR_STRANGERS.split():
        tour.visit(f"/accounts/{path}")
    tour.visit("/accounts/setup/stale/", status=404)
    for name in ("400", "403_csrf", "429", "500", "503"):
        tour.visit_template(f"{name}.html")
    tour.tab.goto(f"{tour.portal.url}/accounts/signup/")
    tour.enrol("colleague@example.com")
    tour.visit("/dashboard/", "text=Not allowed", status=403)
    tour.visit("/runs/1/", "text=Not found", status=404)
    tour.tab.context.clear_cookies()
    tour.visit(re.search(r"/accounts/setup/\S+/", tour.portal.output)[0])
    tour.enrol("owner@example.com")
    tour.inspect()
    for path in LISTS.split():
        tour.visit(path)
    tour.tab.goto(f"{tour.portal.url}/accounts/")
    tour.tab.get_by_label("What will use it?").fill("This test")
    tour.tab.keyboard.press("Enter")
    tour.inspect("#new-token")
    tour.portal.token = tour.tab.locator("#new-token").inner_text()


def submit_by_keyboard(tour):
    tab, keyboard = tour.tab, tour.tab.keyboard
    tab.goto(tour.portal.url)
    tour.tab_to(tab.get_by_role("link", name="Skip to the content"))
    keyboard.press("Enter")
    keyboard.press("Tab")
    expect(tab.get_by_role("link", name="Run your first benchmark")).to_be_focused()
    keyboard.press("Enter")
    tab.wait_for_url("**/requests/new/")
    tab.goto(f"{tab.url}?framework=tensorflow&gpu_model=V100&stack=simulated&iterations=3")
    tour.tab_to(tab.get_by_label("Batch size"))
    keyboard.type("many")
    keyboard.press("Enter")
    expect(tab.locator("#id_batch_size[aria-invalid]")).to_be_focused()
    tour.inspect()
    keyboard.press("Control+A")
    keyboard.type("8")
    tour.tab_to(tab.get_by_role("button", name="Submit"))
    keyboard.press("Enter")
    expect(tab.locator("h1")).to_contain_text("batch 8")
    # The heading is replaced when the run ends.
    tour.tab_to(tab.locator(".heading p a").first)
    expect(tab.locator("h1")).to_contain_text("Succeeded")
    expect(tab.locator(".heading p a").first).to_be_focused()


def ask_about_an_upgrade(tour, lab):
    tab = tour.tab
    tour.portal.add_stacks(lab.stack(0.02, name="simulated-newer", version="100"))
    tab.goto(tour.portal.url)
    open_from_menu(tab, "Run")
    tab.get_by_role("link", name="Did the upgrade hurt?").click()
    tour.inspect("#earlier table")
    tab.get_by_label("Framework").select_option("tensorflow")
    expect(tab.get_by_label("Stack after")).to_have_value("simulated-newer")
    expect(tab.locator("#preview")).to_contain_text("simulated-newer")
    tab.get_by_role("button", name="Open in the full form").click()
    expect(tab.get_by_label("Repeats")).to_have_value("auto")


def share_a_report(tour, request):
    tour.tab.goto(f"{tour.portal.url}/requests/{request['id']}/share/")
    tour.tab.get_by_role("button", name="Make a link").click()
    tour.inspect("text=Revoke")
    tour.visit(urlsplit(tour.tab.locator("a:has(code)").get_attribute("href")).path)


def sign_in_again(tour):
    tour.tab.goto(f"{tour.portal.url}/accounts/")
    tour.tab.context.clear_cookies(name=re.compile("session"))
    tour.tab.get_by_role("button", name="Save").click()
    tour.tab.get_by_label("Email").fill("owner@example.com")
    tour.tab.get_by_label("Password").fill(PASSWORD)
    tour.tab.keyboard.press("Enter")
    tour.inspect("text=Send it now")


def add_a_webhook(tour):
    tab = tour.tab
    with Receiver() as receiver:
        receiver.status = 500
        tab.goto(f"{tour.portal.url}/webhooks/")
        tab.get_by_label("URL").fill(receiver.url)
        tab.get_by_role("button", name="Add the webhook").click()
        tour.inspect("text=whsec_")
        tab.get_by_role("button", name="Send a test").click()
        tour.inspect("text=Try again")
        receiver.status = 200
        tab.get_by_role("button", name="Try again").click()
        tab.get_by_text("Delivered").wait_for()
        tab.get_by_label("Paused").check()
        tab.get_by_role("button", name="Save").click()
        tab.get_by_text("Saved.").wait_for()


def lead_a_team(tour):
    tab = tour.tab
    tab.goto(f"{tour.portal.url}/teams/")
    tab.get_by_label("Name").fill("Vision")
    tab.get_by_label("Monthly GPU hours").fill("100")
    tab.get_by_role("button", name="Create the team").click()
    tab.get_by_label("Address").fill("colleague@example.com")
    tab.get_by_role("button", name="Add to the team").click()
    tab.get_by_role("button", name="Make lead").click()
    tour.inspect("text=Make member")


def add_a_second_factor(tour):
    """Then signs in with it, and with a link from the shell."""
    tab, portal = tour.tab, tour.portal
    tour.visit("/accounts/second-factor/")
    tab.get_by_role("link", name="Add a second factor").click()
    tab.get_by_label("Password").fill(PASSWORD)
    tab.keyboard.press("Enter")
    tour.inspect("#key")
    tab.get_by_role("textbox").fill(code_for(tab.locator("#key").inner_text()))
    tab.keyboard.press("Enter")
    tour.inspect("#codes")
    for page in ("totp/deactivate", "reauthenticate", "recovery-codes/generate"):
        tour.visit(f"/accounts/second-factor/{page}/")
    tab.context.clear_cookies()
    sign_in(portal, tab)
    tour.inspect("text=Enter your code")
    link = portal.command("sign-in-link", "owner@example.com").stdout.splitlines()[-1]
    tour.visit(urlsplit(link).path)


def accept_host(tour):
    """Of the V100 alone, whose PCIe link is narrow."""
    tab = tour.tab
    for card in (A100, BLIND):
        tour.portal.call("POST", f"devices/{card.uuid}/steer?action=disable").raise_for_status()
    tour.visit("/hosts/1/")
    tab.get_by_role("button", name="Run acceptance").click()
    tour.inspect("progress")
    tab.get_by_role("button", name="Take 1 failed card").click(timeout=120_000)
    expect(tab.get_by_role("status").first).to_contain_text("1 card went into quarantine")
    tab.get_by_role("button", name="Repeat weekly").click()
    tour.inspect("text=Every Sunday at 02:00")
    tour.visit(f"/devices/{V100.uuid}/", "text=PCIe x8 of x16")
    tour.visit("/hosts/1/", "text=Stop repeating")
    tab.get_by_role("button", name="Stop repeating").click()
    expect(tab.get_by_text("Every Sunday")).to_have_count(0)


def run_commits(tour, repo):
    """From the project's own page. The second commit is a step in the trend."""
    project = {"name": "library", "url": repo.url, "local_engine": True}
    tour.portal.call("POST", "projects", json=project).raise_for_status()
    repo.commit({"latency.txt": "13"}, "Check each node twice, " * 5)
    tour.visit("/projects/library/")
    tour.tab.get_by_label("Commit", exact=True).fill("main~1, main")
    tour.tab.get_by_label("Device").select_option("cpu")
    tour.tab.get_by_role("button", name="Submit").click()
    tour.tab.wait_for_url("**/requests/*/")
    tour.portal.ended({"id": tour.tab.url.split("/")[-2]})
    tour.visit("/projects/library/", "text=Trends")
    tour.tab.get_by_role("link", name="Search, project library").click()
    tour.inspect(".js-plotly-plot")


def gate_and_bisect(tour):
    """The commits of `run_commits`."""
    tab = tour.tab
    tour.visit("/gates/new/?project=library")
    tab.get_by_label("Your commit").fill("main")
    tab.get_by_label("Against").fill("main~1")
    tab.get_by_label("Device").select_option("cpu")
    tab.get_by_role("button", name="Compare the commits").click()
    tab.get_by_role("button", name="Find the commit").wait_for(timeout=180_000)
    tour.inspect()
    tab.get_by_role("button", name="Find the commit").click()
    tab.get_by_text("is the first bad commit").wait_for(timeout=180_000)
    tour.inspect(".search")
    tour.visit("/gates/new/", "text=Latest gates")
    tour.visit("/bisections/new/", "text=Latest bisections")


def fill(portal):
    """Returns the requests that will end, and the pages, each with a sign that it is drawn."""
    fields = {"stack": "simulated", "gpu_model": "V100", "iterations": 36, "warmup": 1}
    sweep = portal.submit(**fields, power_limit=[150, "default"])
    fields |= {"gpu_model": "A100", "iterations": 3}
    profiled = portal.submit(**fields, profiling=True)
    failed = portal.submit(**fields, topology="vgg_19", batch_size=512)
    portal.call("POST", "simulations", json={"gpus": 4}).raise_for_status()
    preset = json.dumps({"name": "Nightly", "request": sweep["id"]}).encode()
    # In chunks, which only the real web server can join.
    portal.call("POST", "presets", content=iter([preset[:9], preset[9:]])).raise_for_status()
    log = {"files": {"file": CAFFE.encode()}, "data": {"batch_size": 8}}
    imported = portal.call("POST", "imports", **log).raise_for_status().json()
    portal.call("POST", f"devices/{BLIND.uuid}/steer?action=drain").raise_for_status()
    waiting = portal.submit(**fields | {"gpu_model": "P1000"}, name="long_" * 15)
    portal.run_code(
        "from tests.exports.cast import queued_export; "
        "queued_export((request := Request.objects.first()).owner, request)"
    )
    chart = ".js-plotly-plot"
    return [sweep, profiled, failed], {
        f"/requests/{sweep['id']}/": f"#spot-chart{chart}",
        f"/compare/?requests={sweep['id']}": chart,
        f"/requests/{sweep['id']}/share/": "h2",
        f"/compare/share/?requests={sweep['id']}": "h2",
        f"/runs/{profiled['runs'][0]['id']}/": chart,
        f"/runs/{profiled['runs'][0]['id']}/trend/": chart,
        f"/runs/{failed['runs'][0]['id']}/": ".notice.error",
        f"/runs/{waiting['runs'][0]['id']}/": ".status",
        f"/requests/{imported['id']}/correct/": "table",
        f"/runs/{imported['runs'][0]['id']}/correct/": "table",
        f"/requests/{waiting['id']}/settings/": "[name=private]",
        "/planner/1/": chart,
        "/downloads/1/": "text=Your file is ready",
        f"/devices/{V100.uuid}/": "#health table",
        **dict.fromkeys([*LISTS.split(), "/presets/1/", "/fleet/", "/stacks/"], "h1"),
        "/stacks/simulated/": ".state-ready",
    }


@pytest.mark.full
def test_every_page_is_accessible_fits_a_phone_and_logs_no_error(portal, page, lab):
    portal.environment.update(lab.environment)
    tour = Tour(portal.start(), page.context)
    with portal.code_running(STOCK.format(stack=lab.stack(0.02))) as stocking:
        arrive(tour)
        assert stocking.wait(60) == 0
    submit_by_keyboard(tour)
    requests, pages = fill(portal)
    lead_a_team(tour)
    add_a_webhook(tour)
    sign_in_again(tour)
    for path in FORMS.split():
        tour.visit(path)
    tour.tab.get_by_role("button", name="Request Code").click()
    tour.inspect("[name=code]")
    for path in ADMIN.split():
        tour.visit(path)
    tour.tab.goto(f"{portal.url}/api/v1/docs")
    tour.tab.get_by_text("List Requests").click()
    tour.inspect("pre.example")
    for request in requests:
        portal.ended(request)
    for path, shows in pages.items():
        tour.visit(path, shows)
    share_a_report(tour, requests[0])
    ask_about_an_upgrade(tour, lab)
    run_commits(tour, Repo(portal.folder / "library"))
    gate_and_bisect(tour)
    lab.plant(V100, pcie_width=8)
    portal.add_stacks(lab.pytorch_stack(min_capability="7.0"))
    portal.run_code("Stack.objects.exclude(name__startswith='simulated').update(enabled=False)")
    accept_host(tour)
    add_a_second_factor(tour)

    unseen = set(route_names(get_resolver().url_patterns)) - tour.seen
    for name in unseen ^ set(NOT_PAGES.split()):
        tour.findings.append(f"The route {name} must be either visited or in NOT_PAGES")
    assert not tour.findings, "\n".join(tour.findings)
