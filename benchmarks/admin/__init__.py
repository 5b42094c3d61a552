"""The Django admin."""

from benchmarks.admin import fleet, work

__all__ = ["fleet", "work"]
