"""What starts a trial's process, and how each engine obtains a stack."""
