"""Users, sign-up, API tokens and outgoing mail."""
