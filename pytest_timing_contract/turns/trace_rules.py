"""The buckets and rules of a turn that comes from a trace.

Its buckets are worked out from stamps, so they always add up. What can fail is how much of the turn the spans cover.
"""

import heapq
from collections.abc import Iterable

from ..findings import Finding
from ..usage import brief
from .accounting_rules import bucket_difference
from .check import TurnCheck
from .intervals import Coverage, Span
from .limits import Limits
from .records import Buckets
from .rule import Faults
from .timeline import Kind, Timeline
from .traces import TraceSpan, TraceTurn
from .wording import format_ms

TRACE_RESIDUAL_PCT = 5.0
_COVERAGE_FLOOR_MS = 50.0  # Healthy frameworks leave 2 to 40 ms between their spans.
_OVERHANG_NS = 5_000_000


def _bounds(span: TraceSpan | None) -> Span | None:
    if not span or span.start_ns is None or span.end_ns is None or span.end_ns < span.start_ns:
        return None  # pragma: no mutate (only tested for truth)
    return span.start_ns, span.end_ns


def _ms(duration_ns: int) -> float:
    return duration_ns / 1_000_000


class TraceLayout:
    """Gives each instant the first label that fits: tool, generation, head, tail. What is left is the residual."""

    def __init__(self, turn: TraceTurn) -> None:
        self.turn = turn
        self.wall = wall = _bounds(turn.root)
        self.origin_ns = min((span.start_ns for span in turn.spans if span.start_ns is not None), default=0)
        self.sound = all(map(_bounds, (*turn.generations, *turn.tools)))
        windows, calls = self._clipped(turn.generations), self._clipped(turn.tools)
        tools = Coverage(calls)
        self.busy = Coverage(windows + calls)
        self.head = self.tail = None  # pragma: no mutate (only tested for truth)
        if wall and windows:
            self.head = wall[0], min(start for start, _ in windows)
            self.tail = max(end for _, end in windows), wall[1]

        def idle(stretch: Span | None) -> int | None:
            return stretch[1] - stretch[0] - tools.between(*stretch) if stretch else None

        wall_ns = wall[1] - wall[0] if wall else None
        head_ns, tail_ns = idle(self.head), idle(self.tail)
        nanoseconds = {
            "wall_ms": wall_ns,
            "head_ms": head_ns,
            "generation_ms": self.busy.total - tools.total if windows else None,
            "tool_union_ms": tools.total if calls or not turn.tools else None,
            "tail_ms": tail_ns,
            "residual_ms": None if wall_ns is None else wall_ns - self.busy.total - (head_ns or 0) - (tail_ns or 0),
        }
        self.buckets = Buckets(**{name: None if ns is None else _ms(ns) for name, ns in nanoseconds.items()})

    def _clipped(self, spans: Iterable[TraceSpan]) -> list[Span]:
        bounded = [bounds for span in spans if (bounds := _bounds(span))]
        if not self.wall:
            return bounded
        lo, hi = self.wall
        return [(min(max(start, lo), hi), min(max(end, lo), hi)) for start, end in bounded]

    def stretch_ms(self, stretch: Span) -> tuple[float, float]:
        return _ms(stretch[0] - self.origin_ns), _ms(stretch[1] - self.origin_ns)

    def timeline(self) -> Timeline:
        parts: list[tuple[Kind, str, Span | None]] = [("head", "head", self.head)]
        groups: tuple[tuple[Kind, tuple[TraceSpan, ...]], ...] = (
            ("window", self.turn.generations),
            ("tool", self.turn.tools),
        )
        for kind, spans in groups:
            parts += [(kind, span.name, _bounds(span)) for span in sorted(spans, key=lambda span: span.start_ns or 0)]
        parts.append(("tail", "tail", self.tail))
        placed = [(kind, label, self.stretch_ms(stretch)) for kind, label, stretch in parts if stretch]
        return {
            "wall_ms": self.buckets.wall_ms,
            "stretches": [
                {"kind": kind, "label": label, "start_ms": ms[0], "end_ms": ms[1]} for kind, label, ms in placed
            ],
        }


def _name(span: TraceSpan) -> str:
    return f"span {brief(span.name)} ({span.span_id})"


