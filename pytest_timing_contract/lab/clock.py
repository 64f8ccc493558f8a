"""The scenario clock, which the lab and the live loop share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from types import FrameType

from ..intercept import host
from ..intercept.core import Interceptor
from ..intercept.spinning import endless_loops
from .outside import Outside
from .stacks import is_ours, place

SECOND_NS = 1_000_000_000
START_NS = 1_000_000 * SECOND_NS
_WALL_AHEAD_NS = 946_684_800 * SECOND_NS - START_NS  # 2000-01-01, like a FakeClock.

_READS_A_CHECK = 1_000
_READS_IN_A_FOR_LOOP = 1_000_000
_MOST_READS = 3_000_000


class Stuck(BaseException):
    """A deadlock or a livelock. No `except Exception` in the scenario may catch it."""


def creep_ns(count: int) -> int:
    """What the `count`th try costs code that polls for time to pass. It grows, so that an hour's polling ends too."""
    return round(1_000 * 2 ** min(max(count - 200_000, 0) / 20_000, 36))


def in_a_while_loop(caller: FrameType) -> bool:
    return any(not is_ours(frame) for frame, _ in endless_loops(caller))


class ScenarioClock(Interceptor):
    """Integer nanoseconds. Only the loop's thread moves it."""

    def __init__(self, outside: Outside, *, live: bool) -> None:
        self.now_ns = START_NS
        self.live = live
        """Whether waits are real."""
        self.late_ns = 0
        self.reads = 0
        """Since the loop's turn began."""
        self.following = False
        """Whether the host's lateness is being added."""
        self.window_spent = False
        self.running = False
        self._outside = outside
        outside.now_ns = lambda: self.now_ns
        self._thread = get_ident()
        self._spinning = False
        self._window_ns = self._followed_to_ns = 0

    def start(self) -> None:
        self.running = True
        super().start()

    def stop(self) -> None:
        self.running = False
        super().stop()

    @contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """Let the host's clock show, for something that will outlive the run."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def read_ns(self) -> int:
        """No two reads are equal, so timers don't tie and nobody divides by an elapsed time of zero."""
        __tracebackhide__ = True
        if get_ident() != self._thread:
            return self._outside.thread_time_ns(self.now_ns)
        if self.following:
            self.follow()
        self.reads += 1
        now_ns = self.now_ns
        self.now_ns = now_ns + (1 if self.reads < _READS_A_CHECK else self._spin_ns())
        return now_ns

    def read_wall_ns(self) -> int:
        return self.read_ns() + _WALL_AHEAD_NS

    def _spin_ns(self) -> int:
        """A `while` loop that keeps reading is waiting for the clock. A `for` loop is more likely just long."""
        __tracebackhide__ = True
        reads = self.reads
        if reads % _READS_A_CHECK == 0:
            caller = sys._getframe(2)
            if reads >= _MOST_READS:
                raise Stuck(f"livelock: {place(caller)} has read the clock {reads:,} times without yielding")
            if reads == _READS_A_CHECK or not self._spinning:
                self._spinning = in_a_while_loop(caller)
        if self._spinning:
            return creep_ns(reads)
        return 1 if reads < _READS_IN_A_FOR_LOOP else creep_ns(reads - _READS_IN_A_FOR_LOOP)

    def be_late(self, late_ns: int) -> None:
        self.now_ns += late_ns
        self.late_ns += late_ns

    def start_following(self, window_ns: int) -> None:
        self._window_ns, self._followed_to_ns, self.following = window_ns, host.monotonic_ns(), window_ns > 0

    def follow(self) -> None:
        host_ns = host.monotonic_ns()
        late_ns, self._followed_to_ns = host_ns - self._followed_to_ns, host_ns
        self.be_late(min(max(late_ns, 0), self._window_ns - self.late_ns))
        if self.late_ns >= self._window_ns:
            self.following, self.window_spent = False, True

    def wait_until(self, until_ns: int) -> None:
        """Move on by time that was meant to pass, and so is not lateness."""
        if until_ns > self.now_ns:
            self._followed_to_ns += until_ns - self.now_ns
            self.now_ns = until_ns

    def wall_ns(self, caller: FrameType) -> int | None:
        __tracebackhide__ = True
        return None if get_ident() in self._outside.bystanders else self.read_wall_ns()

    def monotonic_ns(self, caller: FrameType, function: str) -> int | None:
        __tracebackhide__ = True
        return None if get_ident() in self._outside.bystanders else self.read_ns()

    def sleep(self, caller: FrameType, seconds: float) -> bool:
        __tracebackhide__ = True
        if get_ident() != self._thread:
            return False
        if self._outside.may_be_working() or self.live:
            host.sleep(seconds)
        else:
            self.reads += 1  # `while True: time.sleep(1)` must end too.
            if self.reads >= _MOST_READS:
                raise Stuck(f"livelock: {place(caller)} keeps calling time.sleep() and never yields")
        self.sleep_from(self.now_ns, seconds)
        return True

    def sleep_from(self, start_ns: int, seconds: float) -> None:
        end_ns = start_ns + max(round(seconds * SECOND_NS), 1)
        # A sleep is never short, but the difference of two floats can make it look so.
        while any((end_ns + n) / SECOND_NS - (start_ns + n) / SECOND_NS < seconds for n in (0, _WALL_AHEAD_NS)):
            end_ns += 16 + (end_ns >> 56)
        self.wait_until(end_ns)


class ClockSource:
    """The scenario clock as a `Clock`, for a `TurnClock`."""

    def __init__(self, clock: ScenarioClock) -> None:
        self.time_ns = clock.read_wall_ns
        self.monotonic_ns = clock.read_ns
