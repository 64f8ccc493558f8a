"""Rules on how a turn's records add up. Each stays quiet where `record_rules` has rejected what it would read."""

from collections.abc import Iterator
from itertools import accumulate, islice

from .intervals import Coverage, Span
from .layout import Entry, Layout, invalid, usable
from .limits import Limits
from .records import Window
from .rule import Faults, Rule, length_ms, over, unit_slip
from .timeline import Axis
from .wording import format_ms


def identity(layout: Layout, limits: Limits) -> Faults:
    buckets = layout.buckets
    wall_ms, residual_ms = buckets.wall_ms, buckets.residual_ms
    if wall_ms is None or not residual_ms or not over(residual_ms, tolerance_ms := limits.tolerance_ms(wall_ms)):
        return
    readings_sound = all(map(usable, (wall_ms, buckets.head_ms, buckets.tail_ms))) and layout.generation_valid
    if not (layout.main_messages and readings_sound and layout.union_known):
        return
    cause, span = _cause_of_residual(layout, wall_ms, residual_ms)
    where = "nowhere" if residual_ms > 0 else "twice"  # pragma: no mutate (never 0 here)
    yield (
        f"{format_ms(abs(residual_ms))} is booked {where}: the turn took "
        f"{format_ms(wall_ms)}, but head {format_ms(buckets.head_ms)} + generation {format_ms(buckets.generation_ms)} "
        f"+ tools {format_ms(buckets.tool_union_ms)} + tail {format_ms(buckets.tail_ms)} = "
        f"{format_ms(wall_ms - residual_ms)} (they may differ by {format_ms(tolerance_ms)}).{cause}",
        span,
    )


def _cause_of_residual(layout: Layout, wall_ms: float, residual_ms: float) -> tuple[str, Span | None]:
    """Look for one stretch whose own error is as large as the residual."""
    if slip := unit_slip("duration_seconds", wall_ms, wall_ms - residual_ms):
        return slip, None
    if not (layout.windows_placed and layout.generation_span):
        return "", None
    suspects = [
        (-excess_ms, f"the error in {_name(messages)}", span) for span, messages, _, excess_ms in _window_errors(layout)
    ]
    suspects += [(idle_ms, f"the gap after {before.name}", span) for before, _, idle_ms, span in _gaps(layout)]
    windows_hold = not suspects
    first_us, last_us = layout.generation_span
    for span, where, bucket in (
        ((min(layout.stamps_us), first_us), "before the first window", "head"),
        ((last_us, max(layout.stamps_us)), "after the last window", "tail"),
    ):
        busy_ms = layout.tools.between(*span) / 1000
        suspects.append((-busy_ms, f"the time that tools ran {where}, which the {bucket} must leave out", span))
    share_ms, what, span = min(suspects, key=lambda suspect: abs(suspect[0] - residual_ms))
    if abs(share_ms - residual_ms) <= abs(residual_ms) / 20:
        return f" That matches {what}.", span
    if windows_hold:
        return " The windows agree with their stamps, so suspect the head, the tail or duration_seconds.", None
    return "", None


def _name(messages: list[Entry[Window]]) -> str:
    return messages[0].name + (f" with {len(messages) - 1} more of the same bounds" if len(messages) > 1 else "")


def _neighbours(layout: Layout) -> Iterator[tuple[Span, Span]]:
    """Each window but the first, after the one of those before it that ends last."""
    furthest: Iterator[Span] = accumulate(layout.windows, lambda before, span: span if span[1] > before[1] else before)
    return zip(furthest, islice(layout.windows, 1, None), strict=False)


def _gaps(layout: Layout) -> Iterator[tuple[Entry[Window], Entry[Window], float, Span]]:
    """The two windows, the time between them in which no tool ran, and the longest stretch of it."""
    for before, after in _neighbours(layout):
        if before[1] < after[0] and (idle := layout.tools.gaps(before[1], after[0])):
            idle_ms = sum(end - start for start, end in idle) / 1000
            if over(idle_ms, 5):
                yield layout.windows[before][0], layout.windows[after][0], idle_ms, max(idle, key=length_ms)


