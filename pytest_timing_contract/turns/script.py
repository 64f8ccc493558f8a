"""A scripted turn, whose true buckets are known."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from heapq import merge
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

import attrs

from ..usage import TimingUsageError, brief, unknown
from .convert import at, each, misfit
from .records import Buckets
from .script_text import one_line, timeline

if TYPE_CHECKING:
    from ..clocks import FakeClock

Kind = Literal["generation_start", "generation_end", "tool_start", "tool_end"]
OrphanPolicy = Literal["ignored", "closed"]
_KINDS = get_args(Kind)


@attrs.frozen(kw_only=True)
class ScriptEvent:
    at_ms: int
    """Since the turn's start."""
    kind: Kind
    id: str
    parent: str | None = None
    """For a sub-agent's event, the id of the call that spawned it."""


def _time_ms(value: object) -> int:
    if type(value) is not int or value < 0:
        raise misfit("timed in whole milliseconds from the turn's start, 0 or more", value)
    return value


def _event(value: object) -> ScriptEvent:
    row = attrs.astuple(value) if isinstance(value, ScriptEvent) else value
    if not isinstance(row, (tuple, list)) or len(row) not in (3, 4):
        raise misfit("(at_ms, kind, id), or for a sub-agent (at_ms, kind, id, parent)", value)
    at_ms, kind, id = row[:3]
    parent = row[3] if len(row) == 4 else None
    if kind not in _KINDS:
        raise unknown("event kind", kind, _KINDS)
    if not (id and isinstance(id, str) and isinstance(parent, str | None)):
        raise misfit("an event whose ids are text", value)
    return ScriptEvent(at_ms=_time_ms(at_ms), kind=kind, id=id, parent=parent)


def _events(values: Iterable[ScriptEvent | Sequence[Any]]) -> tuple[ScriptEvent, ...]:
    return at("events", lambda rows: each(_event, rows))(values)


def _wall_step(value: object) -> tuple[int, int]:
    if not isinstance(value, (tuple, list)) or len(value) != 2 or type(value[1]) is not int:
        raise misfit("(at_ms, step_ms), in whole milliseconds", value)
    return _time_ms(value[0]), value[1]


def _wall_steps(values: Iterable[Sequence[int]]) -> tuple[tuple[int, int], ...]:
    return tuple(sorted(at("wall_steps", lambda rows: each(_wall_step, rows))(values)))


def as_orphan_policy(value: str) -> OrphanPolicy:
    if value not in get_args(OrphanPolicy):
        raise unknown("orphan_policy", value, get_args(OrphanPolicy))
    return cast("OrphanPolicy", value)


