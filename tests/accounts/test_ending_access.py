"""Ending access ends all of it."""

import pytest
from django.contrib.admin.models import LogEntry
from django.test import Client

from accounts.enrolment import create_verified_user
from accounts.models import ApiToken, User
from benchmarks.dispatch.endings import cancel_run
from benchmarks.editing import pins_and_exclusions
from benchmarks.models import Device, Host, Preset, Trial
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.presets import save_preset
from portal.backups import restore_backup, write_backup
from tests.accounts.test_accounts import is_signed_in, link_in, sign_in
from tests.standin.lab import A100
from tests.support.cast import browser_of, script_of
from tests.support.pages import form_at, form_in
from tests.support.results import measured

NEW_PASSWORD = {"password1": "another secret", "password2": "another secret"}


def user_form(administrator, user):
    return form_at(browser_of(administrator), f"/admin/accounts/user/{user.pk}/change/", "email")


def test_old_address_neither_signs_in_nor_gets_a_link(owner, administrator, mailoutbox, settings):
    settings.ACCOUNT_EMAIL_VERIFICATION = "mandatory"
    user_form(administrator, owner).send(email="New@example.com")
    for address, works in ((owner.email, False), ("new@example.com", True)):
        sign_in(client := Client(), address)
        assert is_signed_in(client) == works
        Client().post("/accounts/password/reset/", {"email": address})
    assert [mail.to for mail in mailoutbox] == [["new@example.com"]]


def test_password_reset_revokes_tokens_and_says_so(client, owner, colleague, mailoutbox):
    own, other = (ApiToken.issue(user, "CI") for user in (owner, colleague))
    client.post("/accounts/password/reset/", {"email": owner.email})
    page = client.post(client.get(link_in(mailoutbox[0]))["Location"], NEW_PASSWORD, follow=True)
    assert "revoked" in page.text
    assert (ApiToken.user_of(own), ApiToken.user_of(other)) == (None, colleague)


def test_password_set_by_an_administrator_revokes_tokens_too(owner, administrator):
    token = ApiToken.issue(owner, "CI")
    form = form_at(
        browser_of(administrator), f"/admin/accounts/user/{owner.pk}/password/", "password1"
    )
    assert "revoked" not in form.send(password1="x", follow=True).text
    assert ApiToken.user_of(token) == owner
    assert "revoked" in form.send(**NEW_PASSWORD, follow=True).text
    assert ApiToken.user_of(token) is None


def test_deactivation_shows_what_it_will_end_and_then_ends_it(yard, colleague, administrator):
    started, waiting = yard.assigned(name="First").run.request, yard.submit(name="Second")
    preset = save_preset(
        Preset(owner=yard.owner, name="Each night", repeat="nightly"), waiting.asked
    )
    Device.objects.filter(pk=A100.uuid).update(reserved_for=yard.owner)
    blocked = yard.submit(user=colleague, gpu_model="A100")

    question = user_form(administrator, yard.owner).send(is_active=False, name="Ada")
    assert all(words in question.text for words in ("First", "Second", "Each night", A100.name))
    assert (User.objects.get(pk=yard.owner.pk).is_active, waiting.runs.get().state) == (
        True,
        "queued",
    )

    form_in(question, "confirmed").send()
    assert User.objects.filter(name="Ada", is_active=False).exists()
    assert [one.runs.get().state for one in (started, waiting, blocked)] == [
        "cancelled",
        "cancelled",
        "running",
    ]
    assert not Trial.objects.filter(run__request=waiting).exists()
    assert (
        Preset.objects.get(pk=preset.pk).due_at,
        Device.objects.exclude(reserved_for=None).count(),
    ) == (None, 0)

    with pytest.raises(InvalidRequest, match="not active"):
        yard.submit()
    steer = f"/api/v1/hosts/{yard.host.name}/steer?action=reserve&user={yard.owner.email}"
    assert script_of(administrator).post(steer).status_code == 422
    assert Host.objects.get().reserved_for is None


@pytest.mark.parametrize("field", ["is_active", "is_superuser"])
def test_last_administrator_stays_one(administrator, field):
    form = user_form(administrator, administrator)
    assert field in form.send(**{field: False}).context["adminform"].form.errors
    other = create_verified_user("second@example.com", None, administrator=True)
    form.send(**{field: False})
    assert list(User.objects.administrators()) == [other]


def test_pinned_by_and_cancelled_by_give_the_present_name(yard, administrator):
    leaver = create_verified_user("leaver@example.com", None, administrator=True)
    user_form(administrator, leaver).send(name="Ada Lovelace")
    pins_and_exclusions.pin(pinned := measured(yard, 100, 100), leaver)
    cancel_run(cancelled := yard.submit().runs.get(), leaver)
    browser, script = browser_of(yard.owner), script_of(yard.owner)

    def shown():
        pages = [browser.get(run.get_absolute_url()).text for run in (pinned, cancelled)]
        export = script.get(f"/api/v1/requests/{cancelled.request_id}/export.csv").getvalue()
        return [*pages, script.get(f"/api/v1/runs/{cancelled.pk}").text, export.decode()]

    assert all("by Ada Lovelace" in text and "leaver@" not in text for text in shown())
    browser_of(administrator).post(f"/admin/accounts/user/{leaver.pk}/delete/", {"post": "yes"})
    assert all(f"by Removed user {leaver.pk}" in text for text in shown())
    assert "Lovelace" not in str([shown(), list(LogEntry.objects.values())])


def test_restore_gives_back_no_access_that_has_ended(yard, colleague, administrator, tmp_path):
    revoked, kept = (ApiToken.issue(administrator, name) for name in ("leaked", "kept"))
    deputy = create_verified_user("deputy@example.com", None, administrator=True)
    Device.objects.update(draining=True)
    waiting = yard.submit()
    write_backup(backup := tmp_path / "lab.zip")
    administrator.tokens.filter(name="leaked").delete()
    User.objects.filter(pk=yard.owner.pk).update(is_active=False)
    user_form(administrator, deputy).send(is_superuser=False)
    user_form(administrator, colleague).send(email="moved@example.com")
    browser_of(administrator).post(f"/admin/accounts/user/{colleague.pk}/password/", NEW_PASSWORD)

    assert len(restore_backup(backup, replace=True).notes) == 4
    assert (ApiToken.user_of(revoked), ApiToken.user_of(kept)) == (None, administrator)
    assert list(User.objects.administrators()) == [administrator]
    assert (User.objects.get(is_active=False), waiting.runs.get().state) == (
        yard.owner,
        "cancelled",
    )
    for address, works in ((colleague.email, False), ("moved@example.com", True)):
        sign_in(client := Client(), address, NEW_PASSWORD["password1"])
        assert is_signed_in(client) == works


def test_restore_over_another_lab_keeps_the_backups_tokens(transactional_db, owner, tmp_path):
    token = ApiToken.issue(owner, "CI")
    write_backup(backup := tmp_path / "lab.zip")
    User.objects.all().delete()
    User.objects.create(pk=owner.pk, email=owner.email)
    assert restore_backup(backup, replace=True).notes == []
    assert ApiToken.user_of(token) == owner


def test_activating_an_account_again_revives_no_token_and_no_session(yard, administrator):
    browser, script = browser_of(yard.owner), script_of(yard.owner)
    form_in(user_form(administrator, yard.owner).send(is_active=False), "confirmed").send()
    user_form(administrator, yard.owner).send(is_active=True)
    assert User.objects.get(pk=yard.owner.pk).is_active
    assert (browser.get("/presets/").status_code, script.get("/api/v1/runs").status_code) == (
        302,
        401,
    )