def window_gap(layout: Layout, limits: Limits) -> Faults:
    if layout.windows_placed and layout.union_known:
        for before, after, idle_ms, span in _gaps(layout):
            yield (
                f"{format_ms(idle_ms)} between {before.name}, {before.bounds}, and {after.name}, {after.bounds}, "
                "belongs to no window and no tool. The later window probably starts at the model's first output, "
                "and leaves out the wait for it.",
                span,
            )


def _window_errors(layout: Layout) -> Iterator[tuple[Span, list[Entry[Window]], float, float]]:
    """Each wrong window, with the tool time in it, and how much more generation it claims than it has room for."""
    for span, messages in layout.windows.items():
        stored_ms = 0.0
        for message in messages:
            stored_ms += message.record.generation_duration_ms or 0.0
        busy_us = layout.tools.between(*span)
        excess_ms = stored_ms - (span[1] - span[0] - busy_us) / 1000
        if over(excess_ms, 1) and all(usable(message.record.generation_duration_ms) for message in messages):
            yield span, messages, busy_us / 1000, excess_ms


def window_sum(layout: Layout, limits: Limits) -> Faults:
    if not layout.union_known:
        return
    for span, messages, busy_ms, excess_ms in _window_errors(layout):
        short = excess_ms < 0  # pragma: no mutate (never 0 here)
        if short and not layout.windows_placed:
            continue  # The rest of its duration may be on a message whose bounds were rejected.
        true_ms = length_ms(span) - busy_ms
        stored_ms = true_ms + excess_ms
        if busy_ms and not over(excess_ms - busy_ms, 1):
            cause = " The tool time was left in."
        elif len(messages) > 1 and not short:
            cause = " Messages with the same bounds are added up, so a window may have been published twice."
        elif busy_ms and short:
            cause = " Too much was taken out, as when parallel tools are summed or not clipped to the window."
        elif not short and excess_ms < busy_ms:  # pragma: no mutate (the first case takes a tie)
            cause = " Some of the tool time may have been left in."
        else:
            cause = ""
        tools = f"tools ran for {format_ms(busy_ms)} of that, which leaves {format_ms(true_ms)}"
        yield (
            f"{_name(messages)} has a generation_duration_ms of {format_ms(stored_ms)}, but the window, "
            f"{messages[0].bounds}, lasts {format_ms(length_ms(span))} and {tools if busy_ms else 'no tool ran in it'}."
            f"{unit_slip('generation_duration_ms', stored_ms, true_ms) or cause}",
            span,
        )


def window_overlap(layout: Layout, limits: Limits) -> Faults:
    for before, after in _neighbours(layout):
        if after[0] < before[1] and over(length_ms(shared := (after[0], min(before[1], after[1]))), 1):
            first, second = layout.windows[before][0], layout.windows[after][0]
            yield (
                f"{first.name}, {first.bounds}, and {second.name}, {second.bounds}, overlap by "
                f"{format_ms(length_ms(shared))}, but the main thread generates one message at a time.",
                shared,
            )


def stored_union(layout: Layout, limits: Limits) -> Faults:
    stored_ms, true_ms = layout.turn.tool_union_ms, layout.buckets.tool_union_ms
    if stored_ms is None or invalid(stored_ms) or not layout.union_known:
        return
    if true_ms is None:
        yield (
            f"tool_union_ms is {format_ms(stored_ms)}, but no main-thread call has both bounds, so the union is "
            "unknown: store None.",
            None,
        )
    elif over(stored_ms - true_ms, 1):
        cause = _cause_of_stored_union(layout, stored_ms) or unit_slip("tool_union_ms", stored_ms, true_ms)
        yield f"tool_union_ms is {format_ms(stored_ms)}, but the calls cover {format_ms(true_ms)}.{cause}", None


