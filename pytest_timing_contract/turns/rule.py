"""What the turn rules share. A rule is a generator of faults, listed under its name in its module's `RULES`."""

from collections.abc import Callable, Iterator

from .intervals import Span
from .layout import Layout
from .limits import Limits

Faults = Iterator[tuple[str, Span | None]]
"""What happened, and where if it has a place."""
Rule = Callable[[Layout, Limits], Faults]


def over(value_ms: float, limit_ms: float) -> bool:
    """Whether the value, of either sign, is past the limit by more than a float's rounding."""
    return abs(value_ms) > limit_ms + 5e-7  # pragma: no mutate (the margin decides a tie)


def length_ms(span: Span) -> float:
    return (span[1] - span[0]) / 1000


def unit_slip(field: str, stored: float, true: float) -> str:
    """A sentence to add to a message if the two are a factor of 1000 apart."""
    for ratio, size in ((1000, "large"), (0.001, "small")):
        if true and abs(stored / true / ratio - 1) < 0.02:
            return f" Check the unit of {field}: it is 1000 times too {size}."
    return ""
