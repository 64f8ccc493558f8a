"""The arithmetic of a reducer: where a window opens, and how much of a stretch no tool ran in."""

from collections.abc import Iterable
from datetime import datetime

from .convert import at, each, misfit, stamp
from .intervals import Coverage, Stamp, StampReader


def idle_ms(tools: Coverage, lo_us: int, hi_us: int) -> float:
    """The time from `lo_us` to `hi_us` in which no tool ran. It is never negative."""
    return (max(hi_us - lo_us, 0) - tools.between(lo_us, hi_us)) / 1000


def close_window(
    *, mark: Stamp, now: Stamp, item_start: Stamp | None = None, tools: Iterable[tuple[Stamp, Stamp]] = ()
) -> tuple[datetime, float]:
    """Return the start of the generation window that ends `now`, and its length in ms less the time that `tools` ran.

    `mark` is where the previous window ended, or for the first one, where its generation started. It has no default,
    because a window that opens any later loses the wait for the model. If the generation's own start, `item_start`, is
    earlier still, the window opens there. `tools` are the (start, end) pairs of the main thread's calls.
    """
    if mark is None:
        raise misfit("the end of the previous window, or the start of the first generation", mark).inside("mark")
    reader = StampReader()
    start, start_us = mark, at("mark", reader.point)(mark)
    if item_start is not None and (item_us := at("item_start", reader.point)(item_start)) < start_us:
        start, start_us = item_start, item_us
    now_us = at("now", reader.point)(now)
    return stamp(start), idle_ms(reader.coverage("tools", tools), start_us, now_us)


def head_and_tail(
    *, start: Stamp, end: Stamp, windows: Iterable[tuple[Stamp, Stamp]], tools: Iterable[tuple[Stamp, Stamp]] = ()
) -> tuple[float | None, float | None]:
    """Return the ms from `start` to the first window, and from the last to `end`, less the time that `tools` ran.

    `windows` and `tools` are the main thread's (start, end) pairs, in any order. With no window, both are None.
    """
    reader = StampReader()
    start_us, end_us = at("start", reader.point)(start), at("end", reader.point)(end)
    spans = at("windows", lambda pairs: each(reader.span, pairs))(windows)
    busy = reader.coverage("tools", tools)
    if not spans:
        return None, None
    opens_us, closes_us = zip(*spans, strict=True)
    return idle_ms(busy, start_us, min(opens_us)), idle_ms(busy, max(closes_us), end_us)
