"""A sign-in that ends under an open page loses nothing that was typed, and leads to no 405."""

import pytest
from django.contrib.sessions.models import Session

from benchmarks.models import Device, Request
from tests.standin.lab import V100
from tests.support.cast import PASSWORD, browser_of
from tests.support.pages import form_at, form_in


def signed_out_at(user, url, having="idempotency_key"):
    browser = browser_of(user)
    form = form_at(browser, url, having)
    browser.defaults["HTTP_REFERER"] = f"http://testserver{url}"
    Session.objects.all().delete()
    return form


def sign_in(page, user, password=PASSWORD):
    return form_in(page, "login").send(login=user.email, password=password, follow=True)


def test_button_leads_back_to_its_page_and_does_nothing(yard):
    request = yard.submit()
    form = signed_out_at(yard.owner, page := request.get_absolute_url())
    landed = sign_in(form.send(f"{page}cancel/", follow=True), yard.owner)
    assert (landed.status_code, landed.wsgi_request.path) == (200, page)
    assert request.runs.get().is_open


def test_typed_form_outlasts_the_sign_in_and_a_wrong_password(yard):
    text = "name: Größe <b>\r\nstack: simulated\r\ntopology: lenet\r\ngpu_model: V100"
    page = signed_out_at(yard.owner, "/requests/new/file/").send(text=text, follow=True)
    assert not Session.objects.exists()  # a stranger has stored nothing
    kept = form_in(sign_in(sign_in(page, yard.owner, "wrong"), yard.owner), "text")
    assert (kept.fields["text"], Request.objects.count()) == ([text], 0)
    kept.send()
    kept.send()
    assert Request.objects.get().name == "Größe <b>"
    assert kept.client.get("/accounts/resume/")["Location"] == "/"


def test_admin_form_outlasts_it_too(yard, administrator):
    form = signed_out_at(administrator, f"/admin/benchmarks/device/{V100.uuid}/change/", "price")
    form_in(sign_in(form.send(price="2.5", follow=True), administrator), "price").send()
    assert Device.objects.get(price=2.5).pk == V100.uuid


def test_no_password_is_carried(owner):
    form = signed_out_at(owner, "/accounts/password/change/", "oldpassword")
    assert "my secret" not in sign_in(form.send(oldpassword="my secret", follow=True), owner).text


def test_live_part_is_told_and_the_page_is_left_alone(client, db):
    answer = client.post("/requests/new/preview/", headers={"HX-Request": "true"})
    assert (answer.status_code, "signed-out" in answer["HX-Trigger"]) == (204, True)


@pytest.mark.parametrize(
    ("action", "page"),
    [
        ("/runs/3/again/", "/runs/3/"),
        ("/accounts/tokens/", "/accounts/"),
        ("/installs/prune/", "/"),
    ],
)
def test_browser_that_opens_an_action_gets_the_page_above_it(client, db, action, page):
    assert client.get(action, headers={"Accept": "text/html"})["Location"] == page


def test_wrong_method_in_the_api_is_json_even_for_a_browser(client, db):
    answer = client.get("/api/v1/quotes", headers={"Accept": "text/html"})
    assert (answer.status_code, answer["Allow"], len(answer.json()["errors"])) == (405, "POST", 1)
