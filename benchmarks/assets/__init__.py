"""Where models and data sets come from, and the store that a host keeps them in."""
