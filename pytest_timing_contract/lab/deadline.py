"""A named timeout, whose outcome is a fact of the run."""

import asyncio
import math
from collections import Counter
from numbers import Real
from types import TracebackType

import attrs

from ..usage import TimingUsageError, brief, unknown
from .clock import SECOND_NS, ScenarioClock
from .outside import Outside

OUTCOMES = ("completed", "cancelled", "pending", "interrupted")
_BLOCKED_PAST_NS = 1_000_000


@attrs.define(kw_only=True)
class DeadlineRecord:
    """Every use of one name in one run."""

    outcomes: Counter[str] = attrs.Factory(Counter)
    """An outcome that `expect` admits is counted as `expected`."""
    unexpected: str | None = None
    met_outside_work: bool = False

    @property
    def outcome(self) -> str:
        if len(self.outcomes) < 2:
            return next(iter(self.outcomes), "not reached")
        return ", ".join(f"{count} {outcome}" for outcome, count in sorted(self.outcomes.items()))


class Deadline:
    """Acts as `asyncio.timeout`, and gives the same object."""

    def __init__(
        self,
        name: str,
        seconds: float | None,
        expect: object,
        *,
        records: dict[str, DeadlineRecord],
        clock: ScenarioClock,
        outside: Outside,
    ) -> None:
        if not (isinstance(name, str) and name):
            raise TimingUsageError(f"a deadline's name must be a string that is not empty, not {brief(name)}")
        if seconds is not None and (type(seconds) is bool or not isinstance(seconds, Real) or math.isnan(seconds)):
            raise TimingUsageError(f"the deadline {name!r} needs a number of seconds, not {brief(seconds)}")
        expect = [expect] if isinstance(expect, str) else expect
        if not (expect is None or (isinstance(expect, set | frozenset | list | tuple) and expect)):
            raise TimingUsageError(f'expect must be a set such as {{"completed", "cancelled"}}, not {brief(expect)}')
        for outcome in expect or ():
            if outcome not in OUTCOMES:
                raise unknown("outcome", outcome, OUTCOMES)
        self._name, self._seconds, self._expect = name, seconds, sorted(expect or ())
        self._records, self._clock, self._outside = records, clock, outside

    async def __aenter__(self) -> asyncio.Timeout:
        self._record = self._records.setdefault(self._name, DeadlineRecord())
        self._sightings, self._late_ns = self._outside.sightings, self._clock.late_ns
        self._timeout = asyncio.timeout(self._seconds)
        return await self._timeout.__aenter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        if not isinstance(error, GeneratorExit):
            self._note(self._outcome(error))
        await self._timeout.__aexit__(kind, error, traceback)

    def _outcome(self, error: BaseException | None) -> str:
        if self._timeout.expired():  # The timer's firing settles nothing: the work may have swallowed the cancellation.
            return "pending" if error is None else "cancelled"
        if isinstance(error, asyncio.CancelledError):
            return "interrupted"
        # Work that blocks the loop gives the timer no chance to fire.
        punctual_ns = self._clock.now_ns - (self._clock.late_ns - self._late_ns)
        when = self._timeout.when()
        return "pending" if when is not None and punctual_ns > when * SECOND_NS + _BLOCKED_PAST_NS else "completed"

    def _note(self, outcome: str) -> None:
        record = self._record
        record.outcomes["expected" if outcome in self._expect else outcome] += 1
        record.met_outside_work |= self._outside.sightings != self._sightings
        if self._expect and outcome not in self._expect:
            record.unexpected = f"the deadline {self._name!r} was {outcome}, not {' or '.join(self._expect)}"
