"""Tells a worker that is waiting for the test's jobs from a heartbeat that an earlier test left running."""

import gc
import linecache
import re
import sys
import threading
from collections.abc import Iterable
from types import FrameType

from .modules import is_stdlib

_STDLIB_WAITS = {"wait", "select", "_poll", "_worker", "accept", "readinto", "_recv", "run", "run_until_complete"}
# A wait that is written in C, such as `SimpleQueue.get`, has no frame. It shows only in its caller's line.
_C_WAIT = re.compile(r"\.(get|acquire|recv\w*|read\w*)\(")


def current_frames() -> dict[int, FrameType]:
    """Python 3.11 may collect garbage in this call, while it holds a lock that freeing a `threading.local` needs."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        if collecting:
            gc.enable()


class Bystanders:
    """Those of `older` threads that are going about their own business: running, sleeping or waiting out a timer."""

    def __init__(self, older: Iterable[threading.Thread] = ()) -> None:
        # Each with the event that would call it to work, if there is one.
        self._threads: dict[threading.Thread, threading.Event | None] = {}
        others = [thread for thread in older if thread is not threading.current_thread() and thread.is_alive()]
        frames = current_frames() if others else {}
        for thread in others:
            if (frame := frames.get(thread.ident or 0)) is None:
                continue
            event = _timed_wait(frame) or _timed_wait(frame.f_back)
            if event or not _is_waiting(frame):
                self._threads[thread] = event

    def include_this_thread(self) -> bool:
        if not self._threads or (thread := threading.current_thread()) not in self._threads:
            return False
        event = self._threads[thread]
        return event is None or not event.is_set()


def _is_waiting(frame: FrameType) -> bool:
    if is_stdlib(frame.f_globals.get("__name__")):
        return frame.f_code.co_name in _STDLIB_WAITS
    return bool(_C_WAIT.search(linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)))


def _timed_wait(frame: FrameType | None) -> threading.Event | None:
    if frame and frame.f_code is threading.Event.wait.__code__ and frame.f_locals["timeout"] is not None:
        event: threading.Event = frame.f_locals["self"]
        return event
    return None
