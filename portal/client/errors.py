"""How a command ends, other than well."""

FAILED, BAD_INPUT, REGRESSION, INCONCLUSIVE, INTERRUPTED = 1, 2, 3, 4, 130


class BadInput(Exception):
    """Its text is for the user."""


class OutOfTime(Exception):
    pass
