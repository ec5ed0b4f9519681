"""Things that happen to a store. Each lasts for a `with` block."""

import ctypes
import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.reliability.stored import store_file

_DROP_CAPABILITY, _OVERRIDE_FILE_MODES = 24, 1


@contextmanager
def full_disk(proxy):
    """No file of the proxy's takes another byte, its log included."""
    usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, usual)


@contextmanager
def locked(proxy):
    with closing(sqlite3.connect(store_file(proxy), timeout=30, isolation_level=None, check_same_thread=False)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def read_only(proxy):
    """An open file keeps its rights, so this restarts the proxy."""

    def restart_bound_by_file_modes():
        # Root would ignore them. This binds only what the present thread starts, and fails harmlessly for other users.
        ctypes.CDLL(None).prctl(_DROP_CAPABILITY, _OVERRIDE_FILE_MODES, 0, 0, 0)
        proxy.restart()

    proxy.stop()
    store_file(proxy).chmod(0o400)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(restart_bound_by_file_modes).result()
    try:
        yield
    finally:
        store_file(proxy).chmod(0o600)


@contextmanager
def migrated(proxy):
    """As a newer release would leave it."""
    with closing(sqlite3.connect(store_file(proxy), timeout=30)) as db:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        db.execute(f"PRAGMA user_version = {version + 1}")
        try:
            yield
        finally:
            db.execute(f"PRAGMA user_version = {version}")
