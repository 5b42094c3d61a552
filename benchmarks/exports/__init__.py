"""Downloads of runs. A small one is written at once, and a large one in the background."""
