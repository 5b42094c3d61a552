"""Copies of a migrated database with one user in it. Migrating takes longer than most tests."""

import secrets
import sqlite3
from contextlib import closing

import psycopg

_KEPT = {}  # by server and address: the copy, and that user's token


class SqliteCopies:
    def __init__(self, home):
        self._home, self._file = home, home / "benchyard.sqlite3"

    def is_empty(self):
        return not self._file.exists()

    def keep_as(self, address, token):
        with closing(sqlite3.connect(self._file)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        _KEPT["sqlite", address] = self._file.read_bytes(), token

    def copy_from(self, address):
        """Returns the token, or None if no copy has been kept."""
        content, token = _KEPT.get(("sqlite", address), (None, None))
        if content:
            self._home.mkdir(0o700, exist_ok=True)
            self._file.write_bytes(content)
        return token


class PostgresCopies:
    def __init__(self, url):
        self._url = url
        self._server, _, self._name = url.rpartition("/")

    def is_empty(self):
        with psycopg.connect(self._url) as connection:
            return not connection.execute("SELECT to_regclass('django_migrations')").fetchone()[0]

    def keep_as(self, address, token):
        template = f"template_{secrets.token_hex(4)}"
        self._execute(f"CREATE DATABASE {template} TEMPLATE {self._name}")
        _KEPT[self._server, address] = template, token

    def copy_from(self, address):
        template, token = _KEPT.get((self._server, address), (None, None))
        if template:
            self._execute(f"DROP DATABASE {self._name}")
            self._execute(f"CREATE DATABASE {self._name} TEMPLATE {template}")
        return token

    def _execute(self, sql):
        with psycopg.connect(f"{self._server}/postgres", autocommit=True) as connection:
            connection.execute(sql)
