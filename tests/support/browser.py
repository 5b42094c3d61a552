"""The machine's own Chromium, through Playwright."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import missing
from tests.support.portal import PASSWORD

expect.set_options(timeout=60_000)


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None) or missing("no Chromium here")


@pytest.fixture
def page():
    """Fails the test on a script error, or if a page asks another host for anything."""
    program, complaints = chromium(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        tab = browser.new_context(timezone_id="Europe/Berlin").new_page()
        tab.set_default_timeout(60_000)
        tab.on("pageerror", complaints.append)
        tab.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        tab.on("request", lambda sent: _is_ours(sent) or complaints.append(sent.url))
        yield tab
        browser.close()
    assert complaints == []


def _is_ours(sent):
    is_a_saved_page = sent.url.startswith("file:") and sent.is_navigation_request()
    return "//127.0.0.1:" in sent.url or is_a_saved_page


def open_from_menu(page, section, entry=None):
    """A section leads to its first page."""
    page.get_by_role("navigation", name="Main").get_by_role("link", name=section).click()
    pages = page.get_by_role("navigation", name=f"Pages of {section}")
    expect(pages).to_be_visible()
    if entry:
        pages.get_by_role("link", name=entry).click()


def sign_in(portal, page):
    page.goto(portal.url)
    page.get_by_label("Email").fill("owner@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
