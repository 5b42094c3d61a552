"""A rate against the number of GPUs."""

from pydantic import Field

from benchmarks.analysis.verdicts import Verdict
from benchmarks.answers.base import Answer


class ScalingPoint(Answer):
    run: int
    gpus: int
    global_batch_size: int | None
    value: float
    interval: tuple[float, float] | None
    ideal: float = Field(description="The reference's value for each GPU, times `gpus`.")
    speedup: float = Field(description="Its value ÷ the reference's.")
    efficiency: float = Field(description="Its value ÷ the ideal one.")
    efficiency_interval: tuple[float, float] | None = Field(
        description="At 95%. Null for the reference, and where both runs are single trials."
    )
    verdict: Verdict


class Scaling(Answer):
    """Results that are alike in everything but `gpus`."""

    title: str
    metric: str
    unit: str
    counted: str = Field(description='What `gpus` counts: "GPUs", or on a CPU "ranks".')
    reference: int = Field(description="The run with the fewest GPUs.")
    points: list[ScalingPoint]
    cautions: list[str]
