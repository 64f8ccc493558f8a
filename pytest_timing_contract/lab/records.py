"""What a run is asked to do, and what it gives back."""

from collections.abc import Mapping

import attrs

from .capture import Failure, Leftover
from .deadline import DeadlineRecord
from .pace import MOST_STEPS, Delay
from .schedule import Stall, Survey


@attrs.frozen(kw_only=True)
class Plan:
    side: str
    seed: int = 0
    stalls: tuple[Stall, ...] = ()
    replay: bool = False
    """Live, but late only by `stalls`."""
    most_steps: int = MOST_STEPS


@attrs.frozen(kw_only=True)
class Result:
    plan: Plan
    terminal_outcome: str
    failures: tuple[Failure, ...]
    leftovers: tuple[Leftover, ...]
    obligations: tuple[str, ...]
    facts: Mapping[str, object]
    deadlines: Mapping[str, DeadlineRecord]
    delays: tuple[Delay, ...]
    survey: Survey
    schedule_hash: str
    event_count: int
    elapsed_ns: int
    wall_elapsed_ns: int
    outside_work: tuple[str, ...]
    notes: tuple[str, ...]
