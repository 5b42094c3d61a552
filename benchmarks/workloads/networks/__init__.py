"""The built-in networks, each defined once for every framework."""
