"""Whether another thread is working, or only waiting to be given work."""

import queue
import threading
from traceback import walk_stack
from types import FrameType

from ..intercept.modules import within
from ..intercept.threads import current_frames
from .stacks import is_ours

_TOOLS = ("debugpy", "execnet", "pydevd", "pytest_rerunfailures")
_CONDITION_WAIT = threading.Condition.wait.__code__
_QUEUE_GET = queue.Queue.get.__code__


def working_threads(but: set[int]) -> set[int]:
    frames = current_frames()
    del frames[threading.get_ident()]
    working = {ident for ident, frame in frames.items() if ident not in but and not _is_idle(frame)}
    return working - tool_threads(working) if working else working


def tool_threads(among: set[int]) -> set[int]:
    """Those of the test runner or a debugger."""
    frames = current_frames()
    timers = {thread.ident for thread in threading.enumerate() if thread.name.startswith("pytest_timeout")}
    return {
        ident
        for ident in among & frames.keys()
        if ident in timers or any(within(_module(frame), _TOOLS) for frame, _ in walk_stack(frames[ident]))
    }


def pool_processes() -> set[int]:
    """The workers of process pools. Their pool's manager thread says whether they are working."""
    return {pid for thread in threading.enumerate() if _manages_a_pool(thread) for pid in vars(thread)["processes"]}


def _manages_a_pool(thread: object) -> bool:
    return type(thread).__module__ == "concurrent.futures.process"


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_idle(frame: FrameType) -> bool:
    if frame.f_code is _CONDITION_WAIT:
        names = frame.f_locals
        caller = next((each for each, _ in walk_stack(frame.f_back) if not is_ours(each)), frame)
        untimed = names["timeout"] is None or caller.f_code is _QUEUE_GET
        # A thread that has been notified is off this list, though it may not have woken yet.
        return untimed and names.get("waiter") in names["self"]._waiters
    module = _module(frame)
    if module == "concurrent.futures.thread" and frame.f_code.co_name == "_worker":
        return bool(frame.f_locals["work_queue"].empty())
    if module == "selectors":
        managers = [caller for caller, _ in walk_stack(frame) if _module(caller) == "concurrent.futures.process"]
        manager = managers[0].f_locals.get("self") if managers else None
        return _manages_a_pool(manager) and not vars(manager)["pending_work_items"]
    return False
