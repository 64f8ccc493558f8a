"""Work that the loop doesn't run, and that no clock of ours can hurry: executor jobs, threads and child processes."""

import os
import socket
import subprocess
import sys
import threading
import weakref
from _thread import _count as other_threads
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from ..intercept import host
from ..intercept.threads import current_frames
from .patching import after_each_call
from .threads import pool_processes, tool_threads, working_threads

JOB = "an executor job"
THREAD = "another thread"
CHILD = "a child process"
SOCKET = "a socket or pipe that leads out of the loop"

_SETTLING_S = (0.00005,) * 4 + (0.001,) * 20


class Elders:
    """What was already going about its own business when the test began."""

    def __init__(self) -> None:
        self.threads: set[int] = set()
        self.processes: set[int] = set()
        self._alive: dict[int, threading.Thread] = {}
        self.is_adopting = False
        self.have_called = False
        """Whether one of them has connected to a listener of the test's."""
        self._add(set(), set())

    @contextmanager
    def adopting(self) -> Iterator[None]:
        """Around the set-up of something that will outlive the test."""
        threads, processes = set(current_frames()), _forked()
        outer, self.is_adopting = self.is_adopting, True
        try:
            yield
        finally:
            self.is_adopting = outer
            self._add(threads, processes)

    def _add(self, known_threads: set[int], known_processes: set[int]) -> None:
        working = working_threads(known_threads)
        for pause_s in _SETTLING_S[:9]:  # A pool's worker may be on its way back from the last test's job.
            if working:
                host.sleep(pause_s)
                working &= working_threads(known_threads)
        self.threads |= working
        self._alive |= {t.ident: t for t in threading.enumerate() if t.ident is not None and t.ident in working}
        self.processes |= _forked() - known_processes

    def forget_ended(self) -> None:
        """The system gives a thread's number to a new one."""
        for ident in [ident for ident, thread in self._alive.items() if not thread.is_alive()]:
            self.threads.discard(ident)
            del self._alive[ident]


