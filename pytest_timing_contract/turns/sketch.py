"""A random turn, roughly drawn.

Each generation and call is placed by itself on a coarse grid of ticks, which makes overlaps and exact ties common.
Every sketch takes the same choices in the same order, used or not. So dropping one piece changes no other, and a
failure shrinks to the few events that cause it.
"""

from collections.abc import Sequence
from random import Random

import attrs

HAZARDS = (
    "startup",
    "parallel_tools",
    "straddling_tools",
    "tools_outside_windows",
    "orphans",
    "duplicate_ends",
    "subagents",
    "wall_steps",
)


@attrs.frozen(kw_only=True)
class Piece:
    """A generation or a tool call, in ticks."""

    start: int
    length: int
    repeat_after: int | None = None
    orphan: bool = False
    subagent: "tuple[Piece, ...]" = ()
    """A generation, whose start counts from this call's, and then calls, whose starts count from the generation's."""

    @property
    def end(self) -> int:
        return self.start + self.length

    def between(self, start: int, end: int) -> "Piece":
        return self if (start, end) == (self.start, self.end) else attrs.evolve(self, start=start, length=end - start)


@attrs.frozen(kw_only=True)
class Sketch:
    generations: Sequence[Piece]
    calls: Sequence[Piece]
    wall_steps: Sequence[tuple[int, int]]
    """(tick, step_ms)"""
    linger: int
    """Ticks from the last event to the turn's end."""
    pace_ms: Sequence[int]
    """The lengths of the ticks, repeated as needed."""


# Each table is sampled evenly, and shrinks towards its first entry. None leaves the piece out.
# tests/benchmarks/scripts.py shows what a change here does to the chance of catching each defect.
_GENERATION_SLOTS, _CALL_SLOTS = 4, 5
_GENERATION_LENGTHS = (None, None, None, 1, 1, 2, 2, 3, 3, 4, 6, 0)
_GENERATION_STARTS = range(18)
_MOST_CALLS = (0, 1, 2, 3, 4, *[_CALL_SLOTS] * 8)
_CALL_LENGTHS = (None, 1, 1, 2, 2, 3, 3, 4, 5, 7, 10, 0)
_CALL_STARTS = sorted([*range(20), *[8, 9, 10] * 4])  # Calls come in batches.
_REPEATS = (*[None] * 8, 0, 1, 2, 5, 11)
_ORPHANS = (*[False] * 5, True)
_ALL_ORPHANS = (*[False] * 4, True)
_INNER_PLACES = [(start, length) for length in (1, 2, 4, 7) for start in range(3)]
_INNER_GENERATIONS = (*[None] * 12, *_INNER_PLACES)
_INNER_CALLS = (*[None] * 3, *_INNER_PLACES)
_INNER_MISHAPS = (*[""] * 5, "orphan", "generation repeats", "call repeats")
_WALL_STEPS_MS = (*[None] * 6, 1000, -1000, 37, -37, 3_600_000, -3_600_000)  # pragma: no mutate (sample values)
_LINGERS = range(4)
# A failure shrinks to round numbers that are well over every rule's tolerance. The other paces are for code that
# rounds, or that drops the seconds of a timedelta or their fraction.
_PACES_MS = (
    (100,),
    (1000,),  # pragma: no mutate (a sample value)
    (13, 250, 7, 41, 999),
    (1501, 333, 2047),
    (1, 2, 1, 9),
    (61_001, 17, 4300),
    (29, 870),
)


def draw_sketch(random: Random, without: frozenset[str]) -> Sketch:
    """Of the hazards in `without`, this leaves out orphans, repeated ends, sub-agents and wall steps."""
    choose = random.choice
    orphans, repeats = "orphans" not in without, "duplicate_ends" not in without

    def piece(length: int | None, starts: Sequence[int]) -> Piece | None:
        start, repeat_after = choose(starts), choose(_REPEATS) if repeats else None
        if length is None:
            return None  # pragma: no mutate (only tested for truth)
        return Piece(start=start, length=length, repeat_after=repeat_after)

    def subagent() -> tuple[Piece, ...]:
        generation, call, mishap = choose(_INNER_GENERATIONS), choose(_INNER_CALLS), choose(_INNER_MISHAPS)
        return tuple(
            Piece(
                start=place[0],
                length=place[1],
                repeat_after=2 if repeats and mishap == f"{what} repeats" else None,
                orphan=orphans and mishap == "orphan" and what == "call",
            )
            for what, place in (("generation", generation), ("call", call))
            if generation and place
        )

    pace_ms, linger = choose(_PACES_MS), choose(_LINGERS)
    generations = [piece(choose(_GENERATION_LENGTHS), _GENERATION_STARTS) for _ in range(_GENERATION_SLOTS)]
    # Left to chance, a turn with no call, or with no call that ends, would be too rare.
    most_calls, all_orphans = choose(_MOST_CALLS), orphans and choose(_ALL_ORPHANS)
    calls = []
    for slot in range(_CALL_SLOTS):
        call, orphan = piece(choose(_CALL_LENGTHS), _CALL_STARTS), orphans and choose(_ORPHANS)
        inner = () if "subagents" in without else subagent()
        if call and slot < most_calls:
            calls.append(attrs.evolve(call, orphan=orphan or all_orphans, subagent=inner))
    steps = [] if "wall_steps" in without else [(choose(_WALL_STEPS_MS), choose(_CALL_STARTS)) for _ in range(2)]
    return Sketch(
        generations=list(filter(None, generations)) or [Piece(start=0, length=1)],
        calls=calls,
        wall_steps=[(tick, step_ms) for step_ms, tick in steps if step_ms],
        linger=linger,
        pace_ms=pace_ms,
    )
