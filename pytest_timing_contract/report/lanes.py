"""Lays a turn's timeline out in lanes of bars, in percent of the width."""

import heapq

import attrs

from ..turns import Stretch
from ..turns.intervals import Coverage
from ..turns.wording import format_ms
from .model import TurnReport, turn_marks

_MOST_LANES = 12
_MOST_BARS = 300
_COLUMNS = 500
"""The resolution at which bars are merged when there are too many, and below which a gap is not drawn."""


@attrs.frozen(kw_only=True)
class Bar:
    kind: str
    label: str
    title: str
    left: float
    width: float


@attrs.frozen(kw_only=True)
class Chart:
    total_ms: float
    lanes: list[tuple[str, list[Bar]]]
    marks: list[Bar]


def chart(turn: TurnReport) -> Chart | None:
    """None if the turn has nothing to place."""
    stretches = turn["timeline"]["stretches"]
    if not stretches:
        return None
    marked = turn_marks(turn)
    ends_ms = [stretch["end_ms"] for stretch in stretches] + [end_ms for _, _, end_ms in marked]
    scale = _Scale(max(*ends_ms, turn["timeline"]["wall_ms"] or 0) or 1)

    def of_kind(*kinds: str) -> list[Stretch]:
        return [stretch for stretch in stretches if stretch["kind"] in kinds]

    model = scale.lanes(of_kind("window")) or [[]]
    model[0] += map(scale.stretch, of_kind("head", "tail"))
    rules: dict[str, list[Bar]] = {}
    for rule, start_ms, end_ms in marked[:_MOST_BARS]:
        rules.setdefault(rule, []).append(scale.bar("mark", rule, start_ms, end_ms))
    groups = {"model": model, "tools": scale.lanes(of_kind("tool")), "no bucket": [scale.gaps(stretches)]}
    lanes = [(name if index == 0 else "", bars) for name, group in groups.items() for index, bars in enumerate(group)]
    return Chart(
        total_ms=scale.total_ms,
        lanes=[lane for lane in (*lanes, *rules.items()) if lane[1]],
        marks=[bar for bars in rules.values() for bar in bars],
    )


@attrs.frozen
class _Scale:
    total_ms: float

    def bar(self, kind: str, label: str, start_ms: float, end_ms: float) -> Bar:
        left, right = (min(max(ms / self.total_ms * 100, 0), 100) for ms in (start_ms, end_ms))
        title = f"{label}: {format_ms(end_ms - start_ms)}, from {format_ms(start_ms)}"
        return Bar(kind=kind, label=label, title=title, left=round(left, 2), width=round(right - left, 2))

    def stretch(self, stretch: Stretch) -> Bar:
        return self.bar(stretch["kind"], stretch["label"], stretch["start_ms"], stretch["end_ms"])

    def lanes(self, stretches: list[Stretch]) -> list[list[Bar]]:
        """Stretches of one kind, in time order, each in a lane that is free. Too many share one lane."""
        lanes: list[list[Bar]] = []
        free_at: list[tuple[float, int]] = []
        for stretch in stretches[:_MOST_BARS]:
            if free_at and free_at[0][0] <= stretch["start_ms"]:
                index = heapq.heappop(free_at)[1]
            else:
                index = len(lanes)
                lanes.append([])
            lanes[index].append(self.stretch(stretch))
            heapq.heappush(free_at, (stretch["end_ms"], index))
        if len(stretches) <= _MOST_BARS and len(lanes) <= _MOST_LANES:
            return lanes
        idle = self._columns(stretches).gaps(0, _COLUMNS)
        return [self._bars(stretches[0]["kind"], f"some of {len(stretches)}", Coverage(idle).gaps(0, _COLUMNS))]

    def gaps(self, stretches: list[Stretch]) -> list[Bar]:
        return self._bars("gap", "in no bucket", self._columns(stretches).gaps(0, _COLUMNS))

    def _columns(self, stretches: list[Stretch]) -> Coverage:
        per_ms = _COLUMNS / self.total_ms
        return Coverage((int(s["start_ms"] * per_ms), int(s["end_ms"] * per_ms) + 1) for s in stretches)

    def _bars(self, kind: str, label: str, columns: list[tuple[int, int]]) -> list[Bar]:
        column_ms = self.total_ms / _COLUMNS
        bars = [self.bar(kind, label, start * column_ms, end * column_ms) for start, end in columns]
        return [attrs.evolve(bar, title=label) for bar in bars]  # Their times are only as exact as a column.
