from itertools import combinations, pairwise
from math import inf
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_timing_contract import Buckets, FakeClock, TimingUsageError, TurnClock, TurnScript
from pytest_timing_contract.strategies import HAZARDS, ScriptEvent, turn_scripts
from pytest_timing_contract.turns.script_layout import write_script
from pytest_timing_contract.turns.sketch import draw_sketch

OPEN, CLOSE = (100, "generation_start", "g"), (900, "generation_end", "g")
BUSY = TurnScript(
    events=[
        (50, "tool_start", "t1"),
        (100, "generation_start", "g1"),
        (150, "generation_start", "t1.g1", "t1"),
        (200, "tool_end", "t1"),
        (300, "generation_end", "g1"),
        (400, "generation_end", "t1.g1", "t1"),
        (500, "generation_start", "g2"),
        (550, "tool_start", "t2"),
        (600, "generation_end", "g2"),
        (700, "generation_end", "g1"),
    ],
    wall_ms=1000,
    wall_steps=[(300, -5000)],
)


def hazards_in(script):
    first = {}
    for event in script.events:
        first.setdefault((event.kind, event.id), event)
    ends = {id: event.at_ms for (kind, id), event in first.items() if kind.endswith("_end")}
    main = [event for event in first.values() if event.parent is None]
    windows = [(e.at_ms, ends[e.id]) for e in main if e.kind == "generation_start"]
    calls = [(e.at_ms, ends.get(e.id, inf)) for e in main if e.kind == "tool_start"]
    closed = script.orphan_policy == "closed"
    timed = [(start, end if end < inf else script.wall_ms if closed else start) for start, end in calls]
    present = {
        "startup": windows[0][0] > 0,
        "parallel_tools": any(later[0] < earlier[1] for earlier, later in combinations(calls, 2)),
        "straddling_tools": any(start < edge < end for start, end in timed for window in windows for edge in window),
        "tools_outside_windows": any(
            end > windows[-1][1] or not any(lo <= start < hi for lo, hi in windows) for start, end in timed
        ),
        "orphans": any(id not in ends for _, id in first),
        "duplicate_ends": len(first) < len(script.events),
        "subagents": len(main) < len(first),
        "wall_steps": script.wall_steps,
    }
    return {hazard for hazard, there in present.items() if there}


@pytest.mark.parametrize("orphan_policy", ["ignored", "closed"])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_hazard_can_go_and_the_others_stay(hazard, orphan_policy):
    seen = set()
    scripts = turn_scripts(without=[hazard], orphan_policy=orphan_policy)
    settings(max_examples=40)(given(scripts)(lambda script: seen.update(hazards_in(script))))()
    assert seen == set(HAZARDS) - {hazard}


@settings(max_examples=300)
@given(st.data(), st.sets(st.sampled_from(HAZARDS)), st.sampled_from(["ignored", "closed"]))
def test_any_hazards_can_go_together(data, without, orphan_policy):
    script = data.draw(turn_scripts(without=without, orphan_policy=orphan_policy))
    assert hazards_in(script) & without == set()
    assert script.buckets.residual_ms == 0


def seeded_scripts(*without, orphan_policy="ignored"):
    """Unlike Hypothesis's, these are the same on every version and in every selection of tests."""
    hazards = frozenset(without)
    return [write_script(draw_sketch(Random(seed), hazards), hazards, orphan_policy) for seed in range(100)]


@pytest.mark.parametrize("orphan_policy", ["ignored", "closed"])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_hazard_goes_from_every_script(hazard, orphan_policy):
    scripts = seeded_scripts(hazard, orphan_policy=orphan_policy)
    assert set().union(*map(hazards_in, scripts)) == set(HAZARDS) - {hazard}


def test_the_first_of_every_choice_gives_the_simplest_script():
    sketch = draw_sketch(SimpleNamespace(choice=lambda options: options[0]), frozenset())
    simplest = TurnScript(events=[(0, "generation_start", "g1"), (100, "generation_end", "g1")])
    assert write_script(sketch, frozenset(), "ignored") == simplest


def test_scripts_hold_exact_ties():
    ties = {
        (first.kind, second.kind, first.id == second.id)
        for script in seeded_scripts("parallel_tools", "subagents")
        for first, second in pairwise(script.events)
        if first.at_ms == second.at_ms
    }
    assert ("tool_start", "tool_end", True) in ties, "a call that takes no time"
    assert ("tool_end", "tool_start", False) in ties, "a call that starts as another ends"
    assert ("generation_end", "generation_end", True) in ties, "an end that is repeated at once"


def test_a_subagent_starts_while_its_call_runs():
    for script in seeded_scripts():
        ended = set()
        for event in script.events:
            assert event.kind != "generation_start" or event.parent not in ended
            ended |= {event.id} if event.kind == "tool_end" else set()


def test_events_may_be_given_as_objects():
    events = [ScriptEvent(at_ms=at_ms, kind=kind, id=id) for at_ms, kind, id in (OPEN, CLOSE)]
    assert TurnScript(events=events) == TurnScript(events=[OPEN, CLOSE])


