"""A store of format 1, and a connection to it such as a process of that release has."""

import json
import os
import shutil
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import psycopg

from folkmoot.store.migrations import format_1
from folkmoot.store.sql import POSTGRES

FIXTURE = Path(__file__).parents[1] / "durability" / "stores" / "format-1.sqlite"
TABLES = ("runs", "entries", "blobs", "records", "letters")


class OldStore:
    """It has the paused run "trip", of 22 requests, and "copy", a fork of it."""

    def __init__(self, place):
        self.place, self.is_postgres = place, isinstance(place, str)
        if not self.is_postgres:
            shutil.copy(FIXTURE, place)
            self.db = sqlite3.connect(place, isolation_level=None)
            return
        self.db = psycopg.connect(place, autocommit=True)
        self.db.execute("CREATE SCHEMA folkmoot; SET search_path = folkmoot")
        for statement in format_1.migrate(POSTGRES):
            self.db.execute(statement.text)
        with closing(sqlite3.connect(f"file:{FIXTURE}?immutable=1", uri=True)) as source:
            for table in TABLES:
                for row in source.execute(f"SELECT * FROM {table}"):
                    self.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
        self.db.execute("ALTER TABLE runs ALTER key RESTART WITH 10")

    def execute(self, text, *params):
        cursor = self.db.execute(text.replace("?", "%s") if self.is_postgres else text, params)
        return cursor.fetchall() if cursor.description else []

    @property
    def format(self):
        return self.execute("SELECT version FROM format" if self.is_postgres else "PRAGMA user_version")[0][0]

    def contents(self):
        listing = (
            "SELECT tablename FROM pg_tables WHERE schemaname = 'folkmoot'"
            if self.is_postgres
            else "SELECT name FROM sqlite_schema WHERE type = 'table'"
        )
        return {name: self.execute(f"SELECT * FROM {name} ORDER BY 1, 1") for (name,) in self.execute(listing)}

    def lease(self, run_id, pid=None):
        """Have a process of this machine hold the run: by default our parent, which is alive."""
        owner = {"host": socket.gethostname(), "pid": pid or os.getppid(), "process": "old", "attempt": 0}
        text = "UPDATE runs SET status = 'running', owner = ?, expires = ? WHERE id = ?"
        self.execute(text, json.dumps(owner), time.time() + 300, run_id)
