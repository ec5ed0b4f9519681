"""Which account and which process hold the other end of a connection from this machine.

Linux tells a socket's account and inode in one netlink query, and /proc tells which process has that inode open.
Elsewhere, and on kernels without that query, the connection is looked for among those of the owner's processes.
"""

import os
import socket
import struct
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from bili_addon.transport.addresses import address_of

type Endpoint = tuple[str, int]

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
HEADER = struct.Struct("=IHHII")  # length, type, flags, sequence, sender
QUERY = struct.Struct("=BBxxI36sI8s")  # family, protocol, states, SOCKET_ID, interface, cookie
SOCKET_ID = struct.Struct("!HH16s16s")  # its port, its peer's port, its address, its peer's address
ANSWER = struct.Struct("=xB62xII")  # state, uid, inode
ALL_STATES, NO_COOKIE, TCP_LISTEN = 0xFFFFFFFF, b"\xff" * 8, 10

# Most connections come from a process that has called before, so those are tried first.
_recent_callers: deque[int] = deque(maxlen=8)


class Socket(NamedTuple):
    """A socket as the kernel knows it."""

    uid: int
    inode: int


def kernels_record(theirs: Endpoint, ours: Endpoint) -> Socket | None:
    """The socket at `theirs` that is connected to `ours`, if the kernel can say and a process still holds it."""
    their_address, our_address = address_of(theirs[0]), address_of(ours[0])
    if sys.platform != "linux" or not their_address or not our_address:
        return None
    family = socket.AF_INET if their_address.version == 4 else socket.AF_INET6
    wanted = SOCKET_ID.pack(theirs[1], ours[1], their_address.packed, our_address.packed)
    query = QUERY.pack(family, socket.IPPROTO_TCP, ALL_STATES, wanted, 0, NO_COOKIE)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(HEADER.pack(HEADER.size + QUERY.size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0) + query)
            answer = kernel.recv(4096)
    except OSError:
        return None
    if HEADER.unpack_from(answer)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = ANSWER.unpack_from(answer, HEADER.size)
    # A socket that has been closed has no inode and reads as root's. With no exact match, a listener may be given.
    return Socket(uid, inode) if inode and state != TCP_LISTEN else None


def recent_holder(held: Socket) -> int | None:
    """The pid that holds this socket, if it is one that has called before. This takes microseconds."""
    return next((pid for pid in list(_recent_callers) if _holds(pid, held)), None)


def find_holder(held: Socket) -> int | None:
    """The pid that holds this socket, among all the processes that we may inspect."""
    return _remembered(next((pid for pid in _likeliest_first() if _holds(pid, held)), None))


def find_own_process(theirs: Endpoint, ours: Endpoint) -> int | None:
    """The pid of the owner's process that holds this connection. This works on every system, but is slow."""
    wanted, owner = (_plain(theirs), _plain(ours)), psutil.Process().username()
    for pid in _likeliest_first():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.username() != owner:
                continue
            connected = (each for each in process.net_connections("tcp") if each.laddr and each.raddr)
            if any((_plain(each.laddr), _plain(each.raddr)) == wanted for each in connected):
                return _remembered(pid)
    return None


def _likeliest_first() -> Iterator[int]:
    yield from list(_recent_callers)
    yield from sorted(psutil.pids(), reverse=True)


def _remembered(pid: int | None) -> int | None:
    if pid is not None and pid not in _recent_callers:
        _recent_callers.appendleft(pid)
    return pid


def _holds(pid: int, held: Socket) -> bool:
    """Whether this process has the socket open. False if we may not look."""
    folder, link = f"/proc/{pid}/fd", f"socket:[{held.inode}]"
    with suppress(OSError):
        for descriptor in reversed(os.listdir(folder)):  # noqa: PTH208 (pathlib takes three times as long)
            with suppress(FileNotFoundError):
                if os.readlink(f"{folder}/{descriptor}") == link:  # noqa: PTH115
                    return True
    return False


def _plain(endpoint: tuple[str, int] | tuple[()]) -> tuple[object, ...]:
    """An endpoint in one spelling, whether or not its IPv4 address is mapped into IPv6."""
    return (address_of(endpoint[0]), endpoint[1]) if endpoint else ()
