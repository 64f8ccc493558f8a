"""The scripts catch each defect that real harnesses have had. tests/benchmarks/scripts.py runs many more seeds."""

from datetime import UTC, timedelta

import pytest
from hypothesis import Phase, given, seed, settings

from pytest_timing_contract import (
    FakeClock,
    TimingContractError,
    TurnClock,
    assert_timing_captured,
    busy_ms,
    close_window,
    head_and_tail,
    union_ms,
)
from pytest_timing_contract.strategies import HAZARDS, turn_scripts

MS = timedelta(milliseconds=1)

# Each defect, with the hazards that must go to hide it.
DEFECTS = {
    "tools summed": ["parallel_tools"],
    "tools summed in a window": ["parallel_tools"],
    "tool left in the head": ["startup"],
    "tool left in the tail": ["tools_outside_windows"],
    "tool left in a window": None,
    "running tool left in a window": ["straddling_tools"],
    "windows do not tile": None,
    "spans cleared when a generation starts": ["straddling_tools", "tools_outside_windows"],
    "repeated end republishes a window": ["duplicate_ends"],
    "repeated end closes another window": ["duplicate_ends"],
    "repeated end lengthens a call": ["duplicate_ends"],
    "sub-agent's generation counted": ["subagents"],
    "sub-agent's call counted": ["subagents"],
    "sub-agent moves the mark": ["subagents"],
    "start-up booked as generation": ["startup"],
    "orphan given an end": ["orphans"],
    "orphan given an end but no duration": ["orphans"],
    "parallel tools share one start": ["parallel_tools"],
    "stamps from the wall clock": ["wall_steps"],
    "unknown duration written as 0.0": ["orphans"],
    "unknown union written as 0.0": ["orphans"],
    "unknown union stored as 0.0": ["orphans"],
    "seconds for milliseconds": None,
    "whole seconds dropped": None,
    "missing message_id": None,
}


class Reducer:
    """Right, but for the one defect that it is given."""

    def __init__(self, clock, defect=None, close_orphans=False):
        self.defect, self.close_orphans = defect, close_orphans
        self.now = (lambda: clock.now(UTC)) if defect == "stamps from the wall clock" else TurnClock(clock).now
        self.start = self.now()
        self.mark = self.start if defect == "start-up booked as generation" else None
        self.windows, self.starts, self.ends, self.cleared = [], {}, {}, set()
        self.closed = {}

    def feed(self, kind, id, parent):
        now, defect = self.now(), self.defect
        if parent and defect == "sub-agent moves the mark" and kind == "generation_end" and self.mark:
            self.mark = now
        if parent and defect == "sub-agent's generation counted" and kind == "generation_end":
            self.windows.append((id, self.mark or self.start, now, frozenset()))
            self.mark = now
        if parent and not (defect == "sub-agent's call counted" and kind.startswith("tool")):
            return
        getattr(self, kind)(id, now)

    def generation_start(self, id, now):
        if self.mark is None or self.defect == "windows do not tile":
            self.mark = now
        if self.defect == "spans cleared when a generation starts":
            self.cleared = set(self.ends)

    def generation_end(self, id, now):
        if id in self.closed:
            if self.defect == "repeated end republishes a window":
                self.windows.append(self.closed[id])
            if self.defect != "repeated end closes another window":
                return
        running = self.starts.keys() - self.ends.keys() if self.defect == "running tool left in a window" else set()
        self.closed[id] = (id, self.mark, now, self.cleared | running)
        self.windows.append(self.closed[id])
        self.mark = now

    def tool_start(self, id, now):
        self.starts[id] = self.newest_start = now

    def tool_end(self, id, now):
        if id not in self.ends and self.defect == "parallel tools share one start":
            self.starts[id] = self.newest_start
        if id not in self.ends or self.defect == "repeated end lengthens a call":
            self.ends[id] = now

    def finish(self):
        end, defect = self.now(), self.defect
        commands = [self.command(id, start, end) for id, start in self.starts.items()]
        bounded = [command for command in commands if command["execution_completed_at"]]
        spans = {c["tool_id"]: (c["execution_started_at"], c["execution_completed_at"]) for c in bounded}
        bounds = {"start": self.start, "end": end, "windows": [window[1:3] for window in self.windows]}
        head_ms, tail_ms = head_and_tail(**bounds, tools=spans.values())
        whole_head_ms, whole_tail_ms = head_and_tail(**bounds)
        stored_union_ms = {
            "tools summed": sum(union_ms([span]) for span in spans.values()) if spans else None,
            "unknown union stored as 0.0": union_ms(spans.values()),
        }
        return {
            "duration_seconds": (end - self.start).total_seconds(),
            "harness_startup_ms": whole_head_ms if defect == "tool left in the head" else head_ms,
            "harness_teardown_ms": whole_tail_ms if defect == "tool left in the tail" else tail_ms,
            "tool_union_ms": stored_union_ms.get(defect),
            "messages": [self.message(*window, spans) for window in self.windows],
            "commands": commands,
        }

    def message(self, id, mark, now, unseen, spans):
        tools = [span for call, span in spans.items() if call not in unseen and self.defect != "tool left in a window"]
        started_at, generation_ms = close_window(mark=mark, now=now, tools=tools)
        if self.defect == "tools summed in a window":
            generation_ms = max((now - mark) / MS - sum(busy_ms([span], mark, now) for span in tools), 0)
        return {
            "started_at": started_at,
            "completed_at": now,
            "generation_duration_ms": generation_ms / (1000 if self.defect == "seconds for milliseconds" else 1),
            "message_id": None if self.defect == "missing message_id" else id,
        }

    def command(self, id, start, turn_end):
        end, defect = self.ends.get(id), self.defect
        duration_ms = end and (end - start) / MS
        if end and defect == "whole seconds dropped":
            duration_ms = (end - start).microseconds / 1000
        if not end:
            if self.close_orphans or defect in ("orphan given an end", "orphan given an end but no duration"):
                end = turn_end
            if defect == "unknown union written as 0.0":
                end = start
            duration_ms = {"orphan given an end": (turn_end - start) / MS, "unknown duration written as 0.0": 0.0}.get(
                defect
            )
        return {
            "tool_id": id,
            "execution_started_at": start,
            "execution_completed_at": end,
            "duration_ms": duration_ms,
            "result_status": "success" if id in self.ends else "unknown",
        }


