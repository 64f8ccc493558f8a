"""Winds a run up. Nothing is measured here, so no timer is waited out, and what refuses to end is left."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..intercept import host
from .clock import ScenarioClock, Stuck
from .internals import OpenLoop, give_up_on
from .pace import Pace

_MOST_STEPS = 20_000
_MOST_JOINING_S = 5.0


def end_tasks(
    loop: OpenLoop, clock: ScenarioClock, tasks: list[asyncio.Task[Any]], *, and_generators: bool = False
) -> None:
    with _in_a_hurry(clock, loop.pace):
        for _ in range(3):
            if tasks := [task for task in tasks if task.cancel()]:
                _settle(loop, asyncio.gather(*tasks, return_exceptions=True), len(tasks))
        if and_generators and loop.has_open_generators():
            _settle(loop, loop.shutdown_asyncgens())


def abandon(loop: OpenLoop, tasks: list[asyncio.Task[Any]]) -> None:
    """With no running loop, `sleep` raises at once, and a `while True` with a bare `except` around it never yields."""
    for task in tasks:
        give_up_on(task)
        with loop.seeming_to_run():
            closed = any(_close(task.get_coro()) for _ in range(3))
        if not closed:  # Freeing it, even as Python exits, would close it once more.
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(task))


def _close(coroutine: Any) -> bool:
    try:
        coroutine.close()
    except Exception:
        return False
    return True


def end_jobs(loop: OpenLoop, *, wait: bool) -> None:
    """A job that is still running would be outside work for the next run."""
    until_s = host.monotonic() + (_MOST_JOINING_S if wait else 0)
    for thread in loop.abandon_executor():
        thread.join(max(until_s - host.monotonic(), 0))


@contextmanager
def _in_a_hurry(clock: ScenarioClock, pace: Pace) -> Iterator[None]:
    live, abort = clock.live, pace.abort
    clock.live, pace.hurry_after_s, pace.abort = False, host.monotonic() + 1, None
    try:
        yield
    finally:
        clock.live, pace.hurry_after_s, pace.abort = live, None, pace.abort or abort


def _settle(loop: OpenLoop, future: Awaitable[Any], tasks: int = 0) -> None:
    loop.pace.allow(_MOST_STEPS + 20 * tasks)
    with suppress(Stuck, Exception, SystemExit):
        loop.run_until_complete(future)
