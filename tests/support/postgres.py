"""A real PostgreSQL server for tests. Import both fixtures into a folder's conftest.py, or into a test module."""

import atexit
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psycopg
import pytest

from tests.support.programs import find_program, free_port, running, wait_until


class Postgres:
    """A server on a free loopback port, which asks for a password. As root, it runs as the user nobody."""

    def __init__(self, fsync="off"):
        self.fsync = fsync
        self.port, self.password, self.process = free_port(), secrets.token_hex(8), None

    def __enter__(self):
        initdb = Path(find_program("initdb"))
        self._program = initdb.resolve().with_name("postgres")
        self.folder = Path(tempfile.mkdtemp(prefix="folkmoot-postgres-"))  # pytest's own is closed to other users
        self.as_user = {"cwd": self.folder}
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        command = [initdb, "-D", "data", "-U", "folkmoot", "--pwfile=password", "--auth=password", "--no-sync"]
        done = subprocess.run([*command, "-E", "UTF8", "--locale=C.UTF-8"], capture_output=True, **self.as_user)
        assert done.returncode == 0, done.stderr.decode()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://folkmoot:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=32MB"]
        settings.append(f"fsync={self.fsync}")
        command = [self._program, "-D", "data", "-p", str(self.port), *(f"--{one}" for one in settings)]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.as_user)
        wait_until(self._is_up, "PostgreSQL")

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False

    def stop(self):
        """At once and with no checkpoint, so that the next start recovers as from a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()


@contextmanager
def pgbouncer(server, url):
    """The URL of the same database through PgBouncer in transaction mode, with two server connections for all."""
    port, database = free_port(), url.rpartition("/")[2]
    (server.folder / f"users-{port}").write_text(f'"folkmoot" "{server.password}"\n')
    settings = server.folder / f"pgbouncer-{port}.ini"
    settings.write_text(
        f"[databases]\n{database} = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = users-{port}\npool_mode = transaction\ndefault_pool_size = 2\n"
        "server_round_robin = 1\n"
    )
    pooled = url.replace(f":{server.port}/", f":{port}/")

    def is_up():
        with suppress(psycopg.OperationalError), psycopg.connect(pooled):
            return True
        return False

    with running([find_program("pgbouncer"), "-q", settings], **server.as_user):
        wait_until(is_up, "PgBouncer")
        yield pooled


@cache
def _shared():
    server = Postgres().__enter__()
    atexit.register(server.__exit__)
    return server


@pytest.fixture
def postgres():
    """The server. There is one per test process, however many folders import this fixture."""
    return _shared()


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()
