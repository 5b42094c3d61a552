"""Registering, changing and removing a workload through the API, each with its audit entry."""

from collections.abc import Collection, Mapping

from accounts import audit
from accounts.models import User
from benchmarks.models import RegisteredWorkload, Stack
from benchmarks.models.transitions import scheduling_lock
from benchmarks.spec import values
from benchmarks.spec.problems import refused_as
from benchmarks.workload_registration import Registration, check_name_is_free, read_entry


def register(given: Mapping[str, object], by: User, **marks: object) -> RegisteredWorkload:
    """`marks` are further columns of the new row. Raises InvalidRequest."""
    row = RegisteredWorkload(**marks)
    with scheduling_lock():
        _store(row, read_entry(Registration, given), Registration.model_fields.keys())
        audit.record(by, row, "Registered.")
    return row


def change(row: RegisteredWorkload, given: Mapping[str, object], by: User) -> None:
    """A list that is given replaces the stored one. Raises InvalidRequest."""
    with scheduling_lock():
        row.refresh_from_db()
        before = row.as_registered()
        _store(row, read_entry(Registration, {**before, **given}), given.keys())
        if changed := [name for name, now in row.as_registered().items() if now != before[name]]:
            audit.record(by, row, f"Changed {', '.join(changed)}.")


def remove(row: RegisteredWorkload, by: User) -> None:
    """Each request has its own copy, so results and waiting runs stay whole."""
    with scheduling_lock():
        audit.record(by, row, "Deleted.")
        row.delete()


def check_new_name(row: RegisteredWorkload, name: str) -> None:
    """Raises InvalidRequest if the row is to take a name that another workload has."""
    if name != row.name:
        others = RegisteredWorkload.objects.exclude(pk=row.pk).values_list("name", flat=True)
        check_name_is_free(name, others)


def _store(row: RegisteredWorkload, entry: Registration, fields: Collection[str]) -> None:
    check_new_name(row, entry.name)
    for name, value in entry.model_dump(exclude={"stacks", "parameters", "metrics"}).items():
        setattr(row, name, value)
    row.precisions = ", ".join(entry.precisions)
    row.save()
    if "stacks" in fields:
        row.stacks.set(_stack_ids(entry.stacks))
    if "parameters" in fields:
        row.parameters.all().delete()
        for one in entry.parameters:
            row.parameters.create(**{**one.model_dump(), "choices": ", ".join(one.choices)})
    if "metrics" in fields:
        row.metrics.all().delete()
        for metric in entry.metrics:
            row.metrics.create(**metric.model_dump())


def _stack_ids(names: tuple[str, ...]) -> list[int]:
    ids = dict(Stack.objects.filter(removed=False).values_list("name", "pk"))
    with refused_as("stacks"):
        return [ids.get(name) or ids[values.one_of("stack", name, ids)] for name in names]
