"""The one request schema, shared by the form and the API."""
