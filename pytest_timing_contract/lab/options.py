"""The arguments of the `timing_lab` marker."""

import math
from collections.abc import Callable
from typing import Any

import attrs

from ..usage import TimingUsageError, brief


def _number(kind: Any, least: int) -> Callable[[object, "attrs.Attribute[Any]", Any], None]:
    def check(options: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if isinstance(value, bool) or not isinstance(value, kind) or not value >= least:
            what = "a whole number" if kind is int else "a number"
            raise TimingUsageError(f"timing_lab's {field.name} must be {what}, {least} or more, not {brief(value)}")
        if field.name == "window_ms" and value == math.inf:
            raise TimingUsageError(f"timing_lab's window_ms must be finite, not {brief(value)}")

    return check


def _patterns(value: Any) -> tuple[str, ...]:
    if isinstance(value, list | tuple | set | frozenset) and all(isinstance(pattern, str) for pattern in value):
        return tuple(value)
    raise TimingUsageError(f"timing_lab's allow_tasks must be a list of patterns, not {brief(value)}")


@attrs.frozen(kw_only=True)
class LabOptions:
    seeds: int = attrs.field(default=50, validator=_number(int, 1))
    window_ms: float = attrs.field(default=20, validator=_number(int | float, 0))
    live: int = attrs.field(default=1, validator=_number(int, 0))
    live_limit_s: float = attrs.field(default=2, validator=_number(int | float, 0))
    allow_tasks: tuple[str, ...] = attrs.field(default=(), converter=_patterns)

    @property
    def window_ns(self) -> int:
        return round(self.window_ms * 1_000_000)
