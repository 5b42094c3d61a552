"""What all answers share."""

from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import BaseModel, PlainSerializer, WithJsonSchema


def utc(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


Moment = Annotated[
    datetime,
    PlainSerializer(utc, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


class Answer(BaseModel, from_attributes=True, defer_build=True):
    """`model_validate(row)` reads each field from the attribute of that name."""

    @classmethod
    def read(cls, row: object, /, **given: object) -> Self:
        """Each field that is not given is the row's attribute of that name."""
        copied = {name: getattr(row, name) for name in cls.model_fields.keys() - given.keys()}
        return cls.model_validate(copied | given)
