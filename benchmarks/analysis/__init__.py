"""Statistics, verdicts, comparisons and energy, from what trials recorded."""