@pytest.mark.parametrize(("orphan_policy", "expected"), [("ignored", (400, 150, 400)), ("closed", (350, 600, 0))])
def test_the_true_buckets(orphan_policy, expected):
    script = TurnScript(events=BUSY.events, wall_ms=1000, orphan_policy=orphan_policy)
    generation_ms, union_ms, tail_ms = expected
    assert script.buckets == Buckets(
        wall_ms=1000, head_ms=50, generation_ms=generation_ms, tool_union_ms=union_ms, tail_ms=tail_ms
    )


def test_no_call_is_zero_and_only_orphans_is_unknown():
    assert TurnScript(events=[OPEN, CLOSE]).buckets.tool_union_ms == 0
    assert TurnScript(events=[OPEN, (200, "tool_start", "t"), CLOSE]).buckets.tool_union_ms is None


def test_play_moves_the_clock_from_where_it_stands():
    clock = FakeClock()
    clock.advance(7)
    turn_clock, wall_start = TurnClock(clock), clock.time_ns()
    seen = [(turn_clock.elapsed_ms(), (clock.time_ns() - wall_start) / 1e6) for _ in BUSY.play(clock)]
    assert seen == [(event.at_ms, event.at_ms - 5000 * (event.at_ms >= 300)) for event in BUSY.events]
    assert turn_clock.elapsed_ms() == 1000


def test_play_does_not_count_as_a_use_of_the_clock():
    clock = FakeClock()
    assert tuple(BUSY.play(clock)) == BUSY.events
    assert clock.unused


@given(turn_scripts() | turn_scripts(orphan_policy="closed"))
def test_both_texts_paste_back(script):
    assert {eval(text, {"TurnScript": TurnScript}) for text in (repr(script), str(script))} == {script}


def test_the_timeline():
    assert str(BUSY).splitlines() == [
        r"TurnScript(",
        r"    events=[",
        r"        ( 50, 'tool_start', 't1'),                 # /",
        r"        (100, 'generation_start', 'g1'),           # | /",
        r"        (150, 'generation_start', 't1.g1', 't1'),  # | | /  a sub-agent's",
        r"        (200, 'tool_end', 't1'),                   # \ | |  took 150ms",
        r"                                                   #   | |  at 300ms the wall clock jumps by -5000ms",
        r"        (300, 'generation_end', 'g1'),             #   \ |  took 200ms",
        r"        (400, 'generation_end', 't1.g1', 't1'),    #     \  took 250ms",
        r"        (500, 'generation_start', 'g2'),           # /",
        r"        (550, 'tool_start', 't2'),                 # | /    never ends",
        r"        (600, 'generation_end', 'g2'),             # \ |    took 100ms",
        r"        (700, 'generation_end', 'g1'),             #   |    a repeated end",
        r"    ],",
        r"    wall_ms=1000,",
        r"    wall_steps=[(300, -5000)],",
        r"    # head 50ms, generation 400ms, tools 150ms, tail 400ms",
        r")",
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"events": []}, "needs a main-thread generation"),
        ({"events": [OPEN, (100, "generation_end", "g")]}, "needs a main-thread generation"),
        ({"events": [OPEN]}, "'g' never ends"),
        ({"events": [CLOSE]}, r"events\[0\].* has no generation_start before it"),
        ({"events": [OPEN, (200, "tool_end", "g")]}, "has no tool_start before it"),
        ({"events": [OPEN, (50, "generation_end", "g")]}, "is at 50 ms, but follows an event at 100 ms"),
        ({"events": [OPEN, (200, "tool_start", "g")]}, "an id that was taken at 100 ms"),
        ({"events": [OPEN, (200, "generation_start", "h")]}, "before 'g' has ended"),
        ({"events": [OPEN, (200, "tool_start", "t", "g")]}, "no tool call of that id"),
        ({"events": [OPEN, (200, "tool_start", "t", "")]}, "no tool call of that id"),
        ({"events": [OPEN, (200, "generation_end", "g", "t")]}, "has the parent 't', but its start has None"),
        ({"events": [OPEN, (200, "tool_strat", "t")]}, "did you mean 'tool_start'"),
        ({"events": [(0.5, "tool_start", "t")]}, r"events\[0\] must be .* not 0.5"),
        ({"events": [(0, "tool_start", 1)]}, "ids are text"),
        ({"events": [("tool_start", "t")]}, r"must be \(at_ms, kind, id\)"),
        ({"wall_ms": 500}, "wall_ms is 500, but the script runs until 900 ms"),
        ({"wall_ms": None}, "wall_ms must be"),
        ({"wall_steps": [(901, 5)]}, "runs until 901 ms"),
        ({"wall_steps": [5]}, r"wall_steps\[0\] must be \(at_ms, step_ms\)"),
        ({"orphan_policy": "close"}, "did you mean 'closed'"),
    ],
)
def test_a_script_with_no_true_answer_is_refused(keywords, message):
    with pytest.raises(TimingUsageError, match=message):
        TurnScript(**{"events": [OPEN, CLOSE], **keywords})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: turn_scripts(without=["orphan"]), "did you mean 'orphans'"),
        (lambda: turn_scripts(without="orphans"), "without must be a list, not 'orphans'"),
        (lambda: turn_scripts(orphan_policy="ignore"), "did you mean 'ignored'"),
        (lambda: BUSY.play(TurnClock(FakeClock())), "moves a FakeClock"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(TimingUsageError, match=message):
        call()