def inverted(layout: TraceLayout, limits: Limits) -> Faults:
    for span in layout.turn.spans:
        if span.start_ns is not None and span.end_ns is not None and span.end_ns < span.start_ns:
            yield f"{_name(span)} ends {format_ms(_ms(span.start_ns - span.end_ns))} before it starts.", None


def unmeasured(layout: TraceLayout, limits: Limits) -> Faults:
    turn = layout.turn
    for span in turn.spans:
        if span.start_ns is None or span.end_ns is None:
            yield f"{_name(span)} has no {'start' if span.start_ns is None else 'end'} time.", None
    if not turn.root:
        yield (
            f"{_name(turn.first)} has no agent or chain span above it, so the turn's wall time is unknown. "
            "That span ends last: flush the exporter before the process exits, and keep a trace in one file.",
            None,
        )
    elif not turn.generations and limits.expect_generation:
        yield (
            f"{_name(turn.root)} has no model span beneath it, so its head, generation and tail are unknown. "
            "Instrument the model client too.",
            None,
        )


def overhang(layout: TraceLayout, limits: Limits) -> Faults:
    if not layout.wall:
        return
    lo, hi = layout.wall
    for span in layout.turn.spans:
        if bounds := _bounds(span):
            for stretch, words in (((bounds[0], lo), "starts {} before"), ((hi, bounds[1]), "ends {} after")):
                if stretch[1] - stretch[0] > _OVERHANG_NS:
                    yield (
                        f"{_name(span)} {words.format(format_ms(_ms(stretch[1] - stretch[0])))} its turn does.",
                        stretch,
                    )


def coverage(layout: TraceLayout, limits: Limits) -> Faults:
    wall_ms, residual_ms = layout.buckets.wall_ms, layout.buckets.residual_ms
    if not (layout.sound and layout.head and layout.tail and wall_ms and residual_ms):
        return
    tolerance_ms = max(_COVERAGE_FLOOR_MS, wall_ms * limits.max_residual_pct / 100)
    if residual_ms <= tolerance_ms:
        return
    longest = heapq.nlargest(3, layout.busy.gaps(layout.head[1], layout.tail[0]), key=lambda gap: gap[1] - gap[0])
    named = [gap for gap in longest if (gap[1] - gap[0]) * 5 >= longest[0][1] - longest[0][0]]
    yield (
        f"in {format_ms(residual_ms)} of this {format_ms(wall_ms)} turn ({residual_ms / wall_ms:.1%}), neither the "
        f"model nor a tool ran; {format_ms(tolerance_ms)} is allowed. The longest: "
        f"{'; '.join(_describe_gap(layout, gap) for gap in named)}.",
        longest[0],
    )


def _describe_gap(layout: TraceLayout, gap: Span) -> str:
    def likeness(span: TraceSpan) -> float:
        start, end = _bounds(span) or (0, 0)
        return (min(end, gap[1]) - max(start, gap[0])) / (max(end, gap[1]) - min(start, gap[0]))

    candidates = [span for span in layout.turn.others if likeness(span) > 0]
    inside = _name(max(candidates, key=likeness)) if candidates else "no other span"
    start_ms, end_ms = layout.stretch_ms(gap)
    return f"from {format_ms(start_ms)} to {format_ms(end_ms)}, where {inside} ran"


def wrong_bucket(layout: TraceLayout, limits: Limits) -> Faults:
    if not (limits.expected and layout.sound):
        return
    places = {
        "wall_ms": None,
        "head_ms": layout.head,
        "generation_ms": None,
        "tool_union_ms": None,
        "tail_ms": layout.tail,
    }
    for field, stretch in places.items():
        if difference := bucket_difference(getattr(layout.buckets, field), getattr(limits.expected, field), limits):
            yield f"{field} {difference}", stretch


_RULES = {
    "inverted": inverted,
    "unmeasured": unmeasured,
    "overhang": overhang,
    "coverage": coverage,
    "wrong-bucket": wrong_bucket,
}


def check_trace_turn(turn: TraceTurn, limits: Limits) -> TurnCheck:
    layout = TraceLayout(turn)
    findings = [
        Finding(rule=name, message=message, stretch_ms=stretch and layout.stretch_ms(stretch))
        for name, rule in _RULES.items()
        for message, stretch in rule(layout, limits)
    ]
    return TurnCheck(buckets=layout.buckets, findings=tuple(findings), timeline=layout.timeline)
