"""A whole reducer. It only stamps events; all the arithmetic waits for the turn's end."""

import threading
from datetime import UTC, datetime

from ..clocks import TurnClock
from ..clocks.epoch import EPOCH, MICROSECOND
from ..usage import TimingUsageError, brief
from .convert import FieldError, misfit, optional_text, stamp
from .intervals import Stamp
from .records import TurnRecord
from .reduction import Item, reduce_turn


class _Items:
    """Items by thread and id, since each sub-agent may number its own from one."""

    def __init__(self) -> None:
        self.by_key: dict[tuple[str | None, str], Item] = {}
        self._newest: dict[str, Item] = {}

    def open(self, id: str, parent: str | None) -> Item:
        if not (item := self.by_key.get((parent, id))):
            item = self.by_key[parent, id] = self._newest[id] = Item(id=id, parent=parent)
        return item

    def find(self, id: str, parent: str | None) -> Item:
        """Many streams name the parent only on an item's first event."""
        if not parent and (None, id) not in self.by_key and id in self._newest:
            return self._newest[id]
        return self.open(id, parent)


class TurnRecorder:
    """Turns the events of one turn into its `TurnRecord`. The turn starts when the recorder is made.

    Every event takes the `id` of its generation or call. For a sub-agent's, `parent` is the id of the call that spawned
    it. `at` is a child process's own stamp, with a time zone; without it, the event is stamped as it arrives.

    Events may come from any thread, in any order, and more than once: the first of each counts. A reading that was
    never taken stays None.
    """

    def __init__(self, turn_clock: TurnClock) -> None:
        if isinstance(turn_clock, type) or not hasattr(turn_clock, "elapsed_ms"):
            raise TimingUsageError(
                f"TurnRecorder takes a TurnClock, such as TurnClock() or TurnClock(fake_clock), not {brief(turn_clock)}"
            )
        self._clock = turn_clock
        self._lock = threading.RLock()  # Re-entrant, for a harness that finishes the turn from a signal handler.
        self._generations, self._calls = _Items(), _Items()
        self._speaking: dict[str | None, str] = {}
        self._record: TurnRecord | None = None  # pragma: no mutate (only tested for truth)
        self._start_us = self._now_us()

    def generation_start(self, id: str, *, parent: str | None = None, at: Stamp | None = None) -> None:
        id, parent, at_us = _arguments(id, parent, at)
        with self._lock:
            item = self._generations.open(id, parent)
            if item.start_us is None:
                item.start_us = self._before_end_us(item, at_us)
                self._speaking[parent] = id

    def first_delta(self, id: str, *, parent: str | None = None, at: Stamp | None = None) -> None:
        """The model's first output. It may be called for every delta."""
        id, parent, at_us = _arguments(id, parent, at)
        with self._lock:
            item = self._generations.find(id, parent)
            if item.first_delta_us is None:
                item.first_delta_us = self._before_end_us(item, at_us)

    def generation_end(self, id: str, *, parent: str | None = None, at: Stamp | None = None) -> None:
        id, parent, at_us = _arguments(id, parent, at)
        with self._lock:
            item = self._generations.find(id, parent)
            if item.end_us is None:
                item.end_us = self._now_us() if at_us is None else at_us

    def tool_start(
        self, id: str, *, parent: str | None = None, at: Stamp | None = None, name: str | None = None
    ) -> None:
        id, parent, at_us = _arguments(id, parent, at)
        name = _text("name", name)
        with self._lock:
            item = self._calls.open(id, parent)
            if item.start_us is None:
                item.start_us = self._before_end_us(item, at_us)
                item.name, item.caller_id = name, self._speaking.get(parent)

    def tool_end(self, id: str, *, parent: str | None = None, at: Stamp | None = None, error: bool = False) -> None:
        id, parent, at_us = _arguments(id, parent, at)
        with self._lock:
            item = self._calls.find(id, parent)
            if item.end_us is None:
                item.end_us, item.error = self._now_us() if at_us is None else at_us, bool(error)

    def finish(self, *, crashed: bool = False) -> TurnRecord:
        """End the turn. Later events change nothing, and a later call returns the same record."""
        with self._lock:
            if not self._record:
                generations, calls = self._generations.by_key.values(), self._calls.by_key.values()
                self._record = reduce_turn(generations, calls, (self._start_us, self._now_us()), crashed=crashed)
            return self._record

    def _now_us(self) -> int:
        return _utc_us(self._clock.now())

    def _before_end_us(self, item: Item, at_us: int | None) -> int | None:
        """Once an item has ended, the time at which we hear of an earlier event says nothing of when it happened."""
        return self._now_us() if at_us is None and item.end_us is None else at_us


def _utc_us(moment: datetime) -> int:
    return datetime.__sub__(moment, EPOCH) // MICROSECOND


def _arguments(id: object, parent: object, at: Stamp | None) -> tuple[str, str | None, int | None]:
    if not (text := _text("id", id)):
        raise misfit("the id of a generation or a tool call", id).inside("id")
    return text, _text("parent", parent) or None, None if at is None else _child_stamp_us(at)


def _text(name: str, value: object) -> str | None:
    try:
        return optional_text(value)
    except FieldError as error:
        raise error.inside(name) from None


def _child_stamp_us(at: Stamp) -> int:
    try:
        if (moment := stamp(at)).utcoffset() is not None:
            return _utc_us(moment.astimezone(UTC))
    except (FieldError, OverflowError):
        pass
    raise misfit("a datetime or ISO 8601 text with a time zone, such as datetime.fromtimestamp(s, UTC)", at).inside(
        "at"
    )
