"""Hosts, devices and queues."""

from typing import TypeVar

from django import forms
from django.contrib import admin
from django.db.models import ForeignKey, Model, QuerySet
from django.http import HttpRequest, HttpResponse

from accounts.admin import KeepingAdmin, LastingRecordAdmin, RecordAdmin
from accounts.audit import AuditedAdmin
from accounts.editing import ChangesOnlyForm
from accounts.models import User
from benchmarks.admin.fields import IN_THE_CURRENCY, RowForm, SizeField, TimeField
from benchmarks.models import Device, Host, Lab, Queue, WorkHistory
from benchmarks.spec.terms import DEFAULT_QUEUE
from benchmarks.upkeep.alerts import tell_of_disabling
from benchmarks.upkeep.fleet_removal import remove

_Row = TypeVar("_Row", bound=Model)
_Place = TypeVar("_Place", bound=Device | Host)

_STEERED = ["enabled", "draining", "reserved_for"]


class EditableListAdmin(AuditedAdmin[_Row]):
    def get_changelist_form(self, request: HttpRequest, **kwargs: object) -> type[ChangesOnlyForm]:
        return super().get_changelist_form(request, form=RowForm, **kwargs)


class AgentsRowAdmin(KeepingAdmin[_Place]):
    """For hosts and devices, of which only the `edited` fields can be changed here. The agent owns
    the others, and goes on writing them while a form is open."""

    edited = _STEERED
    removal = "It is disabled and hidden, and its results stay. Waiting runs that need it fail."

    def get_queryset(self, request: HttpRequest) -> QuerySet[_Place]:
        return super().get_queryset(request).filter(removed=False)

    def retire(self, row: _Place, by: HttpRequest) -> None:
        remove(row)

    def get_readonly_fields(self, request: HttpRequest, obj: _Place | None = None) -> list[str]:
        return [field.name for field in self.model._meta.fields if field.name not in self.edited]

    def formfield_for_foreignkey(
        self, db_field: ForeignKey[Model, Model], request: HttpRequest, **kwargs: object
    ) -> forms.ModelChoiceField[Model] | None:
        if db_field.name == "reserved_for":
            kwargs["queryset"] = User.objects.filter(is_active=True)
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


@admin.register(Host)
class HostAdmin(AgentsRowAdmin[Host]):
    list_display = [
        "name",
        "machine",
        "engines",
        "seen_at",
        "gpu_problem",
        *_STEERED,
        "allows_settings",
    ]
    edited = [*_STEERED, "allows_settings"]


class DeviceForm(forms.ModelForm[Device]):
    cool_down = TimeField(
        required=False,
        help_text="The longest to wait after a trial for the card to cool, such as 5m.",
    )

    class Meta:
        help_texts = {
            "price": f"The price is {IN_THE_CURRENCY}.",
            "purchase_price": f"What the card cost, {IN_THE_CURRENCY}.",
        }


@admin.register(Device)
class DeviceAdmin(AgentsRowAdmin[Device], EditableListAdmin[Device]):
    form = DeviceForm
    edited = [
        *_STEERED,
        "price",
        "purchase_price",
        "idle_memory_mib",
        "idle_utilization_pct",
        "cool_down",
    ]
    list_display = [
        "id",
        "model",
        "host",
        "price",
        "purchase_price",
        "enabled",
        "driver",
        "problem",
        "quarantine",
    ]
    list_filter = ["kind", "enabled", "host", "model"]
    list_editable = ["price", "purchase_price", "enabled"]
    search_fields = ["id", "model"]

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, object] | None = None
    ) -> HttpResponse:
        return super().changelist_view(request, {"subtitle": f"Prices are {IN_THE_CURRENCY}."})

    def save_model(
        self, request: HttpRequest, obj: Device, form: ChangesOnlyForm, change: bool
    ) -> None:
        if "enabled" in form.changed_data and not obj.enabled:
            tell_of_disabling(obj)
        super().save_model(request, obj, form, change)


class QueueForm(forms.ModelForm[Queue]):
    max_wall_time = TimeField(
        label="Longest wall time", required=False, help_text="Such as 1h or 7d. Blank is no limit."
    )
    default_wall_time = TimeField(help_text="For a run that sets none and has no history.")
    max_memory_bytes = SizeField(label="Most host memory", required=False, help_text="Such as 64G.")
    default_memory_bytes = SizeField(
        label="Default host memory", required=False, help_text="Else the host's share for a device."
    )


@admin.register(Queue)
class QueueAdmin(EditableListAdmin[Queue]):
    form = QueueForm
    list_display = ["name", "policy", "max_wall_time", "pool", "share_pct", "accepting"]
    list_editable = ["policy"]
    filter_horizontal = ["devices"]

    def get_readonly_fields(self, request: HttpRequest, obj: Queue | None = None) -> list[str]:
        return ["name"] if obj else []  # scripts name it

    def has_delete_permission(self, request: HttpRequest, obj: Queue | None = None) -> bool:
        return obj is not None and obj.name != DEFAULT_QUEUE


admin.site.register(WorkHistory, RecordAdmin)


admin.site.register(Lab, LastingRecordAdmin)
