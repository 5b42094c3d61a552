"""An address that an administrator had replaced still signed in, through allauth's own table."""

from typing import Any

from django.db import migrations
from django.db.models import F


def drop_replaced_addresses(apps: Any, schema_editor: Any) -> None:
    addresses = apps.get_model("account", "EmailAddress").objects
    for old in (
        addresses.filter(primary=True).exclude(email=F("user__email")).select_related("user")
    ):
        addresses.filter(email=old.user.email).delete()
        addresses.filter(pk=old.pk).update(email=old.user.email)


class Migration(migrations.Migration):
    dependencies = [
        ("account", "0009_emailaddress_unique_primary_email"),
        ("accounts", "0002_token_keys"),
    ]

    operations = [migrations.RunPython(drop_replaced_addresses, migrations.RunPython.noop)]
