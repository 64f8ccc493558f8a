"""Watches a run's tasks without holding on to them, since a strong reference would hide an orphan."""

import asyncio
import re
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from fnmatch import fnmatchcase
from itertools import count
from types import CodeType, FrameType
from typing import Any
from weakref import ref

import attrs

from . import internals
from .stacks import raised_at, stack_of, waiting_at, where

IN_BODY: ContextVar[object] = ContextVar("timing_lab_body", default=None)
"""Set in the body's context, so that it is inherited by whatever the body starts, and by nothing of a fixture's."""

_PLUMBING = ("asyncio.", "anyio.", "contextlib", __name__.partition(".")[0] + ".")
_MOST_TASKS = 10


@attrs.frozen(kw_only=True)
class Failure:
    summary: str
    """One line, which is the same whenever the failure recurs."""
    kind: str
    """What must match for another run to count as failing in the same way."""
    error: BaseException | None = None
    stacks: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Leftover:
    """A task that outlived the body."""

    summary: str
    cancelled: bool
    stack: tuple[str, ...]


def failure_from(error: BaseException, context: str = "") -> Failure:
    leaf = error
    while isinstance(leaf, BaseExceptionGroup):
        leaf = leaf.exceptions[0]
    try:
        text = str(leaf).strip().partition("\n")[0][:200]
    except Exception:
        text = ""
    text = re.sub(r"\b0x[0-9a-f]{6,}\b|(?<=\bTask-)\d+", "...", text)
    name, place = type(leaf).__name__, raised_at(leaf)
    summary = f"{context}{name}{': ' if text else ''}{text}{f' (in {place})' if place else ''}"
    return Failure(summary=summary, kind=f"{name} {place}", error=error)


class _Origin(ref[asyncio.Task[Any]]):
    __slots__ = ("by_body", "code", "line", "serial")
    by_body: bool
    code: CodeType
    line: int
    serial: int


class Capture:
    def __init__(self, allow_tasks: Sequence[str]) -> None:
        self.failures: list[Failure] = []
        self.closed = False
        self._allow_tasks = allow_tasks
        self._origins: dict[int, _Origin] = {}
        """By the task's address. An entry outlives its task, which reports its own loss after the reference is dead."""
        self._serials = count()
        self._lost: list[Leftover] = []

    def on_task(self, task: asyncio.Task[Any]) -> None:
        if (known := self._origins.get(key := id(task))) and known() is task:
            return
        frame: FrameType = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(_PLUMBING):
            if frame.f_code.co_name == "_run":  # A callback of asyncio's own made it. Further up is only the runner.
                break
            frame = frame.f_back
        origin = _Origin(task)
        origin.serial, origin.code, origin.line = next(self._serials), frame.f_code, frame.f_lineno
        origin.by_body = IN_BODY.get() is self or self._in_a_task_of_the_body()
        self._origins[key] = origin

    def _in_a_task_of_the_body(self) -> bool:
        """A task that was given an empty context doesn't show it there."""
        try:
            origin = self._origins.get(id(asyncio.current_task()))
        except RuntimeError:
            return False
        return bool(origin and origin.by_body)

    def on_error(self, context: dict[str, Any]) -> None:
        """Sees what the loop is about to log."""
        if self.closed:
            return
        task, error = context.get("task") or context.get("future"), context.get("exception")
        if isinstance(task, asyncio.Task) and error:
            # `shield` logs its task's exception too, though someone may yet await that task.
            if "never retrieved" in context.get("message", ""):
                self._unretrieved(task, error)
        elif internals.is_gathering(task) and isinstance(error, Exception):
            self.failures.append(failure_from(error, "nobody retrieved the exception of a gather(): "))
        elif isinstance(task, asyncio.Task) and not task.done():
            origin = self._origins.get(id(task))
            if origin and origin.by_body and not self._is_allowed(task):
                self._lost.append(self._leftover(task, origin, "had been dropped while it was still running"))
        elif error and not context.keys().isdisjoint(("handle", "asyncgen", "transport")):
            self.failures.append(failure_from(error, "the loop caught "))

    def _unretrieved(self, task: asyncio.Task[Any], error: BaseException) -> None:
        self.failures.append(failure_from(error, f"nobody retrieved the exception of {_name(task)}: "))

    def _tasks(self) -> list[tuple[asyncio.Task[Any], _Origin]]:
        tasks = [(task, origin) for origin in list(self._origins.values()) if (task := origin()) is not None]
        return sorted(tasks, key=lambda pair: pair[1].serial)

    def take_unretrieved(self) -> None:
        for task, _ in self._tasks():
            if error := internals.take_unretrieved(task):
                self._unretrieved(task, error)

    def leftovers(self) -> list[Leftover]:
        running = [(task, origin) for task, origin in self._tasks() if origin.by_body and not task.done()]
        return self._lost + [
            self._leftover(
                task, origin, "had been cancelled, but not ended" if task.cancelling() else "was still running"
            )
            for task, origin in running
            if not self._is_allowed(task)
        ]

    def locate(self, task: asyncio.Task[Any]) -> str:
        origin = self._origins.get(id(task))
        created = f" (created at {where(origin.code.co_filename, origin.line)})" if origin else ""
        return waiting_at(task) or _name(task) + created

    def pending(self) -> list[asyncio.Task[Any]]:
        return [task for task, _ in self._tasks() if not task.done()]

    def stacks(self) -> tuple[str, ...]:
        tasks = self.pending()
        lines = [line for task in tasks[:_MOST_TASKS] for line in (f"{_name(task)}:", *_indented_stack(task))]
        return (*lines, *([f"and {len(tasks) - _MOST_TASKS:,} more tasks"] if len(tasks) > _MOST_TASKS else []))

    def _is_allowed(self, task: asyncio.Task[Any]) -> bool:
        coroutine = task.get_coro()
        names = task.get_name(), getattr(coroutine, "__qualname__", ""), getattr(coroutine, "__name__", "")
        return any(fnmatchcase(name, pattern) for name in names for pattern in self._allow_tasks)

    def _leftover(self, task: asyncio.Task[Any], origin: _Origin, state: str) -> Leftover:
        summary = f"{_name(task)}, created at {where(origin.code.co_filename, origin.line)}, {state}"
        return Leftover(summary=summary, cancelled=task.cancelling() > 0, stack=tuple(_indented_stack(task)))


def _indented_stack(task: asyncio.Task[Any]) -> list[str]:
    return [f"  {line}" for line in stack_of(task)]


def _name(task: asyncio.Task[Any]) -> str:
    """asyncio's own numbering differs from run to run."""
    name, coroutine = task.get_name(), getattr(task.get_coro(), "__name__", None)
    return f"task {coroutine}()" if coroutine and re.fullmatch(r"Task-\d+", name) else f"task {name!r}"
