"""The clock that a harness stamps a turn with."""

import time
from datetime import datetime
from typing import Protocol, runtime_checkable

from ..usage import TimingUsageError, brief
from .epoch import utc_datetime


@runtime_checkable
class Clock(Protocol):
    """A source of wall and monotonic time. The `time` module is the host's."""

    def time_ns(self) -> int: ...

    def monotonic_ns(self) -> int: ...


class TurnClock:
    """Wall-clock stamps that subtract like monotonic ones.

    The wall is read once, here. Every stamp is that reading plus the monotonic time since, so no NTP step or DST
    change can enter a turn. Make one for each turn: an old one has drifted from the wall.
    """

    def __init__(self, source: Clock = time) -> None:
        if not (callable(getattr(source, "time_ns", None)) and callable(getattr(source, "monotonic_ns", None))):
            raise _not_a_clock(source)
        # The source is kept, and not its methods, so that a patch applied to it later is seen.
        self._source = source
        try:
            self._wall_start_ns = source.time_ns()
        except TypeError:
            if isinstance(source, type):  # TurnClock(FakeClock), for TurnClock(FakeClock())
                raise _not_a_clock(source) from None
            raise
        self._monotonic_start_ns = source.monotonic_ns()

    def now(self) -> datetime:
        """An aware datetime in UTC."""
        return utc_datetime(self._wall_start_ns + self._elapsed_ns())

    def monotonic(self) -> float:
        """The source's monotonic reading, in seconds."""
        return self._source.monotonic_ns() / 1_000_000_000

    def elapsed_ms(self) -> float:
        """Monotonic time since this clock was made."""
        return self._elapsed_ns() / 1_000_000

    def _elapsed_ns(self) -> int:
        return self._source.monotonic_ns() - self._monotonic_start_ns

    def __repr__(self) -> str:
        return f"<TurnClock started at {utc_datetime(self._wall_start_ns).isoformat()}>"


def _not_a_clock(source: object) -> TimingUsageError:
    return TimingUsageError(
        "a TurnClock's source must be an object with time_ns() and monotonic_ns(), "
        f"such as the time module or FakeClock(), not {brief(source)}"
    )
