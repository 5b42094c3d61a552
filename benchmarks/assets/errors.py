"""The errors that callers tell apart. Their texts are for users, and never hold a token."""


class AssetError(Exception):
    """A model or a data set cannot be had, or may not be used."""


class HubAway(AssetError):
    """The hub gave no answer, so what is known already has to do."""
