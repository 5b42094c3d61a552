"""The models and data sets that can be asked for, and those that hosts hold."""

from django.conf import settings

from benchmarks.answers import assets as answers
from benchmarks.models import AllowedModel, AssetCopy
from benchmarks.models.assets import current_copies


def store_answer() -> answers.AssetStore:
    folder, copies = settings.BENCHYARD_LAB_FOLDER, current_copies().values()
    in_the_lab = (copy for copy in copies if not copy.host.removed)
    return answers.AssetStore(
        allowed=list(map(answers.AllowedModel.read, AllowedModel.objects.all())),
        folder_models=folder.model_names(),
        datasets=folder.dataset_names(),
        copies=sorted(map(copy_answer, in_the_lab), key=lambda one: (one.name, one.host)),
    )


def copy_answer(copy: AssetCopy) -> answers.AssetCopy:
    asset = copy.pinned.asset
    facts = {name: getattr(asset, name) for name in ("name", "revision", "format", "size_bytes")}
    return answers.AssetCopy.read(copy, host=copy.host.name, **facts)
