"""What is declared before a run."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ..usage import TimingUsageError, brief, unknown
from .fields import CLOCK_GATES, check_declaration
from .window import check_window

SIDES = ("lab", "live")
EXTERNAL_FAMILIES = ("raw_socket", "http_surface", "browser_surface")
_DEFAULT_PHASES = {
    **dict.fromkeys(("cancellation", "combinator", "channel", "obligation", "region_close", "sync_primitive"), 1),
    **dict.fromkeys(("timer", "virtual_transport"), 2),
    **dict.fromkeys(EXTERNAL_FAMILIES, 3),
}
_CLOCK_SOURCES = ("logical", "virtualized", "host_derived")

NormalizationWindow = float | str | Mapping[str, float | str]


def check_gates(clock_source: object, normalization_window: object) -> None:
    if clock_source is not None and clock_source not in _CLOCK_SOURCES:
        raise unknown("clock_source", clock_source, _CLOCK_SOURCES)
    check_window(normalization_window)


def _fields(fields: Mapping[str, str] | None) -> Mapping[str, str]:
    if not isinstance(fields, Mapping | None):
        raise TimingUsageError(f"fields must map each field's name to its class, but is {brief(fields)}")
    for name, field_class in (fields or {}).items():
        check_declaration(name, field_class)
    return dict(fields or {})


def _sides(sides: Iterable[str] | None) -> tuple[str, ...]:
    if sides is None:
        return SIDES
    if isinstance(sides, str) or not isinstance(sides, Iterable) or not (listed := list(sides)):
        raise TimingUsageError(f"sides must be a list of 'lab', 'live' or both, not {brief(sides)}")
    for side in listed:
        if side not in SIDES:
            raise unknown("side", side, SIDES)
    return tuple(side for side in SIDES if side in listed)


def _window(window: NormalizationWindow | None) -> NormalizationWindow | None:
    return dict(window) if isinstance(window, Mapping) else window


@attrs.frozen(kw_only=True)
class Surface:
    """What kind of behaviour is compared, on which clock, and what the records' own fields mean.

    Every observation inherits the four clock gates and `transport`.
    """

    family: str | None = None
    phase: int | None = None
    """How far time is trusted. If it is not given, the family decides."""
    fields: Mapping[str, str] = attrs.field(factory=dict, converter=_fields)
    sides: tuple[str, ...] = attrs.field(default=SIDES, converter=_sides)
    scenario_clock_id: Any = None
    clock_source: str | None = None
    logical_deadline_id: Any = None
    normalization_window: NormalizationWindow | None = attrs.field(default=None, converter=_window)
    transport: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.family is not None and self.family not in list(_DEFAULT_PHASES):
            raise unknown("family", self.family, _DEFAULT_PHASES)
        if self.phase is not None and (type(self.phase) is not int or not 1 <= self.phase <= 4):
            raise unknown("phase", self.phase, (1, 2, 3, 4))
        check_gates(self.clock_source, self.normalization_window)
        if not (self.family or self.phase) and (gate := next(iter(self.clock_gates), None)):
            raise TimingUsageError(
                f"{gate}={brief(getattr(self, gate))} names a clock, but with no family or phase no time is "
                "compared: add a family, such as 'timer'"
            )

    @property
    def phase_in_force(self) -> int:
        return self.phase or _DEFAULT_PHASES.get(self.family or "", 1)

    @property
    def clock_gates(self) -> list[str]:
        """Those that are declared."""
        return [gate for gate in CLOCK_GATES if getattr(self, gate) is not None]
