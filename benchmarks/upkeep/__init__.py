"""Looking after the lab: periodic jobs, and what administrators pause, remove and delete."""
