"""The fields that belong to a request as a whole. Those of each run are in `schema`."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel

from benchmarks.spec import kinds
from benchmarks.spec.fields import Field, Section

DEFAULT_QUEUE = "default"

NAME = Field(
    "Name",
    "The request’s name. In a variant, a label for its runs.",
    kinds.text(),
    section=Section.ADVANCED,
    placeholder="generated",
    self_evident=True,
)


class Terms(BaseModel, frozen=True, defer_build=True):
    """What a request has one of, whatever its variants say."""

    name: Annotated[str, NAME] = ""
    queue: Annotated[
        str,
        Field(
            "Queue",
            "fast, default, batch, or one of the lab’s own.",
            kinds.text(),
            section=Section.TERMS,
        ),
    ] = DEFAULT_QUEUE
    pool: Annotated[
        str,  # blank leaves it to the queue
        Field(
            "Runs on",
            "A Slurm pool, or none for the portal’s own workers.",
            kinds.text(),
            section=Section.TERMS,
        ),
    ] = ""
    deadline: Annotated[
        datetime | None,
        Field(
            "Deadline",
            "YYYY-MM-DD HH:MM in your time zone, or ISO 8601.",
            kinds.MOMENT,
            section=Section.TERMS,
            placeholder="none",
        ),
    ] = None
    budget: Annotated[
        Decimal | None,
        Field(
            "Budget",
            "Money for the whole request, such as 12.50.",
            kinds.MONEY,
            section=Section.TERMS,
            placeholder="none",
        ),
    ] = None
    team: Annotated[
        str,
        Field(
            "Team",
            "One of your teams. It pays, and its members see the request even if that is private.",
            kinds.text(),
            section=Section.TERMS,
        ),
    ] = ""
    private: Annotated[
        bool,
        Field(
            "Private",
            "Hides the request from all but you, its team and the administrators.",
            kinds.FLAG,
            section=Section.TERMS,
        ),
    ] = False
    prototxt: Annotated[
        str, Field("Definition", "The text of a Caffe model.", kinds.MODEL_TEXT)
    ] = ""
