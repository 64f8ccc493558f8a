"""Where a task or a frame is, in terms of the user's code."""

import asyncio
import linecache
import os
from collections.abc import Iterable, Iterator
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import Any

from ..intercept.modules import OWN_PACKAGE, is_stdlib

Line = tuple[FrameType, int]


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(OWN_PACKAGE + ".")


def _distance(frame: FrameType) -> int:
    """0 for the user's own code, 1 for a library's, and 2 for plumbing."""
    if is_ours(frame) or is_stdlib(frame.f_globals.get("__name__")):
        return 2
    return "site-packages" in frame.f_code.co_filename


def where(filename: str, line: int) -> str:
    return f"{filename.removeprefix(os.getcwd() + os.sep)}:{line}"


def _describe(frame: FrameType, line: int) -> str:
    return f"{frame.f_code.co_name}() at {where(frame.f_code.co_filename, line)}"


def _nearest(innermost_first: Iterable[Line]) -> str | None:
    nearest = min(innermost_first, key=lambda line: _distance(line[0]), default=None)
    return nearest and _describe(*nearest)


def place(frame: FrameType) -> str:
    return _nearest(walk_stack(frame)) or "?"


def raised_at(error: BaseException) -> str | None:
    return _nearest(line for line in reversed(list(walk_tb(error.__traceback__))) if not is_ours(line[0]))


def _awaiting(task: asyncio.Task[Any]) -> Iterator[Line]:
    """Outermost first. `Task.get_stack` gives only the first of these."""
    awaited: Any = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None):
        if not is_ours(frame):
            yield frame, frame.f_lineno
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)


def waiting_at(task: asyncio.Task[Any]) -> str | None:
    """`None` if the task runs only the standard library's code, as one that `wait_for` makes of a `sleep` does."""
    return _nearest(line for line in reversed(list(_awaiting(task))) if _distance(line[0]) < 2)


def stack_of(task: asyncio.Task[Any]) -> Iterator[str]:
    for frame, line in _awaiting(task):
        source = linecache.getline(frame.f_code.co_filename, line, frame.f_globals).strip()
        yield f"{_describe(frame, line)}: {source}"
