"""A user's file that touches the whole public interface. Beside running here, it must pass `mypy --strict`."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import assert_type

import pytest
from hypothesis import example, given

import pytest_timing_contract
from pytest_timing_contract import (
    Buckets,
    Clock,
    FakeClock,
    Finding,
    Observation,
    ScriptEvent,
    Surface,
    Timing,
    TimingContractError,
    TimingUsageError,
    ToolCall,
    TurnClock,
    TurnRecord,
    TurnRecorder,
    TurnScript,
    Verdict,
    Window,
    assert_no_semantic_time_without_clock,
    assert_timing_captured,
    busy_ms,
    classify,
    close_window,
    decompose,
    head_and_tail,
    union_ms,
)
from pytest_timing_contract.strategies import turn_scripts


def at(seconds: float) -> datetime:
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def test_every_name_is_used() -> None:
    source = Path(__file__).read_text(encoding="utf-8")
    assert [name for name in dir(pytest_timing_contract) if source.count(name) < 2] == []


def test_clocks() -> None:
    fake = FakeClock(at(0), zone=UTC, drift_ppm=0, auto_advance=timedelta(0))
    clocks: list[Clock] = [time, fake]
    turn_clock = TurnClock(clocks[1])
    fake.advance(1)
    fake.sleep(timedelta(seconds=1))
    fake.step_wall(-60)
    assert assert_type(turn_clock.elapsed_ms(), float) == 2000
    assert assert_type(turn_clock.now(), datetime) == at(2)
    assert assert_type(fake.now(UTC), datetime) == at(-58)


def test_ambient(ambient_clock: FakeClock) -> None:
    time.sleep(60)
    assert time.monotonic_ns() == assert_type(ambient_clock.monotonic_ns(), int)


def test_turns(timing: Timing) -> None:
    tools = [(at(1), at(2))]
    started_at, generation_ms = close_window(mark=at(0.5), now=at(2.5), tools=tools)
    head_ms, tail_ms = head_and_tail(start=at(0), end=at(3), windows=[(started_at, at(2.5))], tools=tools)
    window = Window(
        message_id="m", started_at=started_at, completed_at=at(2.5).isoformat(), generation_duration_ms=generation_ms
    )
    call = ToolCall(execution_started_at=at(1), execution_completed_at=at(2), duration_ms=1000, result_status="success")
    turn = TurnRecord(
        duration_seconds=3, harness_startup_ms=head_ms, harness_teardown_ms=tail_ms, messages=[window], commands=[call]
    )
    expected = Buckets(wall_ms=3000, head_ms=500, generation_ms=1000, tool_union_ms=union_ms(tools), tail_ms=500)
    assert assert_type(timing.turn(turn, expected=expected), Buckets) == decompose(turn) == assert_timing_captured(turn)
    assert assert_type(turn.messages[0].completed_at, datetime | None) == at(2.5)
    assert assert_type(busy_ms(tools, at(1.5), at(9)), float) == 500


@given(script=turn_scripts(without=["subagents"], orphan_policy="ignored"))
@example(script=TurnScript(events=[(0, "generation_start", "g"), (100, "generation_end", "g")], wall_ms=200))
def test_scripts(script: TurnScript, fake_clock: FakeClock, timing: Timing) -> None:
    recorder = TurnRecorder(TurnClock(fake_clock))
    for event in script.play(fake_clock):
        assert_type(event, ScriptEvent)
        match event.kind:
            case "generation_start":
                recorder.generation_start(event.id, parent=event.parent)
            case "generation_end":
                recorder.generation_end(event.id)
            case "tool_start":
                recorder.tool_start(event.id, name="grep")
            case "tool_end":
                recorder.tool_end(event.id, error=False)
    timing.turn(assert_type(recorder.finish(), TurnRecord), expected=script)


def test_comparisons(timing: Timing) -> None:
    timing.emit("lab", {"items": 1}, scenario="a", schedule_hash="x")
    timing.emit("live", scenario="a", items=1)
    assert assert_type(timing.compare(lambda seed: {"n": seed}, lambda seed: {"n": seed}, seed=1), Verdict).passed

    runs = [Observation("lab", {"items": 1}, seed=1), Observation("live", {"items": 2}, seed=1)]
    surface = Surface(family="timer", phase=1, fields={"*_at": "provenance_only_time"}, sides=["lab", "live"])
    [verdict] = classify(runs, surface)
    with pytest.raises(TimingContractError) as raised:
        assert_no_semantic_time_without_clock(runs, surface)
    assert assert_type(raised.value.findings, tuple[Finding, ...]) == verdict.findings
    assert not Finding(rule="mine", message="a finding of one's own").hard
    with pytest.raises(TimingUsageError):
        timing.spans([object()])


@pytest.mark.timing_lab(seeds=2)
@pytest.mark.timing_surface("timer")
async def test_lab(timing: Timing) -> None:
    reply = timing.obligation("reply")
    async with timing.deadline("request", 60, expect={"completed"}):
        timing.observe(answer=await asyncio.sleep(0.001, "pong"))
    reply.resolve()
