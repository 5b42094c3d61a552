"""Putting the database back after a test that commits, more quickly than Django does."""

import sqlite3
from contextlib import closing

import pytest
from django.db import connection
from django.test import TransactionTestCase


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with pytest.MonkeyPatch.context() as patch, closing(sqlite3.connect(":memory:")) as pristine:
        if connection.vendor == "postgresql":
            patch.setattr(type(connection.ops), "sql_flush", staticmethod(_deletions))
        else:
            with django_db_blocker.unblock():
                connection.ensure_connection()
                connection.connection.backup(pristine)
            patch.setattr(TransactionTestCase, "_fixture_teardown", lambda _: _copy_back(pristine))
        yield


def _deletions(style, tables, **options):
    """In place of TRUNCATE."""
    return [f'DELETE FROM "{table}"' for table in tables]


def _copy_back(pristine):
    """In place of emptying every table and making the permissions and the catalogue again."""
    connection.ensure_connection()
    pristine.backup(connection.connection)
