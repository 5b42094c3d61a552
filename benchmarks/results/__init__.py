"""Adding up a run's trials, and holding its result against its baseline and its peers."""
