"""From all that a recorder has seen to the turn's record."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import attrs

from ..clocks.epoch import utc_datetime
from .intervals import Coverage, Span
from .records import ToolCall, TurnRecord, Window
from .windows import idle_ms

# A child process that stamps in whole milliseconds may seem to end a call just before we saw it start.
_STAMP_GRAIN_US = 1000


@attrs.define(kw_only=True)
class Item:
    """What has been seen of one generation or one tool call."""

    id: str
    parent: str | None
    start_us: int | None = None
    first_delta_us: int | None = None
    end_us: int | None = None
    name: str | None = None
    error: bool = False
    caller_id: str | None = None
    """For a call, the generation of its thread that had started last."""


def reduce_turn(generations: Iterable[Item], calls: Iterable[Item], turn: Span, *, crashed: bool) -> TurnRecord:
    start_us, end_us = turn
    threads: defaultdict[str | None, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []), {None: ([], [])})
    for side, items in enumerate((generations, calls)):
        for item in items:
            threads[item.parent][side].append(_within(turn, item))

    main_ids = {call.id for call in threads[None][1]}
    main, *others = [_Thread(parent, *items, main_ids=main_ids) for parent, items in threads.items()]
    head_ms = tail_ms = None
    if main.windows:
        head_ms = idle_ms(main.tools, start_us, main.windows[0][0]) if main.opening_seen else None
        tail_ms = idle_ms(main.tools, main.windows[-1][1], end_us)
    return TurnRecord(
        duration_seconds=(end_us - start_us) / 1_000_000,
        harness_startup_ms=head_ms,
        harness_teardown_ms=tail_ms,
        tool_union_ms=main.tools.total / 1000 if main.spans or not main.commands else None,
        crashed=crashed,
        messages=[message for thread in (main, *others) for message in thread.messages],
        commands=[command for thread in (main, *others) for command in thread.commands],
        started_at=_datetime(start_us),
        completed_at=_datetime(end_us),
    )


def _within(turn: Span, item: Item) -> Item:
    """Cut an item at the turn's bounds. One that is wholly outside them, or inverted, is left for the rules to find."""
    lo_us, hi_us = turn
    start_us, end_us = item.start_us, item.end_us
    if start_us is not None and end_us is not None and start_us - end_us in range(_STAMP_GRAIN_US):
        end_us = start_us
    if (start_us is None or start_us <= hi_us) and (end_us is None or end_us >= lo_us):
        start_us = None if start_us is None else max(start_us, lo_us)
        end_us = None if end_us is None else min(end_us, hi_us)
    if (start_us, end_us) == (item.start_us, item.end_us):
        return item
    return attrs.evolve(item, start_us=start_us, end_us=end_us)


class _Thread:
    """The records of the main thread, or of one sub-agent. Each has a mark of its own."""

    def __init__(self, parent: str | None, generations: list[Item], calls: list[Item], *, main_ids: set[str]) -> None:
        self._parent = parent
        self.spans = [(c.start_us, c.end_us) for c in calls if c.start_us is not None and c.end_us is not None]
        self.tools = Coverage(self.spans)
        self.commands: list[ToolCall] = []
        self._call_ids: defaultdict[str | None, list[str]] = defaultdict(list)
        for call in calls:
            # In a record, only its id tells a sub-agent's call from the main thread's.
            id = f"{parent}/{call.id}" if parent and call.id in main_ids else call.id
            self.commands.append(_command(id, call))
            self._call_ids[call.caller_id].append(id)

        self.messages: list[Window] = []
        self.windows: list[Span] = []
        self.opening_seen = True
        self._tile(generations)
        if parent and None in self._call_ids:
            self.messages.append(Window(message_id=None, parent_tool_use_id=parent, tool_use_ids=self._call_ids[None]))

    def _tile(self, generations: list[Item]) -> None:
        mark_us = min((item.start_us for item in generations if item.start_us is not None), default=None)
        ended = [(item.end_us, item) for item in generations if item.end_us is not None]
        for end_us, item in sorted(ended, key=lambda pair: pair[0]):
            if mark_us is None or (item.start_us is None and end_us <= mark_us and not self.windows):
                self.opening_seen = False
                self._publish(item, None, end_us)
            else:
                self.windows.append((mark_us, end_us))
                self._publish(item, mark_us, end_us)
            mark_us = end_us
        for item in generations:
            if item.end_us is None:
                self._publish(item, item.start_us, None)

    def _publish(self, item: Item, start_us: int | None, end_us: int | None) -> None:
        generation_ms = latency_ms = None
        if start_us is not None and end_us is not None:
            generation_ms = idle_ms(self.tools, start_us, end_us)
            if item.first_delta_us is not None and start_us <= item.first_delta_us <= end_us:
                latency_ms = (item.first_delta_us - start_us) / 1000
        self.messages.append(
            Window(
                started_at=_datetime(start_us),
                completed_at=_datetime(end_us),
                generation_duration_ms=generation_ms,
                message_id=item.id,
                parent_tool_use_id=self._parent,
                tool_use_ids=self._call_ids.get(item.id, ()),
                first_delta_latency_ms=latency_ms,
            )
        )


def _command(id: str, call: Item) -> ToolCall:
    start_us, end_us = call.start_us, call.end_us
    return ToolCall(
        tool_id=id,
        tool_name=call.name,
        execution_started_at=_datetime(start_us),
        execution_completed_at=_datetime(end_us),
        duration_ms=None if start_us is None or end_us is None or end_us < start_us else (end_us - start_us) / 1000,
        result_status="unknown" if end_us is None else "error" if call.error else "success",
    )


def _datetime(at_us: int | None) -> datetime | None:
    return None if at_us is None else utc_datetime(at_us * 1000)
