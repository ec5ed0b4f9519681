"""Who is calling: whether it is the owner's account, and in which folder the calling program works.

Each is found at most once for a connection, and only when something asks.
"""

import asyncio
import os
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import psutil

from bili_addon.lane import RUN_VARIABLE, Lane
from bili_addon.paths import project_of
from bili_addon.transport import peers
from bili_addon.transport.addresses import is_loopback
from bili_addon.transport.peers import Endpoint

ROOT = 0


class Callers:
    """The callers of one proxy."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        # By the connection itself: its port may be another account's a moment after it has closed.
        self._by_connection: WeakKeyDictionary[object, Caller] = WeakKeyDictionary()

    def at(self, connection: object, theirs: tuple[Any, ...], ours: tuple[Any, ...]) -> "Caller":
        """The caller on a connection that runs between these two socket addresses."""
        if connection not in self._by_connection:
            self._by_connection[connection] = Caller(self, (theirs[0], theirs[1]), (ours[0], ours[1]))
        return self._by_connection[connection]

    def on(self, transport: asyncio.BaseTransport | None) -> "Caller":
        """The caller on one of asyncio's connections. Raises ConnectionResetError if it has gone already."""
        if transport is None or not (theirs := transport.get_extra_info("peername")):
            raise ConnectionResetError
        return self.at(transport, theirs, transport.get_extra_info("sockname"))

    def folder_of(self, pid: int | None) -> Path | None:
        """The folder whose project a process's calls belong to. It is the lane's if the process is not known.

        The launched client works for the launch's project. Any other process works for the one that it is in: a
        client's background service takes jobs from every project, and an orphan may find a new lane on its port.
        """
        launched_in = self.lane.project
        if pid is None:
            return launched_in
        try:
            process = psutil.Process(pid)
            folder = Path(process.cwd())
            if launched_in and (folder == launched_in or self._is_in_the_foreground(process)):
                return launched_in
        except (psutil.Error, OSError):
            return launched_in
        if launched_in and project_of(folder) == project_of(launched_in):
            return launched_in
        # Services and desktop programs are started in the root folder, which is no project.
        return None if folder == folder.parent else folder

    def _is_in_the_foreground(self, process: psutil.Process) -> bool:
        """True for the launcher's descendants that have not detached themselves from its session."""
        launcher = self.lane.launcher
        if all(parent.pid != launcher for parent in process.parents()):
            return False
        return sys.platform == "win32" or os.getsid(process.pid) == os.getsid(launcher)


class Caller:
    """The program at the other end of one connection."""

    def __init__(self, callers: Callers, theirs: Endpoint, ours: Endpoint) -> None:
        self._callers, self._theirs, self._ours = callers, theirs, ours
        self._is_local = theirs[0] == ours[0] or is_loopback(theirs[0])

    async def is_owner(self) -> bool:
        """Whether it is one of the owner's programs. False if that cannot be shown.

        Root counts, since it can read the secret anyway. So does a command of the launch's that has changed its
        account, as apt does to download.
        """
        if sys.platform == "win32" or not self._socket:
            return await asyncio.shield(self._pid) is not None
        if self._socket.uid in (os.geteuid(), ROOT):
            return True
        if not self._callers.lane.client:
            return False
        pid = await asyncio.shield(self._pid)
        return await asyncio.to_thread(_started_by_launch, self._callers.lane.run, self._socket.uid, pid)

    async def folder(self) -> Path | None:
        """The folder whose project its calls belong to, if there is one."""
        return await asyncio.shield(self._folder)

    @cached_property
    def _socket(self) -> peers.Socket | None:
        return peers.kernels_record(self._theirs, self._ours) if self._is_local else None

    @cached_property
    def _pid(self) -> asyncio.Task[int | None]:
        return asyncio.create_task(self._find_pid())

    @cached_property
    def _folder(self) -> asyncio.Task[Path | None]:
        return asyncio.create_task(self._find_folder())

    async def _find_pid(self) -> int | None:
        """The calling process. A search of all processes runs in a thread, so that other streams go on."""
        if self._socket:
            return peers.recent_holder(self._socket) or await asyncio.to_thread(peers.find_holder, self._socket)
        if self._is_local:
            return await asyncio.to_thread(peers.find_own_process, self._theirs, self._ours)
        return None

    async def _find_folder(self) -> Path | None:
        return self._callers.folder_of(await self._pid)


def _started_by_launch(run: str, uid: int, pid: int | None) -> bool:
    """Whether another account's process descends from one of the owner's in this launch.

    Only root is told which of that account's processes holds a socket. For any other owner, one of them will do.
    """
    for candidate in psutil.pids() if pid is None else [pid]:
        with suppress(psutil.Error):
            process = psutil.Process(candidate)
            if process.uids().effective == uid and any(_is_of_launch(parent, run) for parent in process.parents()):
                return True
    return False


def _is_of_launch(process: psutil.Process, run: str) -> bool:
    """Whether a process is in this launch. Anybody can set a variable, so only the owner's processes count."""
    with suppress(psutil.Error):
        return process.uids().real == os.getuid() and process.environ().get(RUN_VARIABLE) == run
    return False
