"""What a turn is held to."""

from math import isfinite
from typing import Protocol

import attrs

from .convert import flag, misfit, name_fields, optional_number
from .records import Buckets


class HasBuckets(Protocol):
    @property
    def buckets(self) -> Buckets: ...


def _expected(value: Buckets | HasBuckets | None) -> Buckets | None:
    if value is None:
        return None  # pragma: no mutate (only tested for truth)
    buckets = getattr(value, "buckets", value)
    if not isinstance(buckets, Buckets):
        raise misfit("Buckets, or an object whose .buckets is, such as a script", value)
    for name, reading in attrs.asdict(buckets).items():
        if reading and not isfinite(reading):
            raise misfit("finite or None", reading).inside(f".{name}")
    return buckets


def _tolerance(value: float) -> float:
    try:
        number = optional_number(value)
    except ValueError:
        number = None
    if number is None or not number >= 0:
        raise misfit("a number that is 0 or more", value)
    return number


def _optional_tolerance(value: float | None) -> float | None:
    return None if value is None else _tolerance(value)


@attrs.frozen(kw_only=True, field_transformer=name_fields)
class Limits:
    """The keywords of `assert_timing_captured`."""

    expect_generation: bool = attrs.field(default=True, converter=flag)
    expected: Buckets | None = attrs.field(default=None, converter=_expected)
    max_residual_pct: float = attrs.field(default=1.0, converter=_tolerance)
    floor_ms: float | None = attrs.field(default=None, converter=_optional_tolerance)
    expected_within_ms: float = attrs.field(default=0.1, converter=_tolerance)
    """No keyword. It is wider in the lab, where each turn of the loop takes a little time."""

    def tolerance_ms(self, wall_ms: float) -> float:
        """How large a residual may be."""
        # Healthy real runs leave up to 1.7 ms, yet a double count in a sub-millisecond replay can be 0.175 ms.
        floor_ms = min(max(wall_ms / 5, 0.1), 5.0) if self.floor_ms is None else self.floor_ms
        return max(floor_ms, wall_ms * self.max_residual_pct / 100)
