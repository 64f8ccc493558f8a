"""From a sketch, in which anything may lie anywhere, to a valid script with only the hazards asked for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, cycle, islice
from math import inf

import attrs

from .script import OrphanPolicy, TurnScript
from .sketch import Piece, Sketch


def write_script(sketch: Sketch, without: frozenset[str], orphan_policy: OrphanPolicy) -> TurnScript:
    """Of the hazards in `without`, this removes those that depend on where things lie."""
    generations = _one_at_a_time(sketch.generations)
    if "startup" in without:
        generations[0] = generations[0].between(0, generations[0].end)
    calls = sorted((_confine(call, generations, without) for call in sketch.calls), key=lambda c: (c.start, c.end))

    closed = orphan_policy == "closed"
    last = generations[-1]
    # A closed orphan is tool time up to the turn's end, so it may need the turn to end with its last generation.
    if closed and "straddling_tools" in without:
        earliest = last.start if "tools_outside_windows" in without else last.end
        calls = [call if call.start >= earliest else attrs.evolve(call, orphan=False) for call in calls]
    if "parallel_tools" in without:
        calls = list(_serial(calls))
    rows = sorted(_rows(generations, calls), key=lambda row: row[:2])
    no_tail = closed and "tools_outside_windows" in without and any(call.orphan for call in calls)
    end = last.end if no_tail else rows[-1][0] + sketch.linger

    ms = list(accumulate(islice(cycle(sketch.pace_ms), end), initial=0))
    return TurnScript(
        events=[(ms[min(tick, end)], *event) for tick, _, event in rows],
        wall_ms=ms[end],
        wall_steps=[(ms[min(tick, end)], step_ms) for tick, step_ms in sketch.wall_steps],
        orphan_policy=orphan_policy,
    )


def _one_at_a_time(pieces: Sequence[Piece]) -> list[Piece]:
    """A generation that would overlap the one before it starts at its end instead, if there is any of it left."""
    generations: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: piece.start):
        start = max(piece.start, generations[-1].end) if generations else piece.start
        if start <= piece.end:
            generations.append(piece.between(start, piece.end))
    if not any(piece.length for piece in generations):
        generations[-1] = attrs.evolve(generations[-1], length=1)
    return generations


def _confine(call: Piece, generations: list[Piece], without: frozenset[str]) -> Piece:
    if "tools_outside_windows" in without:
        hosts = [piece for piece in generations if piece.length]
        host = next((piece for piece in hosts if call.start < piece.end), hosts[-1])
        start = call.start if host.start <= call.start < host.end else host.start
        call = call.between(start, min(start + call.length, generations[-1].end))
    if "straddling_tools" in without:
        edges = [edge for piece in generations for edge in (piece.start, piece.end) if edge > call.start]
        call = call.between(call.start, min([call.end, *edges]))
    return call


def _serial(calls: list[Piece]) -> Iterator[Piece]:
    free_at: float = 0
    for call in calls:
        if call.start >= free_at:
            free_at = inf if call.orphan else call.end
            yield call


# Within one tick: what was running ends, innermost first; then what is new starts, outermost first; then the repeats.
_END_RANKS = {("tool", True): 0, ("generation", True): 1, ("tool", False): 2, ("generation", False): 3}
_START_RANKS = {("generation", False): 4, ("tool", False): 5, ("generation", True): 6, ("tool", True): 7}
_REPEAT_RANK = 8
_Row = tuple[int, int, tuple[str, str, str | None]]


def _rows(generations: list[Piece], calls: list[Piece]) -> list[_Row]:
    rows: list[_Row] = []
    counts: Counter[str] = Counter()

    def add(what: str, piece: Piece, parent: str | None = None, offset: int = 0) -> str:
        prefix = f"{parent}.{what[0]}" if parent else what[0]
        counts[prefix] += 1
        id, rank = f"{prefix}{counts[prefix]}", _START_RANKS[what, bool(parent)]
        rows.append((offset + piece.start, rank, (f"{what}_start", id, parent)))
        if not piece.orphan:
            end = (f"{what}_end", id, parent)
            rows.append((offset + piece.end, _END_RANKS[what, bool(parent)] if piece.length else rank, end))
            if piece.repeat_after is not None:
                rows.append((offset + piece.end + piece.repeat_after, _REPEAT_RANK, end))
        return id

    for generation in generations:
        add("generation", generation)
    for call in calls:
        id = add("tool", call)
        if call.subagent and call.length:
            generation, *inner_calls = call.subagent
            # It starts while its call runs, and may go on after that.
            start = call.start + min(generation.start, call.length - 1)
            add("generation", generation, id, start - generation.start)
            for inner in inner_calls:
                add("tool", inner, id, start)
    return rows
