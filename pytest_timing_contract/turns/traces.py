"""Finds the turns in a set of spans, and which spans are each turn's main thread."""

from collections.abc import Iterable, Iterator
from typing import Literal

import attrs

from ..usage import TimingUsageError, brief

Role = Literal["agent", "chain", "generation", "tool"]


@attrs.frozen(kw_only=True, eq=False)
class TraceSpan:
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    role: Role | None
    """None for a span that is transparent: only what is beneath it counts."""
    scope: str | None
    start_ns: int | None
    end_ns: int | None


@attrs.frozen(kw_only=True)
class TraceTurn:
    root: TraceSpan | None = None  # pragma: no mutate (only tested for truth)
    """The outermost agent or chain span. None for a trace's model and tool spans that have no such span above them."""
    generations: tuple[TraceSpan, ...]
    tools: tuple[TraceSpan, ...]
    others: tuple[TraceSpan, ...] = ()
    """The rest of the main thread: handoffs, chains and transparent spans."""

    @property
    def spans(self) -> list[TraceSpan]:
        """Those that have a role, and so must be well timed."""
        roots = [self.root] if self.root else []
        return [*roots, *self.generations, *self.tools, *(span for span in self.others if span.role)]

    @property
    def first(self) -> TraceSpan:
        return self.root or min(self.spans, key=_time_order)


Children = dict[str | None, list[TraceSpan]]


def turns_in(spans: Iterable[TraceSpan]) -> list[TraceTurn]:
    """In time order. The spans may be of many traces, in any order, and repeated."""
    traces: dict[str, dict[str, TraceSpan]] = {}
    for span in spans:
        trace = traces.setdefault(span.trace_id, {})
        if span.span_id not in trace or trace[span.span_id].end_ns is None:
            trace[span.span_id] = span
    turns = [turn for trace in traces.values() for turn in _turns_of_trace(trace)]
    return sorted(turns, key=lambda turn: _time_order(turn.first))


def _time_order(span: TraceSpan) -> tuple[int, str, str]:
    return span.start_ns or 0, span.trace_id, span.span_id


def _turns_of_trace(trace: dict[str, TraceSpan]) -> Iterator[TraceTurn]:
    children: Children = {}
    for span in sorted(trace.values(), key=_time_order):
        children.setdefault(span.parent_id if span.parent_id in trace else None, []).append(span)
    _refuse_cycles(trace, children)

    outside = list(_beneath(None, children, stop_at=("agent", "chain", "tool")))
    for span in outside:
        if span.role in ("agent", "chain"):
            yield _turn_of(span, children)
    generations = tuple(span for span in outside if span.role == "generation")
    tools = tuple(span for span in outside if span.role == "tool")
    if generations or tools:
        yield TraceTurn(generations=generations, tools=tools)


def _turn_of(root: TraceSpan, children: Children) -> TraceTurn:
    generations: list[TraceSpan] = []
    tools: list[TraceSpan] = []
    others: list[TraceSpan] = []
    owners = [root]
    for owner in owners:  # The root, and then each agent that it hands off to.
        own = list(_beneath(owner.span_id, children, stop_at=("agent", "tool")))
        delegates = owner.role == "agent" and any(span.role == "generation" for span in own)
        for span in own:
            if span.role == "generation":
                generations.append(span)
            elif span.role == "tool" or (span.role == "agent" and delegates):
                tools.append(span)
            else:
                others.append(span)
                if span.role == "agent":
                    owners.append(span)
    return TraceTurn(root=root, generations=tuple(generations), tools=tuple(tools), others=tuple(others))


def _beneath(parent_id: str | None, children: Children, *, stop_at: tuple[Role, ...]) -> Iterator[TraceSpan]:
    """Descendants, down to and including spans with those roles. Traces can be deeper than Python's stack."""
    found = list(children.get(parent_id, ()))
    for span in found:
        yield span
        if span.role not in stop_at:
            found += children.get(span.span_id, ())


def _refuse_cycles(trace: dict[str, TraceSpan], children: Children) -> None:
    seen = set(_beneath(None, children, stop_at=()))
    if len(seen) < len(trace):
        span = next(span for span in trace.values() if span not in seen)
        while span not in seen:
            seen.add(span)
            span = trace[span.parent_id or ""]
        raise TimingUsageError(
            f"the spans' parents form a cycle: {brief(span.name)} (span {span.span_id}) is its own ancestor"
        )
