"""A failure, as a colleague would explain it."""

from collections.abc import Iterator

from ..usage import brief
from .hunt import Find
from .pace import Delay
from .records import Result

_MOST_ITEMS = 5


def tell(find: Find, command: str) -> Iterator[str]:
    """`command` runs the test."""
    run, seed = find.run, find.run.plan.seed
    if run.plan.side == "live":
        yield "Every seed passed in the lab, but the test failed on the stock event loop:"
    elif not seed:
        yield "The test fails with every wake-up on time (seed 0):"
    elif run.delays:
        yield f"The test passes with every wake-up on time, but fails under seed {seed}:"
        yield from (f"  {line}" for delay in run.delays for line in _delay(delay))
        yield "Then:"
    else:
        yield f"The test passed under seed 0, but fails under seed {seed} even with every wake-up on time."
        yield "So something else differs between runs, such as module state, a wider fixture or a random number:"
    yield from (f"  {line}" for line in _what_went_wrong(run, find.punctual))
    yield from _confirmation(find)
    if run.outside_work:
        yield f"The run waited for outside work ({', '.join(run.outside_work)}), so it may not repeat exactly."
    yield f"To run it again: {command} --timing-seed={seed}"
    if seed and find.reproduced:
        yield "Below, the lab run is seed 0, and the live run is that replay."


def _delay(delay: Delay) -> Iterator[str]:
    yield f"At {_span(delay.at_ns)}, {delay.held_up} came {_span(delay.late_ns)} late."
    if delay.overtaken:
        timers = [timer for _, timer in delay.overtaken]
        yield f"  By then {' and '.join(timers)} {'were' if timers[1:] else 'was'} due as well."


def _span(span_ns: int) -> str:
    if span_ns >= 1_000_000_000:
        return f"{span_ns / 1e9:,.3f} s"
    return f"{span_ns / 1e6:.{1 if span_ns >= 100_000 else 3}f} ms"


def _what_went_wrong(run: Result, punctual: Result) -> Iterator[str]:
    for failure in run.failures[:_MOST_ITEMS]:
        yield failure.summary
        yield from (f"  {line}" for line in failure.stacks)
    for leftover in run.leftovers[:_MOST_ITEMS]:
        yield f"when the body ended, {leftover.summary}"
        yield from leftover.stack
    if any(not leftover.cancelled for leftover in run.leftovers):
        yield 'Await each task, or cancel it. Name one that is meant to go on: timing_lab(allow_tasks=["pattern"]).'
    for name in list(dict.fromkeys(run.obligations))[:_MOST_ITEMS]:
        yield f"the obligation {name!r} was never resolved"
    for name, record in run.deadlines.items():
        before = punctual.deadlines.get(name)
        if record.outcomes["pending"]:
            yield f"the deadline {name!r} expired, and the work went on"
        elif record.unexpected:
            yield record.unexpected
        elif before and before.outcomes and record.outcomes and record.outcome != before.outcome:
            yield f"the deadline {name!r} was {record.outcome}, where seed 0 had {before.outcome}"
    if not run.failures:
        for name in {**punctual.facts, **run.facts}:
            now, then = (brief(each.facts[name]) if name in each.facts else "nothing" for each in (run, punctual))
            if now != then:
                yield f"it observed {name}: {now}, where seed 0 had {then}"


def _confirmation(find: Find) -> Iterator[str]:
    how = "with the same delays as real sleeps" if find.run.delays else "with real sleeps"
    if find.unconfirmed:
        yield f"This is unconfirmed on the stock event loop, because {find.unconfirmed}."
    elif find.reproduced:
        yield f"Confirmed: the stock event loop, {how}, failed in the same way."
    elif find.replay:
        yield f"Not reproduced: the stock event loop, {how}, did not fail in this way."
        yield from (f"  There: {line}" for line in _what_went_wrong(find.replay, find.replay))
