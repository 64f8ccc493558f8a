"""Judging one turn."""

from collections.abc import Callable

import attrs

from ..findings import Finding, TimingContractError
from ..usage import TimingUsageError
from . import accounting_rules, record_rules
from .bulk import in_bulk
from .layout import Layout
from .limits import HasBuckets, Limits
from .records import Buckets, TurnRecord, as_turn
from .timeline import Axis, Timeline

# A fault in the records comes first, since it is the likely cause of whatever else is found.
_RULES = {**record_rules.RULES, **accounting_rules.RULES}


@attrs.frozen(kw_only=True)
class TurnCheck:
    buckets: Buckets
    findings: tuple[Finding, ...]
    timeline: Callable[[], Timeline] = attrs.field(repr=False, eq=False)
    """Built on each call. The findings' `stretch_ms` are on the same axis."""


def check_turn(turn: TurnRecord, limits: Limits) -> TurnCheck:
    return in_bulk(len(turn.messages) + len(turn.commands), lambda: _apply_rules(turn, limits))


def _apply_rules(turn: TurnRecord, limits: Limits) -> TurnCheck:
    layout = Layout(turn)
    axis = Axis(layout)
    findings = [
        Finding(rule=name, message=message, stretch_ms=axis.stretch_ms(span))
        for name, rule in _RULES.items()
        for message, span in rule(layout, limits)
    ]
    return TurnCheck(buckets=layout.buckets, findings=tuple(findings), timeline=axis.timeline)


def decompose(turn: object) -> Buckets:
    """Split a turn's wall time into buckets, without judging them.

    Head and tail are as stored, generation is the sum of the stored durations, and the tool union is worked out from
    the commands' bounds. Only the main thread counts.
    """
    return Layout(as_turn(turn)).buckets


def assert_timing_captured(
    turn: object,
    *,
    expect_generation: bool = True,
    expected: Buckets | HasBuckets | None = None,
    max_residual_pct: float = 1.0,
    floor_ms: float | None = None,
) -> Buckets:
    """Return the turn's buckets, or raise `TimingContractError` with every rule that it breaks.

    `turn` is a `TurnRecord`, or a mapping or object with the same fields. The buckets may miss the wall time by the
    larger of `floor_ms` and `max_residual_pct` of the wall; the default floor is a fifth of the wall, kept between 0.1
    and 5 ms. `expected` pins each bucket. Pass `expect_generation=False` if the turn need not call the model.
    """
    __tracebackhide__ = True
    try:
        limits = Limits(
            expect_generation=expect_generation, expected=expected, max_residual_pct=max_residual_pct, floor_ms=floor_ms
        )
        check = check_turn(as_turn(turn), limits)
    except TimingUsageError as error:
        raise TimingUsageError(str(error)) from None  # Without the converters' frames.
    if check.findings:
        raise TimingContractError(check.findings)
    return check.buckets