@attrs.frozen(kw_only=True, repr=False)
class TurnScript:
    """The events of one turn, to feed to a reducer. Pass the script as `expected=` to check the reducer's record.

    - `events` are `(at_ms, kind, id)` in time order, with the spawning call's id as a fourth item for a sub-agent's.
    - `wall_ms` is when the turn ends. By default that is at its last event.
    - `wall_steps` are `(at_ms, step_ms)`: jumps of the wall clock, which must change no bucket.
    - `orphan_policy` says whether a call that never ends takes no time ("ignored") or runs to the end ("closed").
    """

    events: tuple[ScriptEvent, ...] = attrs.field(converter=_events)
    wall_ms: int = attrs.field()
    wall_steps: tuple[tuple[int, int], ...] = attrs.field(default=(), converter=_wall_steps)
    orphan_policy: OrphanPolicy = attrs.field(default="ignored", converter=as_orphan_policy)

    @wall_ms.default
    def _last_event_ms(self) -> int:
        return self.events[-1].at_ms if self.events else 0

    def __attrs_post_init__(self) -> None:
        _check_events(self.events)
        last_ms = max([self._last_event_ms(), *(at_ms for at_ms, _ in self.wall_steps)])
        if at("wall_ms", _time_ms)(self.wall_ms) < last_ms:
            raise TimingUsageError(f"wall_ms is {self.wall_ms}, but the script runs until {last_ms} ms")

    @property
    def buckets(self) -> Buckets:
        """The truth. It is counted from event to event, and shares no arithmetic with the code that it judges."""
        events = [event for event in self.events if not event.parent]
        calls = {event.id for event in events if event.kind == "tool_start"}
        timed = calls if self.orphan_policy == "closed" else {e.id for e in events if e.kind == "tool_end"}
        unfinished = {event.id for event in events if event.kind == "generation_start"}
        running: set[str] = set()
        spent_ms = {"head": 0, "generation": 0, "tools": 0, "tail": 0}
        phase, now_ms = "head", 0
        for event in events:
            spent_ms["tools" if running else phase] += event.at_ms - now_ms
            now_ms = event.at_ms
            if event.kind == "tool_start" and event.id in timed:
                running.add(event.id)
            elif event.kind == "tool_end":
                running.discard(event.id)
            elif event.kind == "generation_start":
                phase = "generation"
            elif event.kind == "generation_end":
                unfinished.discard(event.id)
                phase = "generation" if unfinished else "tail"
        spent_ms["tools" if running else phase] += self.wall_ms - now_ms
        return Buckets(
            wall_ms=self.wall_ms,
            head_ms=spent_ms["head"],
            generation_ms=spent_ms["generation"],
            tool_union_ms=spent_ms["tools"] if timed or not calls else None,
            tail_ms=spent_ms["tail"],
        )

    def play(self, clock: "FakeClock") -> Iterator[ScriptEvent]:
        """Yield each event with `clock` moved to its time, and then move it to the turn's end.

        The turn starts wherever the clock stands. A reducer that takes no clock can be fed from `events` instead.
        """
        if isinstance(clock, type) or not (hasattr(clock, "advance") and hasattr(clock, "step_wall")):
            raise TimingUsageError(f"play() moves a FakeClock, such as the fake_clock fixture, not {brief(clock)}")
        return self._play(clock)

    def _play(self, clock: "FakeClock") -> Iterator[ScriptEvent]:
        # This never reads the clock or sleeps on it. That would hide from `clock-unused` a reducer that ignores it.
        now_ms = 0
        for at_ms, happening in self._happenings():
            clock.advance(timedelta(milliseconds=at_ms - now_ms))
            now_ms = at_ms
            if isinstance(happening, int):
                clock.step_wall(timedelta(milliseconds=happening))
            else:
                yield happening
        clock.advance(timedelta(milliseconds=self.wall_ms - now_ms))

    def _happenings(self) -> Iterator[tuple[int, ScriptEvent | int]]:
        """Events and wall steps in time order. A step comes before the events of its millisecond."""
        return merge(self.wall_steps, ((event.at_ms, event) for event in self.events), key=lambda pair: pair[0])

    def __repr__(self) -> str:
        return one_line(self)

    def __str__(self) -> str:
        return "\n".join(timeline(self, self._happenings()))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis prints a failing example through this."""
        for index, line in enumerate(str(self).split("\n")):
            if index:
                printer.break_()
            printer.text(line)


def _check_events(events: tuple[ScriptEvent, ...]) -> None:
    starts: dict[str, ScriptEvent] = {}
    generating: ScriptEvent | None = None  # pragma: no mutate (only tested for truth)
    now_ms, measurable = 0, False
    for index, event in enumerate(events):
        if fault := _fault(event, now_ms, starts, generating):
            raise TimingUsageError(f"events[{index}], the {event.kind} of {brief(event.id)}, {fault}")
        now_ms = event.at_ms
        starts.setdefault(event.id, event)
        if event.kind == "generation_start" and not event.parent:
            generating = event
        elif generating and event.id == generating.id:
            measurable |= event.at_ms > generating.at_ms
            generating = None  # pragma: no mutate (only tested for truth)
    if generating:
        raise TimingUsageError(f"the generation {brief(generating.id)} never ends, so the turn has no true buckets")
    if not measurable:
        raise TimingUsageError("a script needs a main-thread generation that lasts 1 ms or more, and this has none")


def _fault(event: ScriptEvent, now_ms: int, starts: dict[str, ScriptEvent], generating: ScriptEvent | None) -> str:
    if event.at_ms < now_ms:
        return f"is at {event.at_ms} ms, but follows an event at {now_ms} ms"
    start = starts.get(event.id)
    if event.kind.endswith("_end"):
        if not start or start.kind != event.kind.replace("_end", "_start"):
            return f"has no {event.kind.replace('_end', '_start')} before it"
        if start.parent != event.parent:
            return f"has the parent {brief(event.parent)}, but its start has {brief(start.parent)}"
    elif start:
        return f"uses an id that was taken at {start.at_ms} ms"
    elif event.parent is not None:
        if event.parent not in starts or starts[event.parent].kind != "tool_start":
            return f"has the parent {brief(event.parent)}, but no tool call of that id has started"
    elif event.kind == "generation_start" and generating:
        return f"comes before {brief(generating.id)} has ended, but the main thread generates one message at a time"
    return ""
