"""Running an acceptance: its rounds are requests, and `benchmarks.acceptance` has the rules."""
