"""Tells the formats apart by their content, and reads the turns in one file."""

from collections.abc import Iterable
from typing import Any

import attrs
from msgspec import DecodeError

from ..turns import TurnRecord, as_turn
from ..turns.convert import FieldError, at, each, misfit, optional_text, read_fields
from ..turns.traces import TraceSpan, TraceTurn, turns_in
from ..usage import TimingUsageError
from .decoding import parse, skim
from .otel import console_span, otlp_spans

UNKNOWN_HARNESS = "unknown"


@attrs.define(kw_only=True)
class Recording:
    turns: list[tuple[str, TurnRecord | TraceTurn]] = attrs.Factory(list)
    """Each with its harness."""
    harnesses: set[str] = attrs.Factory(set)
    """Those that a run names, even if it has no turn."""
    spans: list[TraceSpan] = attrs.Factory(list)
    values: int = 0
    foreign_values: int = 0
    """How many of the file's JSON values are of some other kind."""


def read_recording(data: bytes) -> Recording:
    """Raises `TimingUsageError`, with the place and the cause, if any part of the file is damaged."""
    try:
        recording = _read(enumerate(skim(data)))
    except (ValueError, RecursionError, DecodeError):
        recording = _read(parse(data))
    if not recording.values:
        raise TimingUsageError("the file is empty")
    recording.turns += [(turn.first.scope or UNKNOWN_HARNESS, turn) for turn in turns_in(recording.spans)]
    return recording


def _read(values: Iterable[tuple[int, Any]]) -> Recording:
    recording = Recording()
    for line, value in values:
        recording.values += 1
        try:
            if isinstance(value, list) and any(map(_reader_for, value)):
                each(lambda element: (_reader_for(element) or _read_turn)(element, recording), value)
            elif reader := _reader_for(value):
                reader(value, recording)
            else:
                recording.foreign_values += 1
        except FieldError as error:
            raise TimingUsageError(f"line {line}: {error}" if line > 1 else str(error)) from None
    return recording


def _reader_for(value: object) -> Any:
    if not isinstance(value, dict):
        return None
    if "resourceSpans" in value:
        return lambda request, recording: recording.spans.extend(otlp_spans(request))
    if isinstance(context := value.get("context"), dict) and "span_id" in context and "start_time" in value:
        return lambda span, recording: recording.spans.append(console_span(span))
    turns = value.get(_turns_key(value), ())
    if turns != () and ("agent_type" in value or (isinstance(turns, list) and any(map(_is_turn, turns)))):
        return _read_run
    return _read_turn if _is_turn(value) else None


def _turns_key(run: dict[str, Any]) -> str:
    return "iterations" if "iterations" in run else "turns"


def _is_turn(value: object) -> bool:
    """A chat log has `messages` too, and a summary has `duration_seconds`, so one such key is not enough."""
    if not isinstance(value, dict):
        return False
    if value.keys() & {"harness_startup_ms", "harness_teardown_ms", "tool_union_ms"}:
        return True
    if "duration_seconds" in value and ("messages" in value or "commands" in value):
        return True
    return any(
        read_fields(entry, [timing]).get(timing) is not None
        for key, timing in (("messages", "generation_duration_ms"), ("commands", "execution_started_at"))
        if isinstance(value.get(key), list)
        for entry in value[key]
    )


def _harness(record: dict[str, Any]) -> str:
    return at(".agent_type", optional_text)(record.get("agent_type")) or UNKNOWN_HARNESS


def _read_run(run: dict[str, Any], recording: Recording) -> None:
    harness, key = _harness(run), _turns_key(run)
    if not isinstance(run[key], list):
        raise misfit("a list of turns", run[key]).inside(f".{key}")
    recording.harnesses.add(harness)
    recording.turns += [(harness, turn) for turn in at(f".{key}", lambda turns: each(as_turn, turns))(run[key])]


def _read_turn(turn: Any, recording: Recording) -> None:
    record = as_turn(turn)
    recording.turns.append((_harness(turn), record))
