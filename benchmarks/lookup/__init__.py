"""Finding the runs and requests that someone searches for or wants compared."""
