"""A turn's records, under the field names of the coder-eval harness.

The annotations are the types after conversion, so msgspec can decode JSON straight into these classes. It runs no
converter, so whatever a field *means*, such as which stamps are placeholders, is decided in `layout`.
"""

from collections.abc import Iterable
from datetime import datetime
from operator import length_hint
from typing import Any, Literal, cast, get_args

import attrs

from ..usage import brief
from .bulk import in_bulk
from .convert import (
    FieldError,
    each,
    flag,
    misfit,
    name_fields,
    optional_number,
    optional_stamp,
    optional_text,
    read_fields,
)

Status = Literal["success", "error", "unknown"]
_STATUSES = (*get_args(Status), None)


def _role(value: object) -> str:
    return optional_text(value) or "assistant"


def _ids(values: Iterable[object] | None) -> tuple[str, ...]:
    return tuple(filter(None, each(optional_text, values)))


def _status(value: object) -> Status | None:
    if (status := optional_text(value)) not in _STATUSES:
        raise misfit("'success', 'error', 'unknown' (for a call that never ended) or None", value)
    return cast("Status | None", status)


@attrs.frozen(kw_only=True, field_transformer=name_fields)
class Window:
    """One message. An assistant's, with a duration, is a window of generation."""

    role: str = attrs.field(default="assistant", converter=_role)
    started_at: datetime | None = attrs.field(default=None, converter=optional_stamp)
    completed_at: datetime | None = attrs.field(default=None, converter=optional_stamp)
    generation_duration_ms: float | None = attrs.field(default=None, converter=optional_number)
    message_id: str | None = attrs.field(default="", converter=optional_text)
    """Empty if the record has no such field, and None if it has one that was left null."""
    parent_tool_use_id: str | None = attrs.field(default=None, converter=optional_text)
    tool_use_ids: tuple[str, ...] = attrs.field(default=(), converter=_ids)
    first_delta_latency_ms: float | None = attrs.field(default=None, converter=optional_number)


@attrs.frozen(kw_only=True, field_transformer=name_fields)
class ToolCall:
    """One command. With the status "unknown" it is an orphan: its end was never seen."""

    tool_id: str | None = attrs.field(default=None, converter=optional_text)
    tool_name: str | None = attrs.field(default=None, converter=optional_text)
    execution_started_at: datetime | None = attrs.field(default=None, converter=optional_stamp)
    execution_completed_at: datetime | None = attrs.field(default=None, converter=optional_stamp)
    duration_ms: float | None = attrs.field(default=None, converter=optional_number)
    result_status: Status | None = attrs.field(default=None, converter=_status)


def _fields_of(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    fields = {} if isinstance(record, type) else read_fields(record, names)
    if not fields:
        raise misfit(f"a mapping or an object with at least one of the fields {', '.join(names)}", record)
    return fields


_WINDOW_FIELDS = tuple(attrs.fields_dict(Window))
_TOOL_CALL_FIELDS = tuple(attrs.fields_dict(ToolCall))


def _as_window(record: object) -> Window:
    if type(record) is Window:
        return record
    fields = _fields_of(record, _WINDOW_FIELDS)
    try:
        return Window(**fields)
    except FieldError:
        # Only a window's timing is ours to read. Any other message may hold what it likes there.
        other = Window(**read_fields(fields, ("role", "parent_tool_use_id", "tool_use_ids")))
        if other.role == "assistant" and fields.get("generation_duration_ms") is not None:
            raise
        return other


def _as_tool_call(record: object) -> ToolCall:
    return record if type(record) is ToolCall else ToolCall(**_fields_of(record, _TOOL_CALL_FIELDS))


def _windows(records: Iterable[object] | None) -> tuple[Window, ...]:
    return each(_as_window, records)


def _tool_calls(records: Iterable[object] | None) -> tuple[ToolCall, ...]:
    return each(_as_tool_call, records)


@attrs.frozen(kw_only=True, field_transformer=name_fields)
class TurnRecord:
    """One turn of an agent. A reading that wasn't taken is None; zero is a reading."""

    duration_seconds: float | None = attrs.field(default=None, converter=optional_number)
    """The wall time. Here alone 0.0 means unmeasured, unless the turn's own bounds are equal."""
    harness_startup_ms: float | None = attrs.field(default=None, converter=optional_number)
    harness_teardown_ms: float | None = attrs.field(default=None, converter=optional_number)
    tool_union_ms: float | None = attrs.field(default=None, converter=optional_number)
    crashed: bool = attrs.field(default=False, converter=flag)
    messages: tuple[Window, ...] = attrs.field(default=(), converter=_windows)
    commands: tuple[ToolCall, ...] = attrs.field(default=(), converter=_tool_calls)
    started_at: datetime | None = attrs.field(default=None, converter=optional_stamp)
    completed_at: datetime | None = attrs.field(default=None, converter=optional_stamp)


_TURN_FIELDS = tuple(attrs.fields_dict(TurnRecord))


def as_turn(record: object) -> TurnRecord:
    """A snapshot of a mapping, or of any object, that has a turn's fields."""
    if type(record) is TurnRecord:
        return record
    # A whole run has a duration and bounds too, and would pass for a turn in which nothing happened.
    if not read_fields(record, ("messages", "commands")):
        for name, turns in read_fields(record, ("iterations", "turns")).items():
            if isinstance(turns, (list, tuple)):
                raise FieldError(f"is a whole run, not a turn: pass each of its {name!r}", brief(record))
    fields = _fields_of(record, _TURN_FIELDS)
    size = length_hint(fields.get("messages")) + length_hint(fields.get("commands"))
    return in_bulk(size, lambda: TurnRecord(**fields))


@attrs.frozen(kw_only=True, field_transformer=name_fields)
class Buckets:
    """Where a turn's wall time went. None is unknown, and 0.0 is a reading."""

    wall_ms: float | None = attrs.field(default=None, converter=optional_number)
    head_ms: float | None = attrs.field(default=None, converter=optional_number)
    generation_ms: float | None = attrs.field(default=None, converter=optional_number)
    tool_union_ms: float | None = attrs.field(default=None, converter=optional_number)
    tail_ms: float | None = attrs.field(default=None, converter=optional_number)
    residual_ms: float | None = attrs.field(converter=optional_number)
    """The wall less the other four. Positive is time booked nowhere, and negative is time booked twice."""

    @residual_ms.default
    def _wall_less_buckets(self) -> float | None:
        if self.wall_ms is None:
            return None
        booked_ms = sum(filter(None, (self.head_ms, self.generation_ms, self.tool_union_ms, self.tail_ms)))
        return round(self.wall_ms - booked_ms, 6) + 0.0  # To the nanosecond, and never -0.0.
