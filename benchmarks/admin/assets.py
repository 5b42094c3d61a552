"""Which models may be fetched, and the record of those that were."""

from django import forms
from django.contrib import admin

from accounts.admin import LastingRecordAdmin
from accounts.audit import AuditedAdmin
from benchmarks.admin.fields import SizeField
from benchmarks.models import AllowedModel, AssetAlias, AssetCopy, PinnedAsset
from benchmarks.wording import size


class AllowedModelForm(forms.ModelForm[AllowedModel]):
    max_size_bytes = SizeField(
        label="Largest download", required=False, help_text="Such as 20G. Empty allows any size."
    )


@admin.register(AllowedModel)
class AllowedModelAdmin(AuditedAdmin[AllowedModel]):
    form = AllowedModelForm
    list_display = ["pattern", "largest_download"]

    def largest_download(self, rule: AllowedModel) -> str:
        return size(rule.max_size_bytes) if rule.max_size_bytes else "any"


@admin.register(AssetCopy)
class AssetCopyAdmin(LastingRecordAdmin[AssetCopy]):
    list_display = ["pinned", "host", "state", "started_at", "finished_at", "error"]
    list_filter = ["state", "host"]


@admin.register(PinnedAsset)
class PinnedAssetAdmin(LastingRecordAdmin[PinnedAsset]):
    fields = ["key", "name"]


admin.site.register(AssetAlias, LastingRecordAdmin)
