"""A script as Python source: on one line, or as a timeline that is drawn in comments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from .wording import format_ms

if TYPE_CHECKING:
    from .script import ScriptEvent, TurnScript

_MOST_LANES = 12


def one_line(script: TurnScript) -> str:
    return f"TurnScript(events=[{', '.join(map(_source, script.events))}], {', '.join(_keywords(script))})"


def timeline(script: TurnScript, happenings: Iterable[tuple[int, ScriptEvent | int]]) -> Iterator[str]:
    """Time runs down the page. Each generation or call has a lane, from its `/` to its `\\`."""
    digits = len(str(script.events[-1].at_ms))
    rows = list(_rows(script, happenings, digits))
    source_width, lanes_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    yield "TurnScript("
    yield "    events=["
    for source, lanes, note in rows:
        yield f"        {source:{source_width}}  # {lanes:{lanes_width}}  {note}".rstrip()
    yield "    ],"
    yield from (f"    {keyword}," for keyword in _keywords(script))
    truth = script.buckets
    yield (
        f"    # head {format_ms(truth.head_ms)}, generation {format_ms(truth.generation_ms)}, "
        f"tools {format_ms(truth.tool_union_ms)}, tail {format_ms(truth.tail_ms)}"
    )
    yield ")"


def _rows(
    script: TurnScript, happenings: Iterable[tuple[int, ScriptEvent | int]], digits: int
) -> Iterator[tuple[str, str, str]]:
    ended = {event.id for event in script.events if event.kind.endswith("_end")}
    starts_ms: dict[str, int] = {}
    lanes: list[str | None] = [None] * _MOST_LANES
    for at_ms, event in happenings:
        cells = ["|" if id else " " for id in lanes]
        if isinstance(event, int):
            yield "", " ".join(cells).rstrip(), f"at {at_ms}ms the wall clock jumps by {event:+}ms"
            continue
        if event.kind.endswith("_start"):
            starts_ms[event.id] = at_ms
            before, after, cell = None, event.id, "/"
            notes = ["a sub-agent's"] * bool(event.parent) + ["never ends"] * (event.id not in ended)
        else:
            before, after, cell = event.id, None, "\\"
            notes = [f"took {at_ms - starts_ms.pop(event.id)}ms" if event.id in starts_ms else "a repeated end"]
        if before in lanes:
            lane = lanes.index(before)
            lanes[lane], cells[lane] = after, cell
        yield f"{_source(event, digits)},", " ".join(cells).rstrip(), ", ".join(notes)


def _source(event: ScriptEvent, digits: int = 0) -> str:
    parent = f", {event.parent!r}" if event.parent else ""
    return f"({str(event.at_ms).rjust(digits)}, {event.kind!r}, {event.id!r}{parent})"


def _keywords(script: TurnScript) -> Iterator[str]:
    yield f"wall_ms={script.wall_ms}"
    if script.wall_steps:
        yield f"wall_steps={list(script.wall_steps)}"
    if script.orphan_policy != "ignored":
        yield f"orphan_policy={script.orphan_policy!r}"
