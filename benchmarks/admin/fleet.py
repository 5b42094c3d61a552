"""Hosts, devices and the catalogue."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from accounts.admin import RecordAdmin
from benchmarks.models import Device, Host, Install, Stack


@admin.register(Host)
class HostAdmin(RecordAdmin):
    list_display = ["name", "machine", "engines", "seen_at", "gpu_problem"]


@admin.register(Device)
class DeviceAdmin(admin.ModelAdmin[Device]):
    list_display = ["id", "model", "host", "driver", "problem", "enabled"]
    list_filter = ["kind", "enabled", "host"]
    list_editable = ["enabled"]
    search_fields = ["id", "model"]
    readonly_fields = [field.name for field in Device._meta.fields if field.name != "enabled"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Device, form: Any, change: bool) -> None:
        obj.save(update_fields=["enabled"])  # the agent owns the rest


@admin.register(Stack)
class StackAdmin(admin.ModelAdmin[Stack]):
    list_display = ["name", "framework", "version", "device_kind", "cuda", "cudnn", "enabled"]
    list_filter = ["framework", "device_kind", "enabled"]
    save_as = True


@admin.register(Install)
class InstallAdmin(RecordAdmin):
    list_display = ["stack", "host", "engine", "state", "started_at", "finished_at", "error"]
    list_filter = ["state", "engine", "host"]
