"""Keeps tests from connecting to any server that the test run did not start.

A server counts as ours if it listens on loopback, in the test process or one that it started: tests register nothing.
The guard is an audit hook, which Python subprocesses install too (see `startup/`). It can't see Unix sockets, or those
that native code opens (libpq, Temporal's client, Chromium). Subprocesses load this file alone: it imports no sibling.
"""

import ipaddress
import os
import socket
import sys
import weakref
from collections import deque
from contextlib import contextmanager, suppress
from pathlib import Path

OWNER = "TEST_GUARD_OWNER"  # the pid of the test process
LOG = "TEST_GUARD_LOG"  # refusals go here, so that a test fails even if its code swallows the error

_our_ports = set()
_bound_here = deque(maxlen=100)  # weak references to the latest sockets


class Forbidden(PermissionError):
    pass


def start(log):
    """Guard this process and the Python processes that it starts."""
    Path(log).touch()
    paths = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    os.environ.update({OWNER: str(os.getpid()), LOG: str(log), "PYTHONPATH": os.pathsep.join(filter(None, paths))})
    sys.addaudithook(audit)


def take_refusals():
    log = Path(os.environ[LOG])
    if refusals := log.read_text().splitlines():
        log.write_text("")
    return refusals


@contextmanager
def lifted():
    """For downloading a model, and nothing else."""
    owner = os.environ.pop(OWNER)
    try:
        yield
    finally:
        os.environ[OWNER] = owner


def audit(event, args):
    if event == "socket.bind" and isinstance(args[0], socket.socket):
        _bound_here.append(weakref.ref(args[0]))
    if event not in ("socket.connect", "socket.sendto", "socket.getaddrinfo") or OWNER not in os.environ:
        return
    if event == "socket.getaddrinfo":
        host = os.fsdecode(args[0] or "localhost")
        if host != socket.gethostname() and address_of(host) is None:
            refuse(host)
    elif args[0].family in (socket.AF_INET, socket.AF_INET6):
        host, port = args[1][:2]
        address = address_of(host)
        if address is None or not (address.is_loopback or address.is_unspecified) or someone_else_listens(port):
            refuse(f"{host}:{port}")


def address_of(host):
    with suppress(ValueError):
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    return None


def someone_else_listens(port):
    """False for a closed port too: tests wait for their servers to start, and try connections that fail."""
    if port in _our_ports or is_bound_here(port):
        return False
    pids = listeners(port)
    if pids == {None}:  # psutil reads owners before sockets, so one that opened in between has none yet
        pids = listeners(port)
    if any(map(is_ours, pids - {None})):
        _our_ports.add(port)
        return False
    return bool(pids)


def is_bound_here(port):
    """Most servers are in this process, which spares a slow search of every process's sockets."""
    for one in filter(None, [reference() for reference in _bound_here.copy()]):
        with suppress(OSError):  # it has been closed
            is_tcp = one.family in (socket.AF_INET, socket.AF_INET6) and one.type == socket.SOCK_STREAM
            if is_tcp and one.getsockname()[1] == port:
                return True
    return False


def listeners(port):
    import psutil

    try:
        sockets = psutil.net_connections("tcp")
    except psutil.AccessDenied:  # macOS tells only root
        return set()
    return {one.pid for one in sockets if one.status == psutil.CONN_LISTEN and one.laddr.port == port}


def is_ours(pid):
    import psutil

    owner = os.environ[OWNER]
    try:
        process = psutil.Process(pid)
        # A daemon has left the family, but it keeps the environment.
        return int(owner) in (pid, *(parent.pid for parent in process.parents())) or (
            process.environ().get(OWNER) == owner
        )
    except psutil.NoSuchProcess:
        return True  # just killed, so the connection reaches nobody
    except psutil.AccessDenied:
        return False


def refuse(target):
    with suppress(OSError), open(os.environ[LOG], "a") as log:
        print(target, file=log)
    raise Forbidden(f"A test tried to reach {target}, which is not a server that the tests started.")