class Outside:
    """One run's view. Work is noted as it starts, since it may well be over before the loop next has time to look."""

    def __init__(self, elders: Elders) -> None:
        self.bystanders = elders.threads
        self.seen: dict[str, None] = {}
        self.sightings = 0
        self.started_host_ns: int | None = None
        """When work was last started, until the clock has taken that in."""
        self.deliveries: list[int] = []
        """The host's time at each callback that another thread has sent since the last turn."""
        self.tracking = False
        self.now_ns: Callable[[], int] = int
        """The scenario clock's."""
        self.socket_pairs: list[list[weakref.ref[socket.socket]]] = []
        self.elders = elders
        self._thread = threading.get_ident()
        self._futures: list[Any] = []
        self._children: list[subprocess.Popen[Any]] = []
        self.unreaped: dict[subprocess.Popen[Any], int] = {}
        """Children whose lifetime the clock has yet to take in, each with the clock less the host's at its start."""
        self._tools: set[int] = tool_threads(set(current_frames())) if other_threads() else set()
        self._restless: dict[int, int] = {}
        self._delivered: set[int] = set()
        self._thread_ahead_ns: int | None = None

    def watch(self, undo: ExitStack) -> None:
        after_each_call(
            undo, ThreadPoolExecutor, "submit", lambda future, *_: self.await_future(future), self._starting
        )
        after_each_call(undo, subprocess.Popen, "__init__", lambda _, child, *__: self._spawned(child), self._starting)
        after_each_call(undo, threading.Thread, "start", lambda *_: self.elders.forget_ended(), self._starting)
        after_each_call(undo, socket, "socketpair", self._paired)

    def _paired(self, ends: tuple[socket.socket, socket.socket], *_: object) -> None:
        self.socket_pairs.append(list(map(weakref.ref, ends)))

    def note(self, kind: str) -> None:
        self.seen[kind] = None
        self.sightings += 1

    def _by_the_scenario(self) -> bool:
        return threading.get_ident() == self._thread and not self.elders.is_adopting

    def _starting(self) -> None:
        if self._by_the_scenario():
            self.started_host_ns, self.tracking = host.monotonic_ns(), True

    def await_future(self, future: Any) -> None:
        if self._by_the_scenario():
            self._futures.append(future)
            self._track(JOB)

    def _spawned(self, child: "subprocess.Popen[Any]") -> None:
        if threading.get_ident() not in self.bystanders and not self.elders.is_adopting:
            self._children.append(child)
            self._track(CHILD)
            if self._by_the_scenario() and self.started_host_ns is not None:
                self.unreaped[child] = self.now_ns() - self.started_host_ns

    def _track(self, kind: str) -> None:
        self.tracking = True
        self.note(kind)
        if self.started_host_ns is None:
            self._starting()

    def deliver(self) -> None:
        """Called by any thread that hands the loop a callback."""
        if (ident := threading.get_ident()) != self._thread and ident not in self.bystanders:
            self._delivered.add(ident)
            self.deliveries.append(host.monotonic_ns())

    def may_be_working(self, interrupted: Callable[[], object] = bool) -> str | None:
        """The kind of work that is going on, if any. Once `interrupted()`, it doesn't wait to be sure."""
        kind = self._tracked() or self._untracked(interrupted)
        if kind:
            self.note(kind)
        else:
            self._thread_ahead_ns = None
        return kind

    def working_since_ns(self) -> int | None:
        """If work may be going on, the host's time from which the clock has yet to follow it."""
        started_ns = self.started_host_ns if self.tracking else None
        if (kind := self._tracked()) or started_ns or (other_threads() and self._working()):
            self.note(kind or next(iter(self.seen), THREAD))
            return started_ns or host.monotonic_ns()
        return None

    def take_ended_children(self) -> int:
        """The time that the clock must have reached for their lifetimes to show, or 0."""
        ended = [child for child in self.unreaped if _has_ended(child)]
        return host.monotonic_ns() + max(map(self.unreaped.pop, ended)) if ended else 0

    def _tracked(self) -> str | None:
        while self._futures and self._futures[-1].done():
            self._futures.pop()
        while self._children and _has_ended(child := self._children[-1]):
            self._children.remove(child)
        self.tracking = bool(self._futures or self._children)
        return JOB if self._futures else CHILD if self._children else None

    def _untracked(self, interrupted: Callable[[], object]) -> str | None:
        if (forked := _forked() - self.elders.processes) and forked - pool_processes():
            return CHILD
        if not other_threads():
            return None
        # A thread that has just started, or just handed in its result, needs a moment to get to its queue. Each gets
        # that moment when first seen working and after its first result, counted in looks so that load can't use it up.
        working = self._working()
        delivered, self._delivered = self._delivered, set()
        strikes = self._restless = {ident: self._restless.get(ident, 0) for ident in working}
        if all(count == 0 or (count == 1 and ident in delivered) for ident, count in strikes.items()):
            for pause_s in _SETTLING_S:
                if not working or interrupted():
                    return None
                host.sleep(pause_s)
                working = self._working()
            self._restless = {ident: strikes.get(ident, 0) + 1 for ident in working}
        return THREAD if working else None

    def _working(self) -> set[int]:
        return working_threads(self.bystanders | self._tools)

    def nobody_can_finish_it(self) -> bool:
        """True if the loop awaits a job while every thread is waiting for something else."""
        return not (self._children or _forked() or working_threads(self._tools))

    def thread_time_ns(self, now_ns: int) -> int:
        """The clock as other threads see it: it keeps up with their real sleeps even while the loop is blocked."""
        host_ns, ahead_ns = host.monotonic_ns(), self._thread_ahead_ns
        if ahead_ns is None or host_ns + ahead_ns < now_ns:
            self._thread_ahead_ns = ahead_ns = now_ns - host_ns
        return host_ns + ahead_ns


def _forked() -> set[int]:
    module = sys.modules.get("multiprocessing.process")
    return {child.pid for child in module.active_children()} if module else set()


def _has_ended(child: "subprocess.Popen[Any]") -> bool:
    """`poll()` would take the exit status from under asyncio's watcher."""
    if child.returncode is not None or not hasattr(os, "waitid"):
        return child.returncode is not None
    try:
        return os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True
