"""The settings decide how a stranger gets in."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.cast import PASSWORD
from tests.support.portal import BENCHYARD

pytestmark = pytest.mark.slow


def sign_up(page, portal, address):
    if not portal.process:
        portal.start([BENCHYARD, "up", "--port", "0", "--no-worker"])
    page.goto(f"{portal.url}/accounts/signup/")
    page.get_by_label("Email").fill(address)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Create my account").click()


@pytest.mark.full
def test_with_smtp_a_listed_address_is_verified_by_mail(portal, page, smtp):
    smtp.start()
    portal.environment["EMAIL_URL"] = f"smtp://127.0.0.1:{smtp.port}"
    portal.environment["BENCHYARD_EMAIL_DOMAINS"] = "lab.example"
    sign_up(page, portal, "ada@example.com")
    expect(page.locator("#field-email")).to_contain_text("Use an address at lab.example")
    sign_up(page, portal, "ada@lab.example")
    expect(page.get_by_role("heading")).to_have_text("Check your mail")
    [mail] = portal.wait(lambda: smtp.messages)
    page.goto(re.search(r"http\S+confirm-email\S+", mail.get_content())[0])
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


@pytest.mark.full
def test_without_smtp_a_portal_that_others_reach_waits_for_approval(portal, page):
    portal.environment["BENCHYARD_ALLOWED_HOSTS"] = "bench.lab.example"
    sign_up(page, portal.add_user("admin@example.com"), "ada@example.com")
    expect(page.get_by_text("waits for an administrator’s approval")).to_be_visible()
    [mail] = portal.wait(portal.mail)
    assert (mail["To"], "ada@example.com" in mail.get_content()) == ("admin@example.com", True)
