"""Waits that block the loop's thread are real. Most are only a slow callback, but two kinds must show on the clock.

One is a wait for outside work. The other is a timed wait that is tried again until the clock says stop.
"""

import math
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from itertools import islice
from traceback import walk_stack
from typing import Any

from ..intercept import host
from .clock import ScenarioClock, in_a_while_loop
from .outside import Outside
from .patching import around_each_call

# Events, queues, semaphores and barriers all wait on a condition.
_WAITS = (
    (threading.Condition, "wait"),
    (threading.Thread, "join"),
    (Future, "result"),
    (subprocess.Popen, "wait"),
    (subprocess.Popen, "communicate"),
)


def watch_blocking_waits(undo: ExitStack, clock: ScenarioClock, outside: Outside) -> None:
    loop_thread = threading.get_ident()

    def wait(original: Callable[..., Any], waited_on: object, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        timeout_s = kwargs.get("timeout", args[0] if args else None)
        if threading.get_ident() != loop_thread or not clock.running or timeout_s == 0 or _is_plumbing():
            return original(waited_on, *args, **kwargs)
        start_ns, since_host_ns, result = clock.now_ns, outside.working_since_ns(), None
        try:
            result = original(waited_on, *args, **kwargs)
            return result
        finally:
            if since_host_ns is not None:
                outside.started_host_ns = None
                clock.wait_until(start_ns + host.monotonic_ns() - since_host_ns)
            if result is False and timeout_s and clock.reads and in_a_while_loop(sys._getframe(2)):
                # `Queue.get` takes some real microseconds off its timeout.
                clock.sleep_from(start_ns, math.ceil(timeout_s * 1000) / 1000)

    for owner, name in _WAITS:
        around_each_call(undo, owner, name, wait)


def _is_plumbing() -> bool:
    """asyncio asks each finished job for its result, and `Thread.start` waits for the thread to get going."""
    caller, *further = (frame for frame, _ in islice(walk_stack(sys._getframe(3)), 2))
    return caller.f_globals.get("__name__") == "asyncio.futures" or any(
        frame.f_code.co_qualname == "Thread.start" for frame in further
    )
