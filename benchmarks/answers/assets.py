"""Models and data sets."""

from pydantic import Field

from benchmarks.answers.base import Answer, Moment, TextOrNull
from benchmarks.states import InstallState
from benchmarks.workloads.assets import Format


class AllowedModel(Answer):
    pattern: str
    max_size_bytes: int | None


class AssetCopy(Answer):
    id: int
    name: str
    revision: str
    format: Format
    size_bytes: int
    host: str
    state: InstallState = Field(description="It is `building` while it is fetched.")
    fetched_bytes: int
    error: TextOrNull
    used_at: Moment | None


class AssetStore(Answer):
    allowed: list[AllowedModel] = Field(description="On Hugging Face.")
    folder_models: list[str]
    datasets: list[str]
    copies: list[AssetCopy]
