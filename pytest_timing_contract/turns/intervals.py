"""Interval arithmetic, on integers so that it is exact."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import datetime
from operator import itemgetter

from ..clocks.epoch import EPOCH
from ..usage import TimingUsageError, brief
from .convert import at, each, misfit, stamp

Span = tuple[int, int]
Stamp = datetime | str

_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
_subtract = datetime.__sub__  # Subclasses, such as pendulum's, subtract to types of their own.


class Coverage:
    """The union of (start, end) spans, in any one integer unit. Empty and inverted spans add nothing.

    It takes O(n log n) to build, and O(log n) to measure between two points.
    """

    __slots__ = ("_before", "_ends", "_starts", "total")

    def __init__(self, spans: Iterable[Span]) -> None:
        starts: list[int] = []
        ends: list[int] = []
        before: list[int] = []
        total = 0
        for start, end in sorted(spans, key=itemgetter(0)):
            if end <= start:
                continue
            if not ends or start > ends[-1]:
                starts.append(start)
                ends.append(end)
                before.append(total)
                total += end - start
            elif end > ends[-1]:
                total += end - ends[-1]
                ends[-1] = end
        self._starts, self._ends, self._before, self.total = starts, ends, before, total

    def until(self, point: int) -> int:
        """How much is covered before `point`."""
        run = bisect_left(self._starts, point) - 1
        if run < 0:
            return 0
        end = self._ends[run]
        return self._before[run] + (point if point < end else end) - self._starts[run]

    def between(self, lo: int, hi: int) -> int:
        return self.until(hi) - self.until(lo) if lo < hi else 0

    def gaps(self, lo: int, hi: int) -> list[Span]:
        """The stretches between `lo` and `hi` that are not covered, in order."""
        runs = slice(bisect_right(self._ends, lo), bisect_left(self._starts, hi))
        edges = zip([lo, *self._ends[runs]], [*self._starts[runs], hi], strict=True)
        return [(start, end) for start, end in edges if start < end]


def epoch_us(moment: datetime, awareness: set[bool]) -> int:
    """Microseconds since 1970: in UTC if `moment` is aware, else as written. Which it was is added to `awareness`.

    Python subtracts two datetimes in one zone as they are written, so across a fold an hour would come out as 0.
    """
    aware = moment.tzinfo is not None and moment.utcoffset() is not None  # pragma: no mutate (no tzinfo is falsy)
    awareness.add(aware)
    since = _subtract(moment, EPOCH if aware else _NAIVE_EPOCH)
    return (since.days * 86_400 + since.seconds) * 1_000_000 + since.microseconds


class StampReader:
    """Puts users' stamps on one line, which naive and aware ones can't share."""

    def __init__(self) -> None:
        self._awareness: set[bool] = set()

    def point(self, value: Stamp) -> int:
        point_us = epoch_us(stamp(value), self._awareness)
        if len(self._awareness) > 1:
            raise TimingUsageError(f"naive and aware stamps can't be mixed, and {brief(value)} is unlike the first")
        return point_us

    def span(self, pair: tuple[Stamp, Stamp]) -> Span:
        try:
            start, end = pair
        except (TypeError, ValueError):
            raise misfit("a (start, end) pair", pair) from None
        return self.point(start), self.point(end)

    def coverage(self, name: str, pairs: Iterable[tuple[Stamp, Stamp]]) -> Coverage:
        return Coverage(at(name, lambda values: each(self.span, values))(pairs))


def union_ms(spans: Iterable[tuple[Stamp, Stamp]]) -> float:
    """The time in which at least one of the (start, end) spans ran. Empty and inverted spans add nothing."""
    return StampReader().coverage("spans", spans).total / 1000


def busy_ms(spans: Iterable[tuple[Stamp, Stamp]], lo: Stamp, hi: Stamp) -> float:
    """The part of `union_ms(spans)` that lies between `lo` and `hi`."""
    reader = StampReader()
    return reader.coverage("spans", spans).between(at("lo", reader.point)(lo), at("hi", reader.point)(hi)) / 1000
