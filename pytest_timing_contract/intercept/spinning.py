"""Ends a loop that waits for a clock which only that loop could move.

Many reads of an unmoving clock prove nothing: a test may look up a million keys in a cache. So at intervals the stack
is searched for loops with no end of their own, and only one that is there every time is taken to be stuck.
"""

import ast
import linecache
import threading
from functools import lru_cache
from itertools import takewhile
from traceback import walk_stack
from types import FrameType

from ..usage import TimingUsageError
from . import host
from .modules import is_stdlib, keeps_real_time, within

_READS_A_CHECK = 100_000
_WAIT_A_CHECK_S = 1.0
# Another thread may be a library's heartbeat, beside a test that is just slow.
_WAIT_A_CHECK_ELSEWHERE_S = 6.0
_CHECKS = 10
_MOST_READS = 10_000_000
"""For a `for` loop over an endless generator, which can't be told from one that ends."""
_ENDLESS_ITERATORS = ("count", "cycle", "repeat", "iter")


class StillSpinning(BaseException):
    """For a loop that caught the first error with `except Exception`."""


class SpinDetector(threading.local):
    """Each thread has its own state."""

    def __init__(self, test_thread: int) -> None:
        self._wait_a_check_s = _WAIT_A_CHECK_S if threading.get_ident() == test_thread else _WAIT_A_CHECK_ELSEWHERE_S
        self._readings: dict[str, int] = {}
        self._start_over()

    def _start_over(self) -> None:
        self._reads = self._checks = 0
        self._checked_at_s = host.monotonic()
        self._loops: list[tuple[FrameType, range]] = []
        self._raised = False

    def note(self, caller: FrameType, clock: str, reading_ns: int) -> None:
        __tracebackhide__ = True
        if self._readings.get(clock) != reading_ns:
            self._readings[clock] = reading_ns
            self._start_over()
            return
        self._reads += 1
        if not self._reads % _READS_A_CHECK or host.monotonic() - self._checked_at_s > self._wait_a_check_s:
            self._check(caller)

    def _check(self, caller: FrameType) -> None:
        __tracebackhide__ = True
        loops = endless_loops(caller)
        survivors = [loop for loop in loops if loop in self._loops]
        self._loops, self._checks = survivors or loops, self._checks + 1 if survivors else 1
        self._checked_at_s = host.monotonic()
        if self._checks < _CHECKS and self._reads < _MOST_READS:
            return
        frame = self._loops[0][0] if self._loops else caller
        message = (
            f"{frame.f_code.co_filename}:{frame.f_lineno}: {frame.f_code.co_qualname} is spinning on ambient_clock, "
            f"which it has read {self._reads:,} times without the clock moving: call time.sleep() in the loop, "
            "advance() the clock first, or override fake_clock with FakeClock(auto_advance=0.001)"
        )
        raised, self._raised = self._raised, True
        raise StillSpinning(message) if raised else TimingUsageError(message)


def endless_loops(caller: FrameType) -> list[tuple[FrameType, range]]:
    """Innermost first. Whatever runs the test has loops that are always there, and so has an event loop or a pool."""
    in_test = takewhile(
        lambda entry: not within(str(entry[0].f_globals.get("__name__")), ("pluggy", "hypothesis")), walk_stack(caller)
    )
    return [
        (frame, lines)
        for frame, line in in_test
        if not (is_stdlib(module := frame.f_globals.get("__name__")) or keeps_real_time(module))
        for lines in _endless_lines("".join(linecache.getlines(frame.f_code.co_filename)))
        if line in lines
    ]


@lru_cache(maxsize=64)
def _endless_lines(source: str) -> list[range]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # A template, or a file that has been edited since.
        return []
    return [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in nodes
        if isinstance(node, ast.While) or (isinstance(node, ast.For) and _is_endless(node.iter))
    ]


def _is_endless(iterator: ast.expr) -> bool:
    return isinstance(iterator, ast.Call) and ast.unparse(iterator.func).rpartition(".")[2] in _ENDLESS_ITERATORS
