"""A turn's records, sorted out once for every rule: whose they are, where they lie, and what can be trusted."""

from datetime import datetime
from functools import cached_property
from math import inf
from operator import itemgetter
from typing import Any, Generic, TypeVar

from ..usage import brief
from .intervals import Coverage, Span, epoch_us
from .records import Buckets, ToolCall, TurnRecord, Window
from .wording import format_bounds

R = TypeVar("R", Window, ToolCall, TurnRecord)


def invalid(duration: float | None) -> bool:
    return duration is not None and not 0 <= duration < inf  # pragma: no mutate (0 is valid by either test)


def usable(duration: float | None) -> bool:
    return duration is not None and 0 <= duration < inf


class Entry(Generic[R]):
    """A record, with its place in the turn and in time."""

    __slots__ = ("awareness", "end", "end_us", "index", "inverted", "main", "record", "span", "start", "start_us")

    def __init__(self, record: R, index: int, main: bool, start: datetime | None, end: datetime | None) -> None:
        self.record: R = record
        self.index, self.main, self.start, self.end = index, main, start, end
        awareness: set[bool] = set()
        self.start_us = start_us = epoch_us(start, awareness) if start else None
        self.end_us = end_us = epoch_us(end, awareness) if end else None
        self.awareness = tuple(awareness)  # A quarter of the set's size.
        self.inverted = False
        self.span: Span | None = None
        """Its bounds, if it has both, both are naive or both aware, and they are in order."""
        if start_us is not None and end_us is not None and len(awareness) == 1:
            if end_us < start_us:
                self.inverted = True
            else:
                self.span = start_us, end_us

    @property
    def name(self) -> str:
        record = self.record
        if isinstance(record, TurnRecord):
            return "the turn"
        if isinstance(record, Window):
            place, labels = f"messages[{self.index}]", [record.message_id]
        else:
            place, labels = f"commands[{self.index}]", [record.tool_name, record.tool_id]
        label = ", ".join(map(brief, filter(None, labels)))
        return f"{place} ({label})" if label else place

    @property
    def bounds(self) -> str:
        return format_bounds(self.start, self.end) if self.start and self.end else "no bounds"


class Layout:
    """Rules ask this class what can be trusted, so that one fault gives one finding."""

    def __init__(self, turn: TurnRecord) -> None:
        self.turn = turn
        self.own = Entry(turn, 0, True, turn.started_at, turn.completed_at)
        self.messages = [
            Entry(message, index, not message.parent_tool_use_id, message.started_at, message.completed_at)
            for index, message in enumerate(turn.messages)
            if message.generation_duration_ms is not None and message.role == "assistant"
        ]
        """The measured assistant messages, of any thread. The stamps of the others are placeholders, or not ours."""
        delegated = {id_ for message in turn.messages if message.parent_tool_use_id for id_ in message.tool_use_ids}
        self.commands = [
            Entry(call, index, call.tool_id not in delegated, call.execution_started_at, call.execution_completed_at)
            for index, call in enumerate(turn.commands)
        ]
        self.entries: list[Entry[Any]] = [*self.messages, *self.commands, self.own]
        self.main_messages = [message for message in self.messages if message.main]
        self.main_commands = [command for command in self.commands if command.main]

        self.mixed = _mixed(self.entries)
        self.one_clock = not (self.mixed and _mixed([entry for entry in self.entries if entry.main]))
        """Whether the main thread's stamps can be compared with one another."""

        by_span: dict[Span, list[Entry[Window]]] = {}
        for message in self.main_messages if self.one_clock else ():
            if message.span:
                by_span.setdefault(message.span, []).append(message)
        self.windows = {span: by_span[span] for span in sorted(by_span, key=itemgetter(0))}
        """The main thread's windows in order of their starts, each with the messages that share its bounds."""
        self.windows_placed = self.one_clock and all(message.span for message in self.main_messages)

        tools_mixed = not self.one_clock and _mixed(self.main_commands)
        bounded = [] if tools_mixed else [c for c in self.main_commands if c.span or c.inverted]
        self.tools = Coverage([command.span for command in bounded if command.span])
        self.tools_misplaced = tools_mixed or any(command.inverted for command in bounded)
        self.union_known = not self.tools_misplaced and all(
            command.span or not resolved(command.record) for command in self.main_commands
        )

        durations = [ms for m in self.main_messages if (ms := m.record.generation_duration_ms) is not None]
        self.generation_valid = all(map(usable, durations))
        self.buckets = Buckets(
            wall_ms=self._wall_ms(),
            head_ms=turn.harness_startup_ms,
            generation_ms=sum(durations) if durations else None,
            tool_union_ms=self.tools.total / 1000 if bounded or not self.main_commands else None,
            tail_ms=turn.harness_teardown_ms,
        )

    def _wall_ms(self) -> float | None:
        seconds, span = self.turn.duration_seconds, self.own.span
        if seconds is None or (seconds == 0 and not (span and span[0] == span[1])):
            return None
        # To the nanosecond, or 1.001 s would be 1000.9999999999999 ms.
        return round(seconds * 1000, 6)

    @cached_property
    def generation_span(self) -> Span | None:
        """From the start of the first window to the end of the last."""
        if not self.windows:
            return None  # pragma: no mutate (only tested for truth)
        return next(iter(self.windows))[0], max(end for _, end in self.windows)

    @cached_property
    def stamps_us(self) -> list[int]:
        """The stamps of the main thread's windows and tools, but for those that no rule can use."""
        entries: list[Entry[Any]] = [*self.main_messages, *self.main_commands]
        sound = [entry for entry in entries if not entry.inverted] if self.one_clock else []
        return [at_us for entry in sound for at_us in (entry.start_us, entry.end_us) if at_us is not None]


def resolved(command: ToolCall) -> bool:
    return command.result_status in ("success", "error")


def _mixed(entries: list[Entry[Any]]) -> bool:
    return len({aware for entry in entries for aware in entry.awareness}) > 1
