"""Acceptances and the health of cards. Their own pages say more; these are only the rows."""

from django.contrib import admin

from accounts.admin import LastingRecordAdmin
from benchmarks.models import Acceptance, CardVerdict, HealthRecord, WeeklyAcceptance


@admin.register(Acceptance)
class AcceptanceAdmin(LastingRecordAdmin[Acceptance]):
    list_display = fields = ("host_name", "level", "state", "verdict", "owner", "created_at")


@admin.register(CardVerdict)
class CardVerdictAdmin(LastingRecordAdmin[CardVerdict]):
    list_display = fields = ("acceptance", "device", "verdict")


@admin.register(HealthRecord)
class HealthRecordAdmin(LastingRecordAdmin[HealthRecord]):
    list_display = fields = ("device", "host_name", "index", "read_at", "eventful")


admin.site.register(WeeklyAcceptance, LastingRecordAdmin)
