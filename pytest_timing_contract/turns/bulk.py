"""Keeping the garbage collector out of work on very many records."""

import gc
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def in_bulk(records: int, work: Callable[[], T]) -> T:
    """Run `work`, with the collector paused if there are many records.

    Records hold no cycles, yet the collector walks them all again each time their number has grown by a quarter.
    That took a quarter of the time for a turn with 100,000 tool calls.
    """
    if records < 1000 or not gc.isenabled():  # pragma: no mutate (only the speed differs)
        return work()
    gc.disable()
    try:
        return work()
    finally:
        gc.enable()
