"""The running totals of a check over recorded runs."""

from collections import Counter
from collections.abc import Iterator

import attrs

from ..turns.wording import format_ms
from .model import TurnReport

SKIP_REASONS = {
    "crashed": "crashed turns (--include-crashed judges them)",
    "untimed": "turns with no generation_duration_ms, harness_startup_ms or harness_teardown_ms, such as those of "
    "coder-eval before its release 0.12.2 (--include-crashed judges them)",
    "other_json": "files with JSON of some other kind",
    "no_agent_spans": "traces with no agent, chain, model or tool span, by gen_ai.operation.name or "
    "openinference.span.kind",
}

_MEANS = {
    "wall": "wall_ms",
    "head": "head_ms",
    "generation": "generation_ms",
    "tools": "tool_union_ms",
    "tail": "tail_ms",
}
COLUMNS = ("harness", "turns", "gated", "failed", *_MEANS, "worst residual")


@attrs.define
class HarnessRow:
    turns: int = 0
    gated: int = 0
    failed: int = 0
    worst: tuple[float, float, float] | None = None
    """Of the residual that is the largest share of its turn: whether it was gated, that share, and the residual."""
    _sums_ms: dict[str, float] = attrs.Factory(lambda: dict.fromkeys(_MEANS.values(), 0.0))
    _counts: dict[str, int] = attrs.Factory(lambda: dict.fromkeys(_MEANS.values(), 0))

    def add(self, turn: TurnReport) -> None:
        self.turns += 1
        self.gated += turn["gated"]
        self.failed += bool(turn["findings"])
        for bucket in self._counts:
            if isinstance(reading_ms := turn.get(bucket), float):  # An unknown is left out of a mean, and not 0 in it.
                self._sums_ms[bucket] += reading_ms
                self._counts[bucket] += 1
        if turn["wall_ms"] and turn["residual_ms"] is not None:
            candidate = turn["gated"], abs(turn["residual_ms"] / turn["wall_ms"]), turn["residual_ms"]
            self.worst = max(self.worst or candidate, candidate)

    def cells(self) -> list[str]:
        means = [round(self._sums_ms[bucket] / count, 1) if count else None for bucket, count in self._counts.items()]
        worst = f"{format_ms(self.worst[2])} ({self.worst[1]:.2%})" if self.worst else format_ms(None)
        return [str(self.turns), str(self.gated), str(self.failed), *map(format_ms, means), worst]


@attrs.define(kw_only=True)
class Totals:
    min_turn_ms: float
    ignored: Counter[str]
    harnesses: dict[str, HarnessRow] = attrs.Factory(dict)
    skipped: Counter[str] = attrs.Factory(Counter)
    first_skipped: dict[str, str] = attrs.Factory(dict)
    short_turns: int = 0
    unreadable: int = 0

    def harness(self, name: str) -> HarnessRow:
        return self.harnesses.get(name) or self.harnesses.setdefault(name, HarnessRow())

    def skip(self, reason: str, place: str) -> None:
        self.skipped[reason] += 1
        self.first_skipped.setdefault(reason, place)

    @property
    def turns(self) -> int:
        return sum(row.turns for row in self.harnesses.values())

    @property
    def failed(self) -> int:
        return sum(row.failed for row in self.harnesses.values())

    def rows(self) -> list[list[str]]:
        return [[name, *row.cells()] for name, row in sorted(self.harnesses.items())]

    def omissions(self) -> Iterator[str]:
        """What was not judged, and why."""
        for reason, count in self.skipped.items():
            yield f"skipped: {count} x {SKIP_REASONS[reason]}; the first is {self.first_skipped[reason]}"
        if self.short_turns:
            limit = format_ms(self.min_turn_ms)
            yield f"spared identity and coverage: {self.short_turns} x turns under {limit} (--min-turn-ms)"
        for rule, count in self.ignored.items():
            yield f"ignored: {count} x {rule}"

    def problems(self) -> list[str]:
        """Ways in which a pass would have measured nothing."""
        if not self.harnesses:
            return ["no turn was found, so nothing was checked"]
        return [
            f"harness {name!r} has no gated turn: none was judged and lasted {format_ms(self.min_turn_ms)} or more"
            " (see --min-turn-ms and --include-crashed)"
            for name, row in sorted(self.harnesses.items())
            if not row.gated
        ]

    def headline(self) -> str:
        words = f"{self.failed} of {plural(self.turns, 'turn')} with findings"
        words += ", but too little was measured" if self.problems() and not self.failed else ""
        return words + (f"; {plural(self.unreadable, 'file')} could not be read" if self.unreadable else "")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
