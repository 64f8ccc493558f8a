"""The suite of harness.py. No test waits: the model and the tools move the fake clock instead."""

import asyncio

import pytest
from harness import Agent, Reducer, Reply
from hypothesis import example, given, settings

from pytest_timing_contract import Buckets, TurnScript
from pytest_timing_contract.strategies import turn_scripts


@settings(deadline=None)  # Hypothesis's own limit on an example would let a busy machine fail the test.
@given(script=turn_scripts())
@example(
    script=TurnScript(
        events=[(0, "generation_start", "g1"), (100, "tool_start", "t1"), (200, "generation_end", "g1")], wall_ms=300
    )
)
def test_the_reducer_books_any_turn_right(script, fake_clock, timing):
    reducer = Reducer(fake_clock)
    for event in script.play(fake_clock):
        reducer.feed(event.kind, event.id, event.parent)
    timing.turn(reducer.finish(), expected=script)


class Model:
    """Takes two seconds over each reply, and notes what it was given."""

    def __init__(self, clock, *replies):
        self.clock, self.replies, self.asked = clock, iter(replies), []

    async def __call__(self, results, timeout):
        self.asked.append((results, timeout))
        self.clock.advance(2)
        return next(self.replies)


def tool(clock, seconds):
    async def run(timeout):
        ends_at = clock.monotonic() + seconds
        await asyncio.sleep(0)  # The calls of a batch all start before the first one moves the clock.
        clock.advance(ends_at - clock.monotonic())
        return f"done within {timeout:g} s"

    return run


def test_parallel_tools_are_counted_once(fake_clock, timing):
    model = Model(fake_clock, Reply(tools=["read", "search"]), Reply(answer="42"))
    agent = Agent(model, {"read": tool(fake_clock, 1), "search": tool(fake_clock, 3)}, clock=fake_clock)

    answer, turn = asyncio.run(agent.run())

    assert answer == "42"
    assert model.asked == [({}, 600), ({"read": "done within 60 s", "search": "done within 60 s"}, 595)]
    timing.turn(turn, expected=Buckets(wall_ms=7000, head_ms=0, generation_ms=4000, tool_union_ms=3000, tail_ms=0))


def test_each_turn_has_its_own_record(fake_clock, timing):
    agent = Agent(Model(fake_clock, Reply(answer="one"), Reply(answer="two")), {}, clock=fake_clock)
    for expected in ("one", "two"):
        fake_clock.advance(30)
        answer, turn = asyncio.run(agent.run())
        assert answer == expected
        timing.turn(turn, expected=Buckets(wall_ms=2000, head_ms=0, generation_ms=2000, tool_union_ms=0, tail_ms=0))


def test_with_no_time_the_model_is_not_asked(fake_clock, timing):
    model = Model(fake_clock, Reply(answer="too late"))

    answer, turn = asyncio.run(Agent(model, {}, clock=fake_clock).run(budget_s=0))

    assert (answer, model.asked) == ("", [])
    timing.turn(turn, expect_generation=False)


@pytest.mark.parametrize("budget_s", [1, 2])
def test_a_tool_is_stopped_at_the_deadline(budget_s, fake_clock, timing):
    log = []

    async def slow(timeout):
        log.append(f"given {timeout:g} s")
        try:
            for _ in range(1000):
                await asyncio.sleep(0)
        except asyncio.CancelledError:
            log.append("cancelled")
            raise

    async def run():
        agent = Agent(Model(fake_clock, Reply(tools=["slow"])), {"slow": slow}, clock=fake_clock)
        answer, turn = await agent.run(budget_s)
        assert (answer, log) == ("", ["given 0 s", "cancelled"])
        return turn

    turn = asyncio.run(run())

    assert [call.tool_id for call in turn.commands] == ["slow-1"]
    assert turn.tool_union_ms is None
    timing.turn(turn, expected=Buckets(wall_ms=2000, head_ms=0, generation_ms=2000, tool_union_ms=None, tail_ms=0))
