import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_timing_contract import (
    Buckets,
    FakeClock,
    TimingContractError,
    TimingUsageError,
    TurnClock,
    TurnRecorder,
    assert_timing_captured,
    decompose,
)
from pytest_timing_contract.strategies import turn_scripts

START = datetime(2000, 1, 1, tzinfo=UTC)
KINDS = ["generation_start", "first_delta", "generation_end", "tool_start", "tool_end"]


def t(ms):
    return START + timedelta(milliseconds=ms)


def record(*events, end=1000, crashed=False, start=START):
    """Each event is (ms, kind, id), and perhaps a dict of keywords."""
    clock = FakeClock(start)
    recorder = TurnRecorder(TurnClock(clock))
    for at_ms, kind, id, *keywords in events:
        clock.advance(start + timedelta(milliseconds=at_ms) - clock.now(UTC))
        getattr(recorder, kind)(id, **dict(*keywords))
    clock.advance(start + timedelta(milliseconds=end) - clock.now(UTC))
    return recorder.finish(crashed=crashed)


def buckets(turn):
    found = assert_timing_captured(turn, max_residual_pct=0, floor_ms=0.1)
    return found.head_ms, found.generation_ms, found.tool_union_ms, found.tail_ms


def rules(turn):
    with pytest.raises(TimingContractError) as caught:
        assert_timing_captured(turn)
    return {finding.rule for finding in caught.value.findings}


OPEN, CLOSE = (100, "generation_start", "g"), (900, "generation_end", "g")


@settings(max_examples=300)
@given(turn_scripts())
def test_every_script_passes_every_rule(script):
    clock = FakeClock()
    recorder = TurnRecorder(TurnClock(clock))
    for event in script.play(clock):
        getattr(recorder, event.kind)(event.id, parent=event.parent)
    turn = recorder.finish()
    assert assert_timing_captured(turn, expected=script, max_residual_pct=0, floor_ms=0) == script.buckets
    assert turn.tool_union_ms == script.buckets.tool_union_ms


@given(turn_scripts(without=["duplicate_ends"]), st.randoms(use_true_random=True))
def test_stamped_events_may_arrive_in_any_order(script, random):
    events = [(script.wall_ms, e.kind, e.id, {"parent": e.parent, "at": t(e.at_ms)}) for e in script.events]
    random.shuffle(events)
    assert_timing_captured(record(*events, end=script.wall_ms), expected=script, max_residual_pct=0, floor_ms=0)


@given(
    st.lists(st.tuples(st.sampled_from(KINDS), st.sampled_from("abc"), st.sampled_from([None, None, "a"])), max_size=20)
)
def test_no_stream_breaks_the_arithmetic(stream):
    events = [(10 * n, kind, id, {"parent": parent}) for n, (kind, id, parent) in enumerate(stream)]
    try:
        assert_timing_captured(record(*events), max_residual_pct=0, floor_ms=0)
    except TimingContractError as error:
        broken = {finding.rule for finding in error.findings}
    else:
        broken = set()
    assert broken <= {"unmeasured"}


def test_windows_tile_and_a_latency_includes_the_wait():
    turn = record(
        (100, "generation_start", "g1"),
        (130, "first_delta", "g1"),
        (140, "first_delta", "g1"),
        (200, "generation_end", "g1"),
        (200, "tool_start", "t", {"name": "grep"}),
        (500, "tool_end", "t", {"error": True}),
        (600, "generation_start", "g2"),
        (650, "first_delta", "g2"),
        (900, "generation_end", "g2"),
    )
    assert [
        (m.message_id, m.started_at, m.completed_at, m.generation_duration_ms, m.first_delta_latency_ms, m.tool_use_ids)
        for m in turn.messages
    ] == [("g1", t(100), t(200), 100, 30, ("t",)), ("g2", t(200), t(900), 400, 450, ())]
    assert [(c.tool_name, c.duration_ms, c.result_status) for c in turn.commands] == [("grep", 300, "error")]
    assert (turn.started_at, turn.completed_at, buckets(turn)) == (t(0), t(1000), (100, 500, 300, 100))


def test_the_turn_starts_with_the_recorder_and_not_with_its_clock():
    clock = FakeClock()
    turn_clock = TurnClock(clock)
    clock.advance(5)
    recorder = TurnRecorder(turn_clock)
    clock.advance(2)
    assert decompose(recorder.finish()) == Buckets(wall_ms=2000, tool_union_ms=0)