def _cause_of_stored_union(layout: Layout, stored_ms: float) -> str:
    summed_ms = sum(length_ms(command.span) for command in layout.main_commands if command.span)
    everyones_ms = Coverage([command.span for command in layout.commands if command.span]).total / 1000
    if not over(stored_ms - summed_ms, 1):
        return " That is their sum, which counts parallel calls twice."
    return "" if over(stored_ms - everyones_ms, 1) else " It includes a sub-agent's calls."


def wrong_bucket(layout: Layout, limits: Limits) -> Faults:
    yield from _against_expected(layout, limits)
    yield from _against_own_bounds(layout)


def _against_expected(layout: Layout, limits: Limits) -> Faults:
    if not limits.expected:
        return
    buckets, axis = layout.buckets, Axis(layout)
    union_rejected = layout.tools_misplaced or (buckets.tool_union_ms is not None and not layout.union_known)
    for field, source, rejected, span in (
        ("wall_ms", "duration_seconds", False, None),
        ("head_ms", "harness_startup_ms", False, axis.head),
        ("generation_ms", "the main thread's generation_duration_ms", not layout.generation_valid, None),
        ("tool_union_ms", "the bounds of the main thread's commands", union_rejected, None),
        ("tail_ms", "harness_teardown_ms", False, axis.tail),
    ):
        actual, wanted = getattr(buckets, field), getattr(limits.expected, field)
        if not (rejected or invalid(actual)) and (difference := bucket_difference(actual, wanted, limits)):
            yield f"{field}, from {source}, {difference}", span


def bucket_difference(actual: float | None, wanted: float | None, limits: Limits) -> str:
    """The rest of a sentence about a bucket, if it is not as expected."""
    if actual is None or wanted is None:
        differs, cause = actual is not wanted, ""
    else:
        differs, cause = over(actual - wanted, limits.expected_within_ms), unit_slip("the reading", actual, wanted)
    actual_text, wanted_text = ("unknown (None)" if ms is None else format_ms(ms) for ms in (actual, wanted))
    return f"is {actual_text}, but was expected to be {wanted_text}.{cause}" if differs else ""


def _against_own_bounds(layout: Layout) -> Faults:
    own = layout.own
    if not own.awareness or own.inverted or not (layout.windows_placed and layout.union_known):
        return
    if not layout.generation_span:
        return
    first_us, last_us = layout.generation_span
    for field, start_us, end_us, start, end in (
        ("harness_startup_ms", own.start_us, first_us, "the turn's started_at", "the start of its first window"),
        ("harness_teardown_ms", last_us, own.end_us, "the end of its last window", "the turn's completed_at"),
    ):
        stored_ms = getattr(layout.turn, field)
        if start_us is None or end_us is None or not usable(stored_ms):
            continue
        whole_ms, busy_ms = length_ms((start_us, end_us)), layout.tools.between(start_us, end_us) / 1000
        if over(stored_ms - (whole_ms - busy_ms), 1):
            if whole_ms < 0:
                truth = f"{start} is {format_ms(-whole_ms)} after {end}"
            else:
                truth = f"from {start} to {end} is {format_ms(whole_ms)}"
            if busy_ms:
                truth += (
                    f", and tools ran for {format_ms(busy_ms)} of that, which leaves {format_ms(whole_ms - busy_ms)}"
                )
            cause = unit_slip(field, stored_ms, whole_ms - busy_ms)
            yield f"{field} is {format_ms(stored_ms)}, but {truth}.{cause}", (start_us, end_us)


RULES: dict[str, Rule] = {
    "identity": identity,
    "window-gap": window_gap,
    "window-sum": window_sum,
    "window-overlap": window_overlap,
    "stored-union": stored_union,
    "wrong-bucket": wrong_bucket,
}
