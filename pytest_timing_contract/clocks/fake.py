"""A clock that moves only when it is told to."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from math import inf
from numbers import Real

from ..usage import TimingUsageError, brief
from .epoch import EPOCH, MICROSECOND, utc_datetime

_SECOND_NS = 1_000_000_000
_Y2K = datetime(2000, 1, 1, tzinfo=UTC)
_Y2K_NS = 946_684_800 * _SECOND_NS
# A start at 0 hides code that takes a reading for a duration. At 1e9 s, a float is too coarse for an event loop.
_MONOTONIC_START_NS = 1_000_000 * _SECOND_NS

# One lock for all clocks keeps a clock cheap to make, and lets it be copied and pickled. It is re-entrant because a
# signal handler or a finalizer may use a clock in the middle of a move.
_LOCK = threading.RLock()


class FakeClock:
    """A wall and a monotonic counter, in integer nanoseconds, with the reading functions of the `time` module.

    Durations are seconds or timedeltas. Any thread may read or move the clock.

    - `start` is the first wall reading. A naive one is taken to be in `zone`.
    - `zone` is the local time zone, in which `now()` answers.
    - `drift_ppm` is how many microseconds the wall gains, or if negative loses, in each monotonic second.
    - `auto_advance` is how far the clock moves after each read. Set it for code that polls without sleeping.
    """

    def __init__(
        self, start: datetime = _Y2K, *, zone: tzinfo = UTC, drift_ppm: float = 0, auto_advance: float | timedelta = 0
    ) -> None:
        if not isinstance(zone, tzinfo):
            raise TimingUsageError(f"zone must be a tzinfo, such as ZoneInfo('Europe/Paris'), not {brief(zone)}")
        self._zone = zone
        self._drift = None if drift_ppm == 0 else _drift_ratio(drift_ppm)  # pragma: no mutate (tested for truth)
        self._auto_advance_ns = 0 if auto_advance == 0 else _forward_ns("auto_advance", auto_advance)
        self._wall_ns = _Y2K_NS if start is _Y2K else _start_ns(start, zone)
        self._monotonic_ns = _MONOTONIC_START_NS
        self._drift_carry = 0
        self._advanced = self._observed = False

    def time_ns(self) -> int:
        self._observed = True
        return self._tick()[0] if self._auto_advance_ns else self._wall_ns

    def monotonic_ns(self) -> int:
        self._observed = True
        return self._tick()[1] if self._auto_advance_ns else self._monotonic_ns

    def time(self) -> float:
        self._observed = True
        return (self._tick()[0] if self._auto_advance_ns else self._wall_ns) / _SECOND_NS

    def monotonic(self) -> float:
        self._observed = True
        return (self._tick()[1] if self._auto_advance_ns else self._monotonic_ns) / _SECOND_NS

    perf_counter = monotonic
    perf_counter_ns = monotonic_ns

    def now(self, tz: tzinfo | None = None) -> datetime:
        """As `datetime.now`: aware in `tz`, or else naive in the clock's zone."""
        if tz is None:
            return utc_datetime(self.time_ns()).astimezone(self._zone).replace(tzinfo=None)
        if not isinstance(tz, tzinfo):
            raise TimingUsageError(f"tz must be a tzinfo or None, not {brief(tz)}")
        return utc_datetime(self.time_ns()).astimezone(tz)

    def advance(self, d: float | timedelta) -> None:
        """Let time pass. This is the test's call; the code under test calls `sleep`."""
        # Tests advance in tight loops. Here `with`, `round()` or a call to a helper would each add a tenth or more.
        if type(d) is float and 1e-9 <= d < 1e6:  # pragma: no mutate (the slow path gives the same)
            step_ns = (d * 1e9).__round__()
        elif type(d) is int and d >= 0:
            step_ns = d * _SECOND_NS
        else:
            step_ns = _forward_ns("the duration of advance()", d)
        _LOCK.acquire()
        try:
            if not self._advanced and step_ns:
                self._advanced, self._observed = True, False
            self._monotonic_ns += step_ns
            self._wall_ns += self._drifted_ns(self._drift, step_ns) if self._drift else step_ns
        finally:
            _LOCK.release()

    def sleep(self, d: float | timedelta) -> None:
        """Let time pass, and return at once."""
        step_ns = _forward_ns("the duration of sleep()", d)
        with _LOCK:
            self._observed = True
            self._move(step_ns)

    def step_wall(self, d: float | timedelta) -> None:
        """Move the wall alone, either way, as an NTP step or a suspend does."""
        step_ns = _duration_ns("the duration of step_wall()", d)
        with _LOCK:
            self._wall_ns += step_ns

    @property
    def zone(self) -> tzinfo:
        return self._zone

    @property
    def advanced(self) -> bool:
        """Whether the clock was moved with `advance`."""
        return self._advanced

    @property
    def unused(self) -> bool:
        """Whether the clock was moved with `advance`, and nothing has read it or slept on it since the first move."""
        return self._advanced and not self._observed

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that puts the clock back as it is now, as often as it is called."""
        with _LOCK:
            state = self._wall_ns, self._monotonic_ns, self._drift_carry, self._advanced, self._observed

        def restore() -> None:
            with _LOCK:
                self._wall_ns, self._monotonic_ns, self._drift_carry, self._advanced, self._observed = state

        return restore

    def _tick(self) -> tuple[int, int]:
        with _LOCK:
            before = self._wall_ns, self._monotonic_ns
            self._move(self._auto_advance_ns)
        return before

    def _move(self, step_ns: int) -> None:
        self._monotonic_ns += step_ns
        self._wall_ns += self._drifted_ns(self._drift, step_ns) if self._drift else step_ns

    def _drifted_ns(self, drift: tuple[int, int], step_ns: int) -> int:
        # The fraction of a nanosecond is carried, so that many small steps drift as far as one large one.
        gain_ns, self._drift_carry = divmod(step_ns * drift[0] + self._drift_carry, drift[1])
        return step_ns + gain_ns

    def __repr__(self) -> str:
        elapsed_s = (self._monotonic_ns - _MONOTONIC_START_NS) / _SECOND_NS
        return f"<FakeClock at {utc_datetime(self._wall_ns).isoformat()}, {elapsed_s} s after its start>"


def _start_ns(start: datetime, zone: tzinfo) -> int:
    if not isinstance(start, datetime):
        raise TimingUsageError(f"start must be a datetime, not {brief(start)}")
    if start.utcoffset() is None:
        start = start.replace(tzinfo=zone)
    return datetime.__sub__(start, EPOCH) // MICROSECOND * 1000


def _drift_ratio(drift_ppm: float) -> tuple[int, int]:
    from fractions import Fraction

    if isinstance(drift_ppm, bool) or not isinstance(drift_ppm, Real) or not -1_000_000 <= float(drift_ppm) < inf:
        raise TimingUsageError(f"drift_ppm must be a finite number, -1000000 or more, not {brief(drift_ppm)}")
    # By way of text, so that 0.3 is three tenths and not the float just below.
    return (Fraction(str(drift_ppm)) / 1_000_000).as_integer_ratio()


def _duration_ns(name: str, d: float | timedelta) -> int:
    if isinstance(d, timedelta):
        return timedelta.__floordiv__(d, MICROSECOND) * 1000
    if isinstance(d, (float, int, Real)) and not isinstance(d, bool) and -inf < (exact_ns := d * _SECOND_NS) < inf:
        # Never round a wait down to nothing: a loop that sleeps for what is left of a float deadline would not end.
        return round(exact_ns) or int(d > 0) - int(d < 0)
    raise TimingUsageError(f"{name} must be a finite number of seconds or a timedelta, not {brief(d)}")


def _forward_ns(name: str, d: float | timedelta) -> int:
    step_ns = _duration_ns(name, d)
    if step_ns < 0:
        raise TimingUsageError(f"{name} can't be negative, but is {brief(d)}: only step_wall() moves a clock back")
    return step_ns