def test_repeats_change_nothing():
    call = [(200, "tool_start", "t"), (300, "tool_end", "t")]
    repeats = [(950, kind, "t" if "tool" in kind else "g") for kind in KINDS]
    assert record(OPEN, *call, CLOSE, *repeats) == record(OPEN, *call, CLOSE)


def test_an_orphan_keeps_its_start_and_gets_no_end():
    turn = record(OPEN, (200, "tool_start", "t"), CLOSE)
    [call] = turn.commands
    assert (call.execution_started_at, call.execution_completed_at, call.duration_ms) == (t(200), None, None)
    assert (call.result_status, turn.tool_union_ms, buckets(turn)) == ("unknown", None, (100, 800, None, 100))


def test_a_crash_in_the_first_generation_leaves_no_window():
    turn = record(OPEN, crashed=True)
    assert [(m.started_at, m.completed_at, m.generation_duration_ms) for m in turn.messages] == [(t(100), None, None)]
    assert buckets(turn) == (None, None, 0, None)


def test_an_abandoned_generation_still_ends_the_head():
    assert buckets(record((40, "generation_start", "lost"), OPEN, CLOSE)) == (40, 860, 0, 100)


def test_a_later_generation_needs_no_start():
    assert buckets(record(OPEN, CLOSE, (950, "generation_end", "next"))) == (100, 850, 0, 50)


def test_a_start_that_was_never_seen_is_not_made_up():
    turn = record((50, "generation_end", "first"), OPEN, CLOSE)
    assert (turn.harness_startup_ms, turn.messages[0].generation_duration_ms) == (None, None)
    assert rules(turn) == {"unmeasured"}
    turn = record(OPEN, (300, "tool_end", "t"), (400, "tool_start", "t"), CLOSE)
    assert (turn.commands[0].execution_started_at, turn.commands[0].duration_ms) == (None, None)
    assert rules(turn) == {"unmeasured"}


@pytest.mark.parametrize("later", [[], [OPEN, CLOSE]], ids=["alone", "as the next starts"])
def test_a_first_generation_with_only_an_end_is_no_window(later):
    turn = record((100, "generation_end", "first"), *later)
    assert (turn.harness_startup_ms, turn.messages[0].started_at, turn.messages[0].generation_duration_ms) == (
        None,
    ) * 3


def test_a_subagents_call_with_only_an_end_is_still_the_subagents():
    turn = record(OPEN, (300, "tool_end", "t", {"parent": "p"}), CLOSE)
    assert (turn.commands[0].tool_name, buckets(turn)) == (None, (100, 800, 0, 100))


@pytest.mark.parametrize(("at_ms", "latency_ms"), [(99, None), (100, 0), (900, 800), (901, None)])
def test_a_first_delta_counts_within_its_window(at_ms, latency_ms):
    [window] = record(OPEN, (500, "first_delta", "g", {"at": t(at_ms)}), CLOSE).messages
    assert window.first_delta_latency_ms == latency_ms


def test_a_subagent_may_reuse_ids_and_name_its_parent_once():
    inner = {"parent": "t"}
    turn = record(
        OPEN,
        (200, "tool_start", "t"),
        (210, "generation_start", "g", inner),
        (220, "generation_end", "g", inner),
        (230, "tool_start", "t", inner),
        (240, "tool_start", "other", inner),
        (300, "tool_end", "t"),
        (700, "tool_end", "t", inner),
        (800, "tool_end", "other"),
        CLOSE,
    )
    assert [(c.tool_id, c.duration_ms) for c in turn.commands] == [("t", 100), ("t/t", 470), ("other", 560)]
    assert buckets(turn) == (100, 700, 100, 100)


def test_a_subagent_with_calls_and_no_generation_is_not_counted():
    calls = [(200, "tool_start", "t", {"parent": "p"}), (300, "tool_end", "t", {"parent": "p"})]
    assert buckets(record(OPEN, *calls, CLOSE)) == (100, 800, 0, 100)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (t(200).astimezone(timezone(timedelta(hours=2))), t(500).isoformat(), (100, 500, 300, 100)),
        (t(-30), t(200), (0, 700, 200, 100)),
        (t(800), t(1030), (100, 700, 200, 0)),
        (t(-30), t(0), (100, 800, 0, 100)),
        (t(1000), t(1030), (100, 800, 0, 100)),
        (t(200.999), t(200), (100, 800, 0, 100)),
    ],
)
def test_a_childs_stamps(start, end, expected):
    call = [(600, "tool_start", "t", {"at": start}), (600, "tool_end", "t", {"at": end})]
    assert buckets(record(OPEN, *call, CLOSE)) == expected


