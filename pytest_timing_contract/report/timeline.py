"""The text view of a turn: its buckets on a line, and its timeline as bars."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor, isfinite

from ..findings import printable
from ..turns import Timeline
from ..turns.wording import format_ms

__all__ = ["bucket_line", "draw", "format_ms"]

Extent = tuple[float, float]

_BUCKETS = {
    "wall_ms": "wall",
    "head_ms": "head",
    "generation_ms": "generation",
    "tool_union_ms": "tools",
    "tail_ms": "tail",
    "residual_ms": "residual",
}
_PLURALS = {"=": "windows", "#": "calls"}
_LABEL_WIDTH = 16
_NOTE_WIDTH = 26
_MOST_TOOL_ROWS = 6


def bucket_line(buckets: Mapping[str, float | None]) -> str:
    """`wall 3500ms, head 0ms, generation —, ...`"""
    return ", ".join(f"{label} {format_ms(buckets.get(field))}" for field, label in _BUCKETS.items())


def draw(timeline: Timeline, marks: Iterable[tuple[str, float, float]] = (), *, width: int = 100) -> list[str]:
    """A row each for the head, the windows, the busiest tools and the tail, and under them one for each marked rule.

    `marks` are (rule, start_ms, end_ms). No line is wider than `width`, or than 60 if that is less. A turn with
    nothing to place gives no lines.
    """
    stretches = timeline["stretches"]
    kinds = _group((stretch["kind"], stretch["start_ms"], stretch["end_ms"]) for stretch in stretches)
    tools = _group((tool["label"], tool["start_ms"], tool["end_ms"]) for tool in stretches if tool["kind"] == "tool")
    rows = [
        ("head", ".", kinds.get("head")),
        ("generation", "=", kinds.get("window")),
        *((label, "#", extents) for label, extents in _tool_rows(tools)),
        ("tail", ".", kinds.get("tail")),
        *((rule, "^", extents) for rule, extents in _group(marks).items()),
    ]
    ends_ms = [end_ms for _, _, extents in rows for _, end_ms in extents or ()]
    if not ends_ms:
        return []
    wall_ms = timeline["wall_ms"]
    total_ms = max(*ends_ms, wall_ms if wall_ms is not None and isfinite(wall_ms) else 0.0)
    columns = max(width, 60) - _LABEL_WIDTH - _NOTE_WIDTH - 4
    lines = [f"{'':{_LABEL_WIDTH}} 0ms {format_ms(total_ms):>{columns - 2}}"]
    for label, ink, extents in rows:
        if extents:
            bar = _bar(extents, ink, columns, total_ms)
            lines.append(f"{_fit(label, _LABEL_WIDTH):{_LABEL_WIDTH}} |{bar}| {_fit(_note(extents, ink), _NOTE_WIDTH)}")
    return lines


def _group(items: Iterable[tuple[str, float | None, float | None]]) -> dict[str, list[Extent]]:
    groups: dict[str, list[Extent]] = {}
    for key, start_ms, end_ms in items:
        if start_ms is not None and end_ms is not None and isfinite(start_ms) and isfinite(end_ms):
            groups.setdefault(key, []).append((max(min(start_ms, end_ms), 0.0), max(start_ms, end_ms, 0.0)))
    return groups


def _tool_rows(tools: dict[str, list[Extent]]) -> list[tuple[str, list[Extent]]]:
    """A row for each name. If there are too many, those that ran least share the last."""
    room = _MOST_TOOL_ROWS - (len(tools) > _MOST_TOOL_ROWS)
    shown = set(heapq.nlargest(room, tools, key=lambda name: sum(end - start for start, end in tools[name])))
    rows = [(f"tool {name}", extents) for name, extents in tools.items() if name in shown]
    return [*rows, ("other tools", [extent for name in tools if name not in shown for extent in tools[name]])]


def _bar(extents: Sequence[Extent], ink: str, columns: int, total_ms: float) -> str:
    """Each stretch gets at least one column. Windows tile, so each one wide enough shows where it starts."""
    cells = [" "] * columns
    starts = []
    for start_ms, end_ms in extents:
        first = min(floor(start_ms / (total_ms or 1) * columns), columns - 1)
        last = max(ceil(end_ms / (total_ms or 1) * columns), first + 1)
        cells[first:last] = ink * (last - first)
        if ink == "=" and last - first > 2:
            starts.append(first)
    for first in starts:
        cells[first] = "["
    return "".join(cells)


def _note(extents: Sequence[Extent], ink: str) -> str:
    if len(extents) > 1:
        return f"{len(extents)} {_PLURALS.get(ink, 'places')}"
    start_ms, end_ms = extents[0]
    if end_ms >= 100_000:
        start_ms, end_ms = round(start_ms), round(end_ms)
    return f"{format_ms(start_ms)} to {format_ms(end_ms)}"


def _fit(text: str, width: int) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "~"
