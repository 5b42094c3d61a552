"""Requests and all that comes of them."""

from collections.abc import Sequence

from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest

from accounts.admin import Deletion, LastingRecordAdmin, RecordAdmin
from accounts.views import signed_in
from benchmarks.dispatch.endings import cancel_request
from benchmarks.models import (
    Chunk,
    Definition,
    Export,
    Lease,
    Preset,
    ReportLink,
    Request,
    Run,
    RunMetric,
    SearchedTitle,
    Simulation,
    SimulationFile,
    Span,
    TelemetryBlock,
    Trial,
    TrialMetric,
    Usage,
    UsageSum,
    WaitList,
)
from benchmarks.upkeep.request_deletion import delete_request


@admin.register(Request)
class RequestAdmin(RecordAdmin[Request]):
    list_display = ["id", "name", "owner", "state", "private", "created_at", "finished_at"]
    list_display_links = ["id", "name"]
    list_filter = ["state", "queue", "held", "private"]
    search_fields = ["name", "owner__email"]
    actions = ["cancel"]

    @admin.action(description="Cancel the selected requests")
    def cancel(self, request: HttpRequest, queryset: QuerySet[Request]) -> None:
        unfinished = list(queryset.filter(state__in=Request.OPEN))
        for one in unfinished:
            cancel_request(one, signed_in(request))
            self.log_change(request, one, "Cancelled.")
        self.message_user(request, f"Cancelled {len(unfinished)}.")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Request]:
        return super().get_queryset(request).filter(deleted=False).defer("asked", "left_out")

    def get_deleted_objects(
        self, objs: Sequence[Request] | QuerySet[Request], request: HttpRequest
    ) -> Deletion:
        """Django would load every run and trial, each with a copy of its request, to list them."""
        protected = [f"{one} has not ended; cancel it first" for one in objs if one.is_open]
        counts = {"requests": len(objs), "runs": Run.objects.filter(request__in=objs).count()}
        return [str(one) for one in objs], counts, set(), protected

    def delete_model(self, request: HttpRequest, obj: Request) -> None:
        delete_request(obj, signed_in(request))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Request]) -> None:
        for one in queryset:
            self.delete_model(request, one)


@admin.register(Preset)
class PresetAdmin(RecordAdmin[Preset]):
    list_display = ["name", "owner", "schedule", "due_at", "problem"]
    list_filter = ["repeat"]
    search_fields = ["name", "owner__email"]


@admin.register(Run)
class RunAdmin(LastingRecordAdmin[Run]):
    list_display = ["id", "framework", "topology", "batch_size", "state", "reason", "request"]
    list_filter = ["state", "framework", "topology"]
    search_fields = ["request__name"]


@admin.register(Trial)
class TrialAdmin(LastingRecordAdmin[Trial]):
    list_display = ["__str__", "purpose", "device_id", "state", "reason", "started_at"]
    list_filter = ["state", "purpose"]
    ordering = ["-pk"]


@admin.register(RunMetric, TrialMetric)
class MetricAdmin(LastingRecordAdmin[Model]):
    list_display = ["__str__", "value"]


@admin.register(Definition)
class DefinitionAdmin(LastingRecordAdmin[Definition]):
    list_display = ["__str__", "request"]


@admin.register(Lease)
class LeaseAdmin(LastingRecordAdmin[Lease]):
    list_display = ["__str__", "taken_at", "released_at"]
    list_filter = [("released_at", admin.EmptyFieldListFilter)]


@admin.register(Usage)
class UsageAdmin(LastingRecordAdmin[Usage]):
    list_display = ["trial_id", "user", "device", "finished_at", "used_s", "cost", "state"]
    list_filter = ["ran_here", "state"]
    list_select_related = ["user", "device__host"]


@admin.register(Span, UsageSum, WaitList, SearchedTitle)
class DerivedAdmin(LastingRecordAdmin[Model]):
    """The portal works these rows out from others."""


@admin.register(Export)
class ExportAdmin(RecordAdmin[Export]):
    list_display = fields = ("file_name", "owner", "runs", "state", "created_at", "expires_at")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Export]:
        return super().get_queryset(request).defer("order")


@admin.register(Chunk, TelemetryBlock)
class StreamAdmin(LastingRecordAdmin[Model]):
    list_display = ["__str__", "offset", "end"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Model]:
        return super().get_queryset(request).defer("data")


@admin.register(Simulation)
class SimulationAdmin(RecordAdmin[Simulation]):
    list_display = ["id", "title", "owner", "state", "created_at"]


@admin.register(SimulationFile)
class SimulationFileAdmin(RecordAdmin[SimulationFile]):
    def get_queryset(self, request: HttpRequest) -> QuerySet[SimulationFile]:
        return super().get_queryset(request).defer("data")


@admin.register(ReportLink)
class ReportLinkAdmin(RecordAdmin[ReportLink]):
    list_display = fields = ("owner", "created_at", "expires_at")
