"""A card's health, and what a run on several cards shows of each."""

from pydantic import Field

from benchmarks.answers.base import Answer, Moment, TextOrNull
from benchmarks.hardware.health import Counter, Health, PcieLink
from benchmarks.hardware.xids import blames_the_card, describe


class HealthRecord(Answer):
    """One card in one trial. What the card or its driver does not report is null."""

    device: str
    rank: int = Field(description="Its position among the trial's cards.")
    host: str = Field(description="Where it was at the time.")
    index: int
    read_at: Moment
    run: int | None = Field(description="Null if that is private, or has been deleted.")
    trial: int | None = Field(description="Its number in the run.")
    before: Health
    after: Health | None = Field(description="Null if the card no longer answered.")
    pcie_under_load: PcieLink | None = Field(description="Null if it was never seen busy.")
    xids: dict[int, int] | None = Field(description="How often each Xid event came.")
    rose: dict[Counter, int] = Field(description="By how much each counter rose.")
    incidents: list[str] = Field(description="What went wrong with the card during the trial.")
    faults: list[str] = Field(description="What is wrong with it, whenever that began.")

    @property
    def latest(self) -> Health:
        return self.after or self.before

    @property
    def workload_xids(self) -> list[str]:
        return [describe(code) for code in sorted(self.xids or ()) if not blames_the_card(code)]


class Part(Answer):
    """A metric for one card, one pair of cards or one size of message."""

    metric: str
    value: float = Field(description="The mean over the run's trials.")
    gpu: int | None = Field(description="A position in the run's `devices`, which is a rank.")
    peer: int | None
    size_bytes: int | None


class SlowestRank(Answer):
    rank: int
    device: TextOrNull = Field(description="Its card. Null for ranks on a CPU.")
    step_s: float = Field(description="Its own time for a step, without waiting for the others.")
    lag: float = Field(description="How much longer that is than the others' median, as a share.")


class Peak(Answer):
    value: float = Field(description="By the data sheet, in the metric's unit.")
    share: float = Field(description="Of it, what the run reached.")
