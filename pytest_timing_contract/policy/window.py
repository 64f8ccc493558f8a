"""The normalization window: how far apart two numbers may be, and still match."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from numbers import Complex, Number, Real
from typing import Any

from ..usage import TimingUsageError, brief

_BUCKET = "bucket:"


def is_number(value: object) -> bool:
    """`Decimal` is a `Number` but not `Real`. A timedelta or a datetime counts as its seconds."""
    if isinstance(value, Number):
        return not isinstance(value, bool) and (isinstance(value, Real) or not isinstance(value, Complex))
    return isinstance(value, timedelta | datetime)


def _exact(value: Any) -> Fraction | None:
    """None if it is not finite. A float is taken as it is written, so that 0.4 is 0.3 from 0.1."""
    if isinstance(value, datetime):
        value = value - datetime(1970, 1, 1, tzinfo=value.tzinfo and UTC)
    if isinstance(value, timedelta):
        return Fraction(value // timedelta(microseconds=1), 1_000_000)
    try:
        return Fraction(str(value) if isinstance(value, float) else value)
    except (ValueError, OverflowError, ZeroDivisionError):
        return None


def check_window(window: object) -> None:
    for one in window.values() if isinstance(window, Mapping) else () if window is None else [window]:
        if isinstance(one, str):
            valid = not one.startswith(_BUCKET) or (_exact(one.removeprefix(_BUCKET)) or 0) > 0
        else:
            valid = isinstance(one, int | float | Fraction) and not isinstance(one, bool) and 0 <= one < math.inf
        if not valid:
            raise TimingUsageError(
                "normalization_window must be a finite number that is 0 or more, 'bucket:N' with N over 0, a label, "
                f"or a mapping from field to one of those, not {brief(window)}"
            )


def is_tolerance(window: object) -> bool:
    """As opposed to a mere label."""
    return window.startswith(_BUCKET) if isinstance(window, str) else is_number(window)


def within(window: Any, a: object, b: object) -> bool:
    x, y = _exact(a), _exact(b)
    if x is None or y is None:
        return False
    if isinstance(window, str):
        width = Fraction(window.removeprefix(_BUCKET))
        return x // width == y // width
    return abs(x - y) <= (_exact(window) or 0)
