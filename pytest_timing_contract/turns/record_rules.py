"""Rules that a record breaks by itself: a reading is missing, impossible, or at odds with its own stamps."""

from collections.abc import Sequence
from typing import Any

from .layout import Entry, Layout, invalid, resolved, usable
from .limits import Limits
from .rule import Faults, Rule, length_ms, over, unit_slip
from .wording import format_ms


def inverted(layout: Layout, limits: Limits) -> Faults:
    for entry in layout.entries:
        if entry.inverted and entry.start_us is not None and entry.end_us is not None:
            yield (
                f"{entry.name} ends {format_ms(length_ms((entry.end_us, entry.start_us)))} before it starts: it runs "
                f"from {entry.bounds}. The stamps are swapped, or the clock was set back between them.",
                None,
            )


def invalid_duration(layout: Layout, limits: Limits) -> Faults:
    groups: tuple[tuple[Sequence[Entry[Any]], tuple[str, ...]], ...] = (
        ([layout.own], ("duration_seconds", "harness_startup_ms", "harness_teardown_ms", "tool_union_ms")),
        (layout.messages, ("generation_duration_ms", "first_delta_latency_ms")),
        (layout.commands, ("duration_ms",)),
    )
    for entries, fields in groups:
        for entry in entries:
            for field in fields:
                if invalid(value := getattr(entry.record, field)):
                    cause = _why_negative(value) if value < 0 else ""
                    yield (
                        f"{entry.name} has {field}={value!r}, which no clock can measure.{cause}",
                        entry.span if entry.main and entry is not layout.own else None,
                    )


def _why_negative(value: float) -> str:
    if over(value, 0):
        return " Time was taken out twice, or the clock was set back."
    return " That is a float's rounding: store max(0.0, value)."


def unmeasured(layout: Layout, limits: Limits) -> Faults:
    for command in layout.main_commands:
        call = command.record
        if not (command.span and call.duration_ms) and resolved(call):
            missing = _missing(call, "execution_started_at", "execution_completed_at", "duration_ms")
            if missing:
                yield f"{command.name} ended with {call.result_status!r}, but has no {missing}.", command.span
    for message in layout.main_messages:
        if not message.span and (missing := _missing(message.record, "started_at", "completed_at")):
            duration = format_ms(message.record.generation_duration_ms)
            yield f"{message.name} claims {duration} of generation, but has no {missing} to check that against.", None

    turn = layout.turn
    if layout.main_messages:
        for field, reading, meaning in (
            ("duration_seconds", layout.buckets.wall_ms, "its wall time"),
            ("harness_startup_ms", turn.harness_startup_ms, "the time before its first window"),
            ("harness_teardown_ms", turn.harness_teardown_ms, "the time after its last window"),
        ):
            if reading is None:
                state = "missing" if getattr(turn, field) is None else "0.0, which there means unmeasured"
                yield f"the turn has generation windows, but {field} ({meaning}) is {state}.", None

    if limits.expect_generation and not turn.crashed:
        if not layout.main_messages:
            yield (
                "the turn has no generation window: no assistant message of the main thread has a "
                "generation_duration_ms. If it need not call the model, pass expect_generation=False.",
                None,
            )
        elif layout.windows_placed and not any(start < end for start, end in layout.windows):
            yield (
                f"every generation window starts and ends at one instant, as {layout.main_messages[0].name} does. "
                "Both stamps were taken at once, or the harness reads a clock that never moved.",
                None,
            )


def _missing(record: object, *fields: str) -> str:
    return " or ".join(field for field in fields if getattr(record, field) is None)


def invented_time(layout: Layout, limits: Limits) -> Faults:
    for command in layout.commands:
        call = command.record
        if call.result_status == "unknown" and usable(call.duration_ms):
            yield (
                f"{command.name} was never seen to end (its result_status is 'unknown'), yet its duration_ms is "
                f"{format_ms(call.duration_ms)}. It was probably given one when the turn was closed.",
                command.span if command.main else None,
            )
    if not layout.main_messages:
        for field, side in (("harness_startup_ms", "before the first"), ("harness_teardown_ms", "after the last")):
            if usable(value := getattr(layout.turn, field)):
                yield f"{field}, the time {side} window, is {format_ms(value)}, but the turn has no window.", None


def mixed_clocks(layout: Layout, limits: Limits) -> Faults:
    if layout.mixed:
        examples: dict[bool, str] = {}
        for entry in layout.entries:
            for stamp in filter(None, (entry.start, entry.end)):
                if (aware := stamp.utcoffset() is not None) not in examples:
                    examples[aware] = f"{entry.name} has {stamp.isoformat()}"
        yield (
            f"stamps with and without a time zone can't be compared: {examples[True]}, but {examples[False]}. "
            "They come from two clocks, such as datetime.now(UTC) and datetime.now().",
            None,
        )
    wall_ms = layout.buckets.wall_ms
    if wall_ms is not None and usable(wall_ms) and layout.stamps_us:
        span = min(layout.stamps_us), max(layout.stamps_us)
        if over(max(length_ms(span) - wall_ms, 0), limits.tolerance_ms(wall_ms)):
            main = [entry for entry in layout.entries if entry.main and not entry.inverted]
            first, last = (next(entry for entry in main if at_us in (entry.start_us, entry.end_us)) for at_us in span)
            where = f"of {first.name}" if first is last else f"from {first.name} to {last.name}"
            yield (
                f"the stamps {where} span {format_ms(length_ms(span))}, but the whole turn took {format_ms(wall_ms)} "
                "by duration_seconds. The two come from different clocks, or the wall clock was stepped.",
                None,
            )


def message_id(layout: Layout, limits: Limits) -> Faults:
    for message in layout.main_messages:
        if message.record.message_id is None:
            yield (
                f"{message.name} is a measured window, but its message_id is None, so a reader can't tell which "
                "reply of the model it belongs to.",
                message.span,
            )


def tool_duration(layout: Layout, limits: Limits) -> Faults:
    for command in layout.commands:
        stored_ms = command.record.duration_ms
        if command.span and stored_ms is not None:
            true_ms = length_ms(command.span)
            error_ms = stored_ms - true_ms
            if over(error_ms, 1) and over(error_ms, true_ms / 100):
                if invalid(stored_ms) or command.record.result_status == "unknown":
                    continue
                cause = unit_slip("duration_ms", stored_ms, true_ms) or " They have different starts, or clocks."
                yield (
                    f"{command.name} has a duration_ms of {format_ms(stored_ms)}, but its stamps, {command.bounds}, "
                    f"are {format_ms(true_ms)} apart.{cause}",
                    command.span if command.main else None,
                )


def first_delta(layout: Layout, limits: Limits) -> Faults:
    for message in layout.messages:
        latency_ms = message.record.first_delta_latency_ms
        # Stamps are cut to the microsecond, and a latency need not be.
        if latency_ms and usable(latency_ms) and message.span:
            window_ms = length_ms(message.span)
            if round(latency_ms - window_ms, 6) >= 0.001:
                yield (
                    f"{message.name} has a first_delta_latency_ms of {format_ms(latency_ms)}, but the whole window, "
                    f"{message.bounds}, lasts {format_ms(window_ms)}. It was probably counted from an earlier start.",
                    message.span if message.main else None,
                )


RULES: dict[str, Rule] = {
    "inverted": inverted,
    "invalid-duration": invalid_duration,
    "unmeasured": unmeasured,
    "invented-time": invented_time,
    "mixed-clocks": mixed_clocks,
    "message-id": message_id,
    "tool-duration": tool_duration,
    "first-delta": first_delta,
}
