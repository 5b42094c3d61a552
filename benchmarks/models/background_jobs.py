"""Work that takes too long for a web request, and is done in a process of its own."""

from datetime import timedelta
from typing import Self

from django.db import models

from benchmarks.models import clock
from benchmarks.models.transitions import Stateful
from benchmarks.states import State

_ABANDONED_AFTER = timedelta(seconds=20)  # its portal has stopped


class BackgroundJob(Stateful):
    OPEN = (State.QUEUED, State.RUNNING)
    MOVES = {State.RUNNING: OPEN, State.SUCCEEDED: (State.RUNNING,), State.FAILED: OPEN}

    state = models.CharField(max_length=16, default=State.QUEUED, db_index=True)
    progress = models.FloatField(default=0)
    heard_at = models.DateTimeField(null=True, help_text="From the portal that is running it.")
    detail = models.TextField(blank=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        abstract = True

    @classmethod
    def claim(cls) -> Self | None:
        """Begins the oldest job that is queued, or whose portal has stopped."""
        abandoned = models.Q(state=State.RUNNING, heard_at__lt=clock.now() - _ABANDONED_AFTER)
        due = cls._default_manager.filter(models.Q(state=State.QUEUED) | abandoned)
        first = due.order_by("pk").first()
        begun = {"progress": 0, "heard_at": clock.now()}
        won = first and cls.move_all(due.filter(pk=first.pk), State.RUNNING, **begun)
        return first if won else None
