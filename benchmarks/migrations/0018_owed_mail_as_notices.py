"""The mail that was still owed becomes notices in the outbox."""

from typing import Any

from django.db import migrations


def post_notices(apps: Any, editor: object) -> None:
    notice = apps.get_model("accounts", "Notice")
    ended = apps.get_model("benchmarks", "Request").objects.filter(mail_owed=True)
    cards = apps.get_model("benchmarks", "Device").objects.exclude(quarantine="")
    notice.objects.bulk_create(
        notice(kind="request.finished", about=pk)
        for pk in ended.order_by("pk").values_list("pk", flat=True)
    )
    notice.objects.bulk_create(
        notice(kind="device.quarantined", about=card.pk, detail=card.quarantine)
        for card in cards.filter(quarantine_told=False)
    )


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_notices"), ("benchmarks", "0017_drop_throughput_columns")]

    operations = [
        migrations.RunPython(post_notices, migrations.RunPython.noop),
        migrations.RemoveIndex("request", "owed_a_mail"),
        migrations.RemoveField("request", "mail_owed"),
        migrations.RemoveField("device", "quarantine_told"),
    ]