@pytest.mark.parametrize(("start", "end", "rule"), [(60_000, 60_100, "mixed-clocks"), (201, 200, "inverted")])
def test_stamps_that_cannot_be_right_are_left_for_the_rules(start, end, rule):
    call = [(600, "tool_start", "t", {"at": t(start)}), (600, "tool_end", "t", {"at": t(end)})]
    assert rule in rules(record(OPEN, *call, CLOSE))


@pytest.mark.parametrize(
    "stream",
    [
        [(100, "generation_start"), (200, "first_delta"), (300, "generation_end")],
        [(100, "generation_start"), (100, "generation_end")],
        [(100, "tool_start"), (200, "tool_end")],
        [(100, "tool_end"), (200, "tool_start")],
        [(100.5, "tool_start"), (100, "tool_end")],
        [(1100, "tool_start"), (1200, "tool_end")],
        [(-200, "tool_start"), (-100, "tool_end")],
    ],
)
def test_an_event_on_the_epoch_is_an_event_like_any_other(stream):
    def replay(start):
        """With their own stamps, and then repeated without. A start that comes after its end has none."""
        late = stream[0][1] == "tool_end"
        stamps = [None if late and n else start + timedelta(milliseconds=ms) for n, (ms, _) in enumerate(stream)]
        events = [(500, kind, "x", {"at": stamp}) for (_, kind), stamp in zip(stream, stamps, strict=True)]
        turn = record(*events, *[(600, kind, "x") for _, kind in stream], start=start)
        return attrs.asdict(turn, value_serializer=lambda _, __, v: v - start if isinstance(v, datetime) else v)

    for ms, _ in stream:
        assert replay(datetime(1970, 1, 1, tzinfo=UTC) - timedelta(milliseconds=ms)) == replay(START)


def test_nothing_changes_after_finish():
    clock = FakeClock()
    recorder = TurnRecorder(TurnClock(clock))
    recorder.tool_start("t")
    turn = recorder.finish()
    clock.advance(1)
    recorder.tool_end("t")
    assert recorder.finish() == turn


def test_threads_that_race_on_the_same_calls_lose_and_repeat_nothing():
    class Yielding(FakeClock):
        reads = 0

        def monotonic_ns(self):
            self.reads += 1
            time.sleep(1e-6)
            return super().monotonic_ns()

    clock = Yielding(auto_advance=0.001)
    recorder, barrier = TurnRecorder(TurnClock(clock)), threading.Barrier(4)
    clock.reads = 0

    def work(_):
        barrier.wait()
        for id in range(100):
            recorder.tool_start(id)
            recorder.tool_end(id)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert clock.reads == 200
    assert [call.duration_ms for call in recorder.finish().commands] == [1.0] * 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda recorder: TurnRecorder(FakeClock()), "takes a TurnClock"),
        (lambda recorder: TurnRecorder(TurnClock), "takes a TurnClock"),
        (lambda recorder: recorder.tool_start(None), "id must be"),
        (lambda recorder: recorder.tool_start("t", parent=[]), r"parent must be .* not \[\]"),
        (lambda recorder: recorder.tool_start("t", at=1.5), "at must be .* not 1.5"),
        (lambda recorder: recorder.tool_start("t", at=0), "at must be .* not 0"),
        (lambda recorder: recorder.tool_end("t", at=datetime(2000, 1, 1)), "with a time zone"),
        (lambda recorder: recorder.finish(crashed="yes"), "crashed must be True or False"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_trace(call, message):
    recorder = TurnRecorder(TurnClock(FakeClock()))
    with pytest.raises(TimingUsageError, match=message):
        call(recorder)
    assert recorder.finish().commands == ()


def test_production_code_loads_no_test_library():
    code = (
        "import sys; from pytest_timing_contract import TurnRecorder, TurnScript, close_window;"
        "print({'pytest', 'hypothesis', 'asyncio', 'time_machine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
