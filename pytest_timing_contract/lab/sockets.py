"""Whether the other end of each file that the loop watches is in the loop too."""

import os
import socket
import stat
import struct
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import attrs

if sys.platform == "linux":
    import fcntl
    import termios


@attrs.frozen(kw_only=True)
class _End:
    fd: int
    kind: str
    """`pipe`, `pair`, `listener`, `unix`, `tcp`, `udp` or `other`."""
    here: Any = None
    there: Any = None


@attrs.frozen(kw_only=True)
class Wiring:
    leads_outside: bool
    open_to_elders: frozenset[int]
    """The listeners, if nothing in the loop has called and a thread or child that is not counted as work might."""
    tcp: tuple[tuple[int, int], ...]
    """The connections with both ends in the loop: a watched end, and its peer."""

    def in_flight(self) -> bool:
        """Whether the kernel holds bytes that it has yet to deliver, as it does under Nagle's algorithm."""
        if sys.platform != "linux":
            return False
        for reader, writer in self.tcp:
            with suppress(OSError):
                if any(fcntl.ioctl(writer, termios.TIOCOUTQ, bytes(4))):
                    with _borrow(reader) as sock:  # The count includes bytes that only await a delayed ACK.
                        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                    if any(fcntl.ioctl(writer, termios.TIOCOUTQ, bytes(4))):
                        return True
        return False


def trace(watched: set[int], owned: set[int], pairs: Iterable[Any], *, bystanders: bool) -> Wiring:
    """`owned` are the loop's other files, and `pairs` weak references to the socket pairs made in this run.

    In doubt a file leads outside, which is slow but never wrong.
    """
    kept_here = {fd for pair in pairs if len(fds := open_fds(end() for end in pair)) == 2 for fd in fds}
    ends = [_inspect(fd) for fd in watched | owned]
    by_address = {(end.kind, end.here, end.there): end.fd for end in ends}
    listening = {end.here for end in ends if end.kind == "listener"}
    kinds, pipes = Counter(end.kind for end in ends), Counter(end.here for end in ends if end.kind == "pipe")
    datagrams = [end for end in ends if end.kind == "udp"]

    def stays_inside(end: _End) -> bool:
        match end.kind:
            case "listener":  # Whoever might connect is a thread or a child, and counts or is awaited as one.
                return True
            case "pipe":
                return pipes[end.here] > 1
            case "pair":  # The kernel says who made it, but not who holds the other end.
                return end.fd in kept_here or kinds["pair"] % 2 == 0 or not (bystanders or _has_children())
            case "udp":
                return any(_sends_to(end, other) or _sends_to(other, end) for other in datagrams)
        reverse = end.kind, end.there, end.here
        return end.kind != "other" and (reverse in by_address or (end.kind == "unix" and end.there in listening))

    mine = [end for end in ends if end.fd in watched]
    peers = [(end.fd, by_address.get(("tcp", end.there, end.here))) for end in mine if end.kind == "tcp"]
    awaited = listening and not (kinds["tcp"] or kinds["unix"]) and (bystanders or _has_children())
    return Wiring(
        leads_outside=not all(map(stays_inside, mine)),
        open_to_elders=frozenset(end.fd for end in ends if end.kind == "listener" and awaited),
        tcp=tuple((fd, peer) for fd, peer in peers if peer is not None),
    )


def open_fds(sockets: Iterable[Any]) -> set[int]:
    return {sock.fileno() for sock in sockets if sock is not None} - {-1}


def _has_children() -> bool:
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _sends_to(sender: _End, receiver: _End) -> bool:
    host, port = receiver.here
    return bool(sender.there) and sender.there[1] == port and sender.there[0] in (host, sender.here[0])


@contextmanager
def _borrow(fd: int) -> Iterator[socket.socket]:
    sock = socket.socket(fileno=fd)
    try:
        yield sock
    finally:
        sock.detach()


def _inspect(fd: int) -> _End:
    with suppress(OSError):
        if stat.S_ISFIFO((status := os.fstat(fd)).st_mode):
            return _End(fd=fd, kind="pipe", here=status.st_ino)
    with suppress(OSError), _borrow(fd) as sock:
        here = _plain(sock.getsockname())
        if sock.type == socket.SOCK_DGRAM and sock.family in (socket.AF_INET, socket.AF_INET6):
            with suppress(OSError):
                return _End(fd=fd, kind="udp", here=here, there=_plain(sock.getpeername()))
            return _End(fd=fd, kind="udp", here=here)
        if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            return _End(fd=fd, kind="listener", here=here)
        there = _plain(sock.getpeername())
        if isinstance(here, tuple):
            return _End(fd=fd, kind="tcp", here=here, there=there)
        if _peer_is_this_process(sock):
            return _End(fd=fd, kind="unix" if here or there else "pair", here=here, there=there)
    return _End(fd=fd, kind="other")


def _plain(address: Any) -> Any:
    return (address[0].removeprefix("::ffff:"), address[1]) if isinstance(address, tuple) else address


def _peer_is_this_process(sock: socket.socket) -> bool:
    if sys.platform != "linux":
        return True
    pid, _, _ = struct.unpack("3i", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i")))
    return bool(pid == os.getpid())
