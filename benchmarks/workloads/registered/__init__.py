"""Commands and scripts that administrators register."""
