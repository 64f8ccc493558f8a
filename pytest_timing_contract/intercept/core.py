"""Catches reads of the host clock, in every thread, and lets an `Interceptor` answer them.

    class Scenario(Interceptor):
        def monotonic_ns(self, caller, function):
            return self.now_ns if get_ident() == self.thread else None

    with Scenario():
        ...

The first start searches the loaded modules. Later ones take microseconds, and less still inside another interceptor.
Reads by the test runner and by the standard library's waits stay real, and are never offered (see `modules`). To read
the real clock from this package, use `host.monotonic_ns`, `host.sleep` and `wall.host_time_ns`.
"""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from . import host, wall
from .modules import keeps_real_time
from .rebinding import Rebinding, StandIn

_LONGEST_SLEEP_S = 2**63 / 1e9


class Interceptor:
    """Override the reads that you want. Each is called in the reading thread, with the frame that made the call.

    Interceptors may overlap and stop in any order. Only the one that started last is asked.
    """

    obstacles: tuple[str, ...] = ()
    """What kept reads from reaching this interceptor, each as a clause."""

    def wall_ns(self, caller: FrameType) -> int | None:
        """For `time.time`, `datetime.now`, `date.today`, `gmtime()` and the like. `None` gives the real time."""
        return None

    def monotonic_ns(self, caller: FrameType, function: str) -> int | None:
        """`function` is `monotonic`, `perf_counter` or the `_ns` form of one. `None` gives the real time."""
        return None

    def sleep(self, caller: FrameType, seconds: float) -> bool:
        """For `time.sleep`, with a valid argument. `False` lets it really sleep."""
        return False

    def start(self) -> None:
        global _current
        with _lock:
            _started.append(self)
            _current = self
            if len(_started) == 1:
                _apply()
            self.look_for_obstacles()

    def stop(self) -> None:
        """May be called more than once, and after a start that was interrupted."""
        global _current
        with _lock:
            if self in _started:
                _started.remove(self)
                _current = _started[-1] if _started else None
                if not _started:
                    _undo()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def look_for_obstacles(self) -> None:
        """Add to `obstacles` what is in the way just now."""
        if not _WALL_ANSWERS:
            self._meet("this version of time-machine does not hand over wall-clock reads")
        elif not wall.is_applied(_traveller):
            self._meet("time_machine.travel() had the wall clock")
        if wall.freezegun and wall.freezegun.freeze_factories:
            self._meet("freezegun's freeze_time() had the clocks")
        elif replaced := [f"time.{name}" for name, ours in _EXPECTED.items() if _TIME.get(name) is not ours]:
            self._meet(f"something else had replaced {', '.join(replaced)}")

    def _meet(self, obstacle: str) -> None:
        if obstacle not in self.obstacles:
            self.obstacles += (obstacle,)


def search_early() -> None:
    """Call this before any test has run. Each module is searched once, and a reference mocked just then is missed."""
    with _lock:
        _rebinding.search()


def tidy() -> None:
    """Call this when a test's own patches have been undone: one made on top of ours puts our stand-in back."""
    with _lock:
        if not _started:
            _undo()


def _caller() -> FrameType | None:
    """The frame that called this function's caller, unless it keeps real time."""
    try:
        frame = sys._getframe(2)
    except ValueError:  # A thread that was started from C has no frame.
        return None
    return None if keeps_real_time(frame.f_globals.get("__name__")) else frame


class _Traveller:
    def time_ns(self) -> int:
        __tracebackhide__ = True
        if (current := _current) and (caller := _caller()) and (wall_ns := current.wall_ns(caller)) is not None:
            return wall_ns
        return wall.host_time_ns()


class _Nanoseconds(StandIn):
    def __call__(self) -> Any:
        __tracebackhide__ = True
        if (current := _current) and (caller := _caller()):
            reading_ns = current.monotonic_ns(caller, self.name)
            if reading_ns is not None:
                return reading_ns
        return self.real()


class _Seconds(StandIn):
    def __call__(self) -> Any:
        __tracebackhide__ = True
        if (current := _current) and (caller := _caller()):
            reading_ns = current.monotonic_ns(caller, self.name)
            if reading_ns is not None:
                return reading_ns / 1_000_000_000
        return self.real()


class _Sleep(StandIn):
    def __call__(self, seconds: Any, /) -> None:
        __tracebackhide__ = True
        if (current := _current) and (caller := _caller()):
            if not isinstance(seconds, int | float):
                self.real(seconds * 0)  # Which other types are taken depends on the version of Python.
            if 0 <= seconds < _LONGEST_SLEEP_S and current.sleep(caller, float(seconds)):
                return
        self.real(seconds)


def _stepping_aside(method: Callable[..., Any]) -> Callable[..., Any]:
    """Another time library starts and stops as if we weren't there, so that it saves and restores the real things."""

    @functools.wraps(method)
    def step_aside(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with _lock:
            if not _started:
                return method(*args, **kwargs)
            _undo()
            try:
                return method(*args, **kwargs)
            finally:
                _apply()
                for interceptor in _started:
                    interceptor.look_for_obstacles()

    return step_aside


def _apply() -> None:
    _rebinding.apply()
    if _WALL_ANSWERS:
        wall.apply(_traveller)
    for cls, name, theirs, ours in _RIVAL_METHODS:
        if vars(cls)[name] is theirs:
            setattr(cls, name, ours)


def _undo() -> None:
    wall.undo(_traveller)
    _rebinding.undo()
    for cls, name, theirs, ours in _RIVAL_METHODS:
        if vars(cls)[name] is ours:
            setattr(cls, name, theirs)


def _leave_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    for interceptor in _started.copy():
        interceptor.stop()


_lock = threading.RLock()
_started: list[Interceptor] = []
_current: Interceptor | None = None
_traveller = _Traveller()
_STAND_INS = [
    (_Sleep if name == "sleep" else _Nanoseconds if name.endswith("_ns") else _Seconds)(host.ORIGINALS[time, name])
    for name in host.REBOUND
]
_rebinding = Rebinding(_STAND_INS)
_TIME = vars(time)
_EXPECTED = {name: host.ORIGINALS[time, name] for name in host.WALL} | {ours.name: ours for ours in _STAND_INS}
_WALL_ANSWERS = wall.answers()
_RIVAL_METHODS = [
    (cls, name, vars(cls)[name], _stepping_aside(vars(cls)[name]))
    for cls in (wall.time_machine.travel, getattr(wall.freezegun, "_freeze_time", None))
    if cls
    for name in ("start", "stop")
]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_in_child)