def check(script, defect=None):
    clock = FakeClock()
    reducer = Reducer(clock, defect, close_orphans=script.orphan_policy == "closed")
    for event in script.play(clock):
        reducer.feed(event.kind, event.id, event.parent)
    assert_timing_captured(reducer.finish(), expected=script, max_residual_pct=0, floor_ms=0.1)


def hunt(defect, hunt_seed, phases=(Phase.generate, Phase.shrink)):
    """How many examples it took to find the defect, and the script that it shrank to. None if 100 found nothing."""
    failed = []

    @seed(hunt_seed)
    @settings(max_examples=100, phases=phases, database=None, deadline=None)
    @given(turn_scripts())
    def test(script):
        failed.append(script)
        check(script, defect)
        failed[-1] = None

    try:
        test()
    except TimingContractError:
        return next(count for count, script in enumerate(failed, 1) if script), failed[-1]
    return None


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defect_is_caught(defect):
    assert all(hunt(defect, hunt_seed, phases=[Phase.generate]) for hunt_seed in range(3))


@pytest.mark.parametrize(
    "defect",
    [
        "tools summed",
        "repeated end closes another window",
        "spans cleared when a generation starts",
        "sub-agent's call counted",
        "sub-agent moves the mark",
    ],
)
def test_a_failure_shrinks(defect):
    _, script = hunt(defect, 0)
    assert len(script.events) <= 8


@pytest.mark.parametrize("orphan_policy", ["ignored", "closed"])
def test_the_reducer_is_right_without_a_defect(orphan_policy):
    given(turn_scripts(orphan_policy=orphan_policy))(lambda script: check(script))()


@pytest.mark.parametrize("defect", [defect for defect, hazards in DEFECTS.items() if hazards])
def test_a_defect_needs_its_hazards(defect):
    settings(max_examples=40)(given(turn_scripts(without=DEFECTS[defect]))(lambda script: check(script, defect)))()


def test_each_hazard_has_a_defect():
    assert {hazard for hazards in DEFECTS.values() for hazard in hazards or ()} == set(HAZARDS)
