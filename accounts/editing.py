"""Forms that save only what was changed, so that a stale one undoes nothing, and that say why
an edit was refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms

from benchmarks.spec.problems import InvalidRequest


class ChangesOnlyForm(forms.ModelForm[Any]):
    """The page carries the values that it showed. A field left so keeps what is stored now."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._loaded = self._columns()
        if self.instance._state.adding:
            return
        editable = [field for field in self if not field.field.disabled]
        # A script sends no such values, and is compared with what is stored.
        if not self.is_bound or any(field.html_initial_name in self.data for field in editable):
            for field in editable:
                field.field.show_hidden_initial = True

    def _columns(self) -> dict[str, object]:
        fields = self.instance._meta.concrete_fields
        return {field.attname: getattr(self.instance, field.attname) for field in fields}

    def full_clean(self) -> None:
        """Django takes a disabled field's value from the instance, and not from the page."""
        untouched = [
            field
            for name, field in self.fields.items()
            if self.is_bound and field.show_hidden_initial and name not in self.changed_data
        ]
        for field in untouched:
            field.disabled = True
        try:
            super().full_clean()
        finally:
            for field in untouched:
                field.disabled = False

    def changed_columns(self) -> list[str]:
        """The columns that differ from when the form was made, whatever code has changed them."""
        return [name for name, value in self._columns().items() if value != self._loaded[name]]

    def save(self, commit: bool = True) -> Any:
        if self.instance._state.adding or not commit:
            return super().save(commit)
        super().save(commit=False).save(update_fields=self.changed_columns())
        self.save_m2m()
        return self.instance


def changes_only(form: type[forms.ModelForm[Any]]) -> type[ChangesOnlyForm]:
    if issubclass(form, ChangesOnlyForm):
        return form
    return type(form.__name__, (ChangesOnlyForm, form), {})


@contextmanager
def problems_shown_in(form: forms.BaseForm) -> Iterator[None]:
    """Ends the block at an InvalidRequest, and shows each of its problems beside its field."""
    try:
        yield
    except InvalidRequest as error:
        for problem in error.problems:
            form.add_error(problem.field.partition(".")[0], problem.message)
