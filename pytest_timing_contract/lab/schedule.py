"""What a seed means. Only the clock is ever changed, and never the order of callbacks, which asyncio promises.

A run is counted in steps: the start of a turn of the loop is one, and so is each callback. Both loops count alike, so
a stall that is tied to a step can be replayed on either.
"""

from random import Random

import attrs

_GOLDEN_RATIO = (5**0.5 - 1) / 2
OVERSHOOT_NS = 10_000


@attrs.frozen(kw_only=True, order=True)
class Stall:
    step: int
    late_ns: int


@attrs.frozen(kw_only=True)
class Survey:
    """What the punctual run saw."""

    steps: int
    opportunities: list[tuple[int, int]]
    """Steps at which a stall can overtake a timer, each with how long it must be."""


def plan(seed: int, survey: Survey, window_ns: int) -> tuple[Stall, ...]:
    if not (seed and window_ns and survey.steps):
        return ()
    random = Random(seed)
    unaimed, aimed = divmod(seed, 4)
    if not aimed:
        return (Stall(step=1 + _spread(unaimed, survey.steps), late_ns=window_ns),)
    opportunities = survey.opportunities
    if opportunities:
        index = _spread(seed - unaimed, len(opportunities))
        step, gap_ns = opportunities[index]
    else:
        index, step, gap_ns = 0, random.randint(1, survey.steps), random.randint(1, window_ns)
    stalls: dict[int, int] = {}
    left_ns = window_ns
    while True:
        late_ns = min(gap_ns + OVERSHOOT_NS, left_ns)
        if random.random() < 0.25:  # Past the next timer, and perhaps several.
            late_ns = random.randint(late_ns, left_ns)
        stalls[step] = stalls.get(step, 0) + late_ns
        left_ns -= late_ns
        if not left_ns or len(stalls) == 3 or random.random() < 0.5:
            return tuple(sorted(Stall(step=step, late_ns=late_ns) for step, late_ns in stalls.items()))
        if index + 1 < len(opportunities) and random.random() < 0.5:
            index = random.randrange(index + 1, len(opportunities))
            step, gap_ns = opportunities[index]
        else:
            step, gap_ns = step + random.randint(1, 12), random.randint(1, left_ns)


def _spread(nth: int, choices: int) -> int:
    """Uniform like a random pick, but successive picks leave no large gap, so a few seeds cover a short scenario."""
    return int(nth * _GOLDEN_RATIO % 1 * choices)
