"""Where each part of a turn lies, in milliseconds from the start, for views to draw."""

from functools import cached_property
from typing import Literal, TypedDict

from .intervals import Span
from .layout import Layout, usable

Kind = Literal["head", "window", "tool", "tail"]


class Stretch(TypedDict):
    kind: Kind
    label: str
    start_ms: float
    end_ms: float


class Timeline(TypedDict):
    """The stretches are in time order, kind by kind. A head, window or tail includes any tool time within it."""

    wall_ms: float | None
    stretches: list[Stretch]


class Axis:
    """Counts from the turn's start, or from its first stamp if that is earlier. Nothing is worked out until asked."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def stretch_ms(self, span: Span | None) -> tuple[float, float] | None:
        """None where stamps can't be compared, and so have no place."""
        if span is None or not self._layout.one_clock:  # pragma: no mutate (a span is never empty)
            return None
        return (min(span) - self._origin_us) / 1000, (max(span) - self._origin_us) / 1000

    @cached_property
    def head(self) -> Span | None:
        """By the turn's own bounds, or else by its stored head and the tool time that was taken out of that."""
        layout = self._layout
        if not layout.generation_span:
            return None
        end_us = layout.generation_span[0]
        if layout.own.start_us is not None and not layout.own.inverted:
            return min(layout.own.start_us, end_us), end_us
        head_us = _microseconds(layout.buckets.head_ms)
        return None if head_us is None else (end_us - head_us - layout.tools.until(end_us), end_us)

    @cached_property
    def tail(self) -> Span | None:
        layout = self._layout
        if not layout.generation_span:
            return None
        start_us = layout.generation_span[1]
        if layout.own.end_us is not None and not layout.own.inverted:
            return start_us, max(layout.own.end_us, start_us)
        tail_us = _microseconds(layout.buckets.tail_ms)
        busy_us = layout.tools.total - layout.tools.until(start_us)
        return None if tail_us is None else (start_us, start_us + tail_us + busy_us)

    @cached_property
    def _origin_us(self) -> int:
        own = self._layout.own
        own_us = [at_us for at_us in (own.start_us, own.end_us) if at_us is not None and not own.inverted]
        return min([*self._layout.stamps_us, *(self.head or ()), *own_us], default=0)

    def timeline(self) -> Timeline:
        layout = self._layout
        tools = [command for command in layout.main_commands if command.span]
        tools.sort(key=lambda command: command.span or ())
        parts: list[tuple[Kind, str, Span | None]] = [("head", "head", self.head)]
        parts += [("window", f"messages[{messages[0].index}]", span) for span, messages in layout.windows.items()]
        parts += [("tool", c.record.tool_name or c.record.tool_id or f"commands[{c.index}]", c.span) for c in tools]
        parts.append(("tail", "tail", self.tail))
        return {
            "wall_ms": layout.buckets.wall_ms if usable(layout.buckets.wall_ms) else None,
            "stretches": [
                {"kind": kind, "label": label, "start_ms": stretch[0], "end_ms": stretch[1]}
                for kind, label, span in parts
                if (stretch := self.stretch_ms(span))
            ],
        }


def _microseconds(duration_ms: float | None) -> int | None:
    """None for a duration that can't be drawn: unknown, invalid, or longer than the calendar."""
    return round(duration_ms * 1000) if duration_ms is not None and 0 <= duration_ms < 1e15 else None
