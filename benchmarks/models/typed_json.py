"""A JSON column that holds a typed value."""

from functools import cached_property
from typing import Any, TypeVar

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.fields.json import KeyTransform
from pydantic import TypeAdapter

_Value = TypeVar("_Value")


class TypedJSONField(models.JSONField[_Value, _Value]):
    """It reads and writes whatever pydantic can: dataclasses, models, enums and lists of them.

    Migrations see plain JSON, so a later change to the type cannot change what they do. A key that
    the type lacks is ignored when a row is read.
    """

    def __init__(self, holds: type[_Value], omit_defaults: bool = False, **options: Any) -> None:
        self._holds, self._omit_defaults = holds, omit_defaults
        super().__init__(**options)

    @cached_property
    def _adapter(self) -> TypeAdapter[_Value]:
        return TypeAdapter(self._holds)

    def get_default(self) -> _Value | None:
        default = super().get_default()
        return None if default is None else self._adapter.validate_python(default)

    def from_db_value(
        self, value: str | None, expression: models.Expression, connection: BaseDatabaseWrapper
    ) -> object:
        if value is None or isinstance(expression, KeyTransform):
            return super().from_db_value(value, expression, connection)
        return self._adapter.validate_json(value)

    def get_db_prep_save(self, value: _Value | None, connection: BaseDatabaseWrapper) -> object:
        if value is not None and not hasattr(value, "as_sql"):
            value = self._adapter.dump_python(
                value, mode="json", exclude_defaults=self._omit_defaults
            )
        return super().get_db_prep_save(value, connection)

    def deconstruct(self) -> Any:
        name, _, args, options = super().deconstruct()
        return name, "django.db.models.JSONField", args, options

    def clone(self) -> Any:
        _, _, args, options = self.deconstruct()
        return models.JSONField(*args, **options)
