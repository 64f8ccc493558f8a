import json
import math
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_timing_contract import Buckets, TimingContractError, assert_timing_captured, decompose
from pytest_timing_contract.findings import RULES
from pytest_timing_contract.turns import Limits, as_turn, check_turn
from pytest_timing_contract.turns.wording import format_ms

NAN, INF = math.nan, math.inf


def at(ms):
    return None if ms is None else datetime(2030, 1, 1) + timedelta(milliseconds=ms)


def window(start, end, duration=..., **fields):
    duration = end - start if duration is ... else duration
    return {"started_at": at(start), "completed_at": at(end), "generation_duration_ms": duration, **fields}


def tool(start, end, duration=..., status="success", **fields):
    bounds = {"execution_started_at": at(start), "execution_completed_at": at(end)}
    return {**bounds, "duration_ms": end - start if duration is ... else duration, "result_status": status, **fields}


def turn(messages=None, commands=(), *, wall=3000, head=500, tail=500, **fields):
    """By default a healthy turn, with one window from 500 to 2500 ms."""
    return {
        "duration_seconds": None if wall is None else wall / 1000,
        "harness_startup_ms": head,
        "harness_teardown_ms": tail,
        "messages": [window(500, 2500)] if messages is None else messages,
        "commands": commands,
        **fields,
    }


def empty(**fields):
    return turn([], **{"head": None, "tail": None, **fields})


def delegating(message=None, call=None):
    """A healthy turn whose one tool runs a sub-agent, with this message and this call."""
    message = {**(message or window(1000, 1400)), "parent_tool_use_id": "agent", "tool_use_ids": ["kid"]}
    call = {**(call or tool(1400, 2800)), "tool_id": "kid"}
    return turn([window(500, 2500, 1000), message], [tool(1000, 2000, tool_id="agent"), call])


def check(record, **limits):
    return check_turn(as_turn(record), Limits(**limits))


def rules(record, **limits):
    return " ".join(sorted(finding.rule for finding in check(record, **limits).findings))


def buckets(record):
    return attrs.astuple(decompose(record))


class TestBuckets:
    def test_tool_time_is_a_union_outside_the_other_three(self):
        calls = [tool(100, 200), tool(1000, 1500), tool(1200, 1800), tool(2400, 2700)]
        record = turn([window(500, 2500, 1100)], calls, head=400, tail=300, started_at=at(0), completed_at=at(3000))
        assert attrs.astuple(assert_timing_captured(record)) == (3000, 400, 1100, 1200, 300, 0)

    def test_the_residual_is_positive_for_lost_time_and_negative_for_double_time(self):
        assert [decompose(turn(head=head)).residual_ms for head in (400, 600, None)] == [100, -100, 500]

    def test_unknown_and_zero_stay_apart(self):
        assert buckets(empty()) == (3000, None, None, 0, None, 3000)
        assert buckets(turn([window(0, 0)], [tool(0, 0)], head=0, tail=0)) == (3000, 0, 0, 0, 0, 3000)

    @pytest.mark.parametrize("wall", [None, 0])
    def test_a_wall_of_zero_is_unmeasured(self, wall):
        assert buckets(turn(wall=wall)) == (None, 500, 2000, 0, 500, None)

    def test_but_not_between_equal_bounds(self):
        assert decompose(empty(wall=0, started_at=at(0), completed_at=at(0))).wall_ms == 0
        assert decompose(empty(wall=0, started_at=at(0), completed_at=at(1))).wall_ms is None

    def test_floats_leave_no_dust(self):
        assert repr(buckets(turn([window(0, 1000.7)], wall=1001, head=0.1, tail=0.2))[::5]) == "(1001.0, 0.0)"

    @pytest.mark.parametrize(
        ("calls", "union"),
        [
            ([], 0),
            ([tool(None, None, 250)], None),
            ([tool(0, None, None, "unknown")], None),
            ([tool(None, None, 250), tool(0, 100)], 100),
            ([tool(100, 0, 5)], 0),
            *[([tool(0, 100, None, status)], 100) for status in ("success", "error", "unknown", None)],
        ],
    )
    def test_the_union_is_recomputed_from_bounds_alone(self, calls, union):
        assert decompose(turn(commands=calls, tool_union_ms=999)).tool_union_ms == union

    @pytest.mark.parametrize(
        "other",
        [
            window(0, 9000, role="user"),
            window(9e9, -9e9, None, message_id=None),
            {"started_at": "1970-01-01T00:00:00Z", "generation_duration_ms": None},
            window(600, 9000, parent_tool_use_id="agent", message_id=None),
        ],
    )
    def test_only_the_main_threads_measured_assistant_messages_count(self, other):
        assert assert_timing_captured(turn([other, window(500, 2500)])) == decompose(turn())

    @pytest.mark.parametrize("message", [None, window(0, 0, None), window(None, None, 400)])
    @pytest.mark.parametrize("call", [None, tool(None, None, None), tool(1400, 99_000)])
    def test_a_sub_agents_work_is_inside_its_tool_call_and_may_be_untimed(self, message, call):
        assert attrs.astuple(assert_timing_captured(delegating(message, call))) == (3000, 500, 1000, 1000, 500, 0)

    def test_messages_with_the_same_bounds_are_one_window_in_any_order(self):
        messages = [window(1500, 2500, 300), window(500, 1500), window(1500, 2500, 700)]
        assert assert_timing_captured(turn(messages)).generation_ms == 2000

    def test_a_window_across_a_fold_lasts_its_hour(self):
        first = datetime(2024, 11, 3, 1, 30, tzinfo=ZoneInfo("America/New_York"))
        message = {"started_at": first, "completed_at": first.replace(fold=1), "generation_duration_ms": 3_600_000}
        assert rules(turn([message], wall=3_601_000)) == ""


def short(wall, residual):
    return turn([window(0, wall / 2)], wall=wall, head=0, tail=wall / 2 - residual)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("wall", "limits", "tolerance"),
    [
        (3000, {}, 30),
        (100, {}, 5),
        (10, {}, 2),
        (0.3, {}, 0.1),
        (3000, {"max_residual_pct": 10}, 300),
        (3000, {"max_residual_pct": 0}, 5),
        (3000, {"floor_ms": 50}, 50),
        (3000, {"max_residual_pct": 0, "floor_ms": 0}, 0),
    ],
)
def test_identity_needs_both_the_floor_and_the_percentage(wall, limits, tolerance, sign):
    assert rules(short(wall, sign * tolerance), **limits) == ""
    assert rules(short(wall, sign * (tolerance + 0.001)), **limits) == "identity"


def two(first_end, second_start, commands=()):
    return turn([window(500, first_end), window(second_start, 2500)], commands)


def with_tool(call, **fields):
    """Healthy if the call runs from 1000 to 1500 ms."""
    return turn([window(500, 2500, 1500)], [call], **fields)


# The rule, a record just within it, and one just past it.
THRESHOLDS = [
    ("window-gap", two(1000, 1005), two(1000, 1005.001)),
    ("window-gap", *[two(1000, 1500, [tool(1003, end)]) for end in (1498, 1497.999)]),
    ("window-sum", *[turn([window(500, 2500, ms)]) for ms in (2001, 2001.001)]),
    ("window-sum", *[turn([window(500, 2500, ms)]) for ms in (1999, 1998.999)]),
    ("window-sum", *[turn([window(500, 2500, ms)], [tool(2400, 2600)], tail=400) for ms in (1901, 1901.001)]),
    ("window-overlap", two(1001, 1000), two(1001.001, 1000)),
    ("window-overlap", *[turn([window(500, 2500), window(900, end)]) for end in (901, 901.001)]),
    ("tool-duration", *[with_tool(tool(1000, 1500, ms)) for ms in (505, 505.001)]),
    ("tool-duration", *[with_tool(tool(1000, 1500, ms)) for ms in (495, 494.999)]),
    ("tool-duration", *[turn(commands=[tool(100, 110, ms)], head=490) for ms in (11, 11.001)]),
    ("tool-duration", *[with_tool(tool(1000, 1500, ms)) for ms in (500, 0)]),
    ("tool-duration", *[delegating(call=tool(1400, 1500, ms)) for ms in (101, 102)]),
    ("stored-union", *[with_tool(tool(1000, 1500), tool_union_ms=ms) for ms in (501, 501.001)]),
    ("stored-union", *[with_tool(tool(1000, 1500), tool_union_ms=ms) for ms in (None, 0)]),
    ("stored-union", *[turn(commands=[tool(900, None, None, "unknown")], tool_union_ms=ms) for ms in (None, 0)]),
    ("stored-union", *[turn(tool_union_ms=ms) for ms in (0, 2)]),
    ("inverted", *[turn([window(500, 2500), window(2500, end, 0)]) for end in (2500, 2499.999)]),
    ("inverted", *[turn(commands=[tool(900, end, 0)]) for end in (900, 899.999)]),
    ("inverted", *[delegating(window(1000, end, 0)) for end in (1000, 999)]),
    ("inverted", turn(started_at=at(0), completed_at=at(3000)), turn(started_at=at(3000), completed_at=at(0))),
    ("invalid-duration", *[turn(head=ms, wall=2500) for ms in (0, -0.001)]),
    ("invalid-duration", delegating(), delegating(window(1000, 1400, NAN))),
    ("invalid-duration", *[turn([window(500, 2500, first_delta_latency_ms=ms)]) for ms in (0, INF)]),
    ("invalid-duration", *[turn(commands=[tool(900, None, ms, "unknown")]) for ms in (None, NAN)]),
    ("unmeasured", *[turn(commands=[tool(900, None, None, status)]) for status in ("unknown", "error")]),
    ("unmeasured", *[turn(commands=[tool(None, None, None, status)]) for status in (None, "success")]),
    ("unmeasured", *[turn([window(500, end)], wall=1000) for end in (500.001, 500)]),
    ("unmeasured", empty(crashed=True), empty()),
    ("unmeasured", turn(crashed=True), turn(crashed=True, tail=None)),
    ("unmeasured", turn(), turn([window(500, 2500, None)], head=None, tail=None)),
    ("unmeasured", turn(), turn([window(500, 2500, parent_tool_use_id="agent")], head=None, tail=None)),
    ("invented-time", *[turn(commands=[tool(900, None, ms, "unknown")]) for ms in (None, 0)]),
    ("invented-time", *[with_tool(tool(1000, 1500, ms, "unknown")) for ms in (None, 77)]),
    ("invented-time", empty(crashed=True), empty(crashed=True, head=0)),
    ("invented-time", empty(crashed=True), empty(crashed=True, tail=0)),
    ("mixed-clocks", *[turn(commands=[tool(ms, ms)]) for ms in (3530, 3530.001)]),
    ("mixed-clocks", *[turn(commands=[tool(ms, None, None, "unknown")]) for ms in (-530, -530.001)]),
    ("mixed-clocks", *[turn(started_at=at(0).replace(tzinfo=zone)) for zone in (None, UTC)]),
    ("mixed-clocks", delegating(), delegating({**window(1000, 1400), "started_at": "2030-01-01T00:00:01Z"})),
    ("message-id", *[turn([window(500, 2500, message_id=id_)]) for id_ in ("m1", None)]),
    ("message-id", turn([window(500, 2500)]), turn([window(500, 2500, message_id=None)])),
    ("first-delta", *[turn([window(500, 2500, first_delta_latency_ms=ms)]) for ms in (2000.0009, 2000.001)]),
    ("wrong-bucket", *[turn(started_at=at(ms)) for ms in (-1, -1.001)]),
    ("wrong-bucket", *[turn(completed_at=at(ms)) for ms in (2999, 2998.999)]),
    ("wrong-bucket", *[turn(commands=[tool(100, ms)], started_at=at(0)) for ms in (101, 101.001)]),
    ("wrong-bucket", *[turn(commands=[tool(2600, ms)], completed_at=at(3000)) for ms in (2601, 2601.001)]),
    ("wrong-bucket", *[turn(head=0, wall=2500, started_at=at(ms)) for ms in (501, 502)]),
]


@pytest.mark.parametrize(("rule", "within", "past"), THRESHOLDS, ids=[row[0] for row in THRESHOLDS])
def test_each_rule_at_both_sides_of_its_threshold(rule, within, past):
    assert rules(within) == ""
    assert rules(past) == rule


def stamps_in(value):
    if isinstance(value, dict | list):
        return set().union(*map(stamps_in, value.values() if isinstance(value, dict) else value))
    return {value.replace(tzinfo=None)} if isinstance(value, datetime) else set()


def moved(value, by):
    if isinstance(value, dict):
        return {key: moved(item, by) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, by) for item in value]
    return value + by if isinstance(value, datetime) else value


def test_a_stamp_on_the_epoch_is_a_stamp_like_any_other():
    def judged(record):
        result = check(record)
        return result.buckets, [(f.rule, f.stretch_ms) for f in result.findings], result.timeline()

    for record in [turn(completed_at=at(-100)), *(past for _, _, past in THRESHOLDS)]:
        for stamp in stamps_in(record):
            assert judged(moved(record, datetime(1970, 1, 1) - stamp)) == judged(record)


def test_a_wall_of_zero_between_equal_bounds_is_held_to_the_rules():
    found = rules(turn(wall=0, started_at=at(0), completed_at=at(0)))
    assert found == "identity mixed-clocks wrong-bucket"


def test_every_turn_rule_of_the_catalogue_is_tested():
    catalogue = {name for name, rule in RULES.items() if rule.subject == "turn"}
    for_traces_only = {"coverage", "overhang"}
    assert {row[0] for row in THRESHOLDS} | {"identity"} == catalogue - for_traces_only


def test_a_turn_with_no_window_is_spared_the_identity():
    assert assert_timing_captured(empty(), expect_generation=False).residual_ms == 3000
    assert rules(empty(head=0, tail=0), expect_generation=False) == "invented-time invented-time"


def test_a_sub_agent_on_another_clock_hides_no_fault_of_the_main_thread():
    record = delegating({**window(1000, 1400), "started_at": "2030-01-01T00:00:01Z"})
    record["messages"][0]["generation_duration_ms"] += 2
    assert rules(record) == "mixed-clocks window-sum"


def test_a_window_filled_by_a_tool_still_has_a_length():
    assert rules(turn([window(500, 2500, 0)], [tool(500, 2500)])) == ""


def test_a_window_inside_another_opens_no_gap():
    assert rules(turn([window(500, 2000), window(600, 600), window(2000, 2500)])) == ""


def test_a_sub_agents_tool_covers_no_gap():
    messages = [window(500, 1000), window(1020, 2500), {"parent_tool_use_id": "agent", "tool_use_ids": ["kid"]}]
    assert rules(turn(messages, [tool(1000, 1020, tool_id="kid")])) == "window-gap"


def test_first_delta_includes_waiting_for_tools_and_stays_outside_the_sum():
    record = turn([window(500, 2500, 1500, first_delta_latency_ms=1900)], [tool(1000, 1500)])
    assert assert_timing_captured(record).residual_ms == 0


@pytest.mark.parametrize("field", ["wall_ms", "head_ms", "generation_ms", "tool_union_ms", "tail_ms"])
@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: SimpleNamespace(buckets=it)], ids=["Buckets", "script"])
def test_expected_pins_each_bucket(field, wrap):
    true = decompose(turn())

    def against(value):
        return rules(turn(), expected=wrap(attrs.evolve(true, **{field: value})))

    assert [against(getattr(true, field) + ms) for ms in (0.1, -0.1)] == ["", ""]
    assert [against(getattr(true, field) + ms) for ms in (0.101, -0.101)] == ["wrong-bucket"] * 2
    assert against(None) == "wrong-bucket"


def test_expected_tells_an_unknown_union_from_zero():
    record = turn(commands=[tool(900, None, None, "unknown")])
    assert rules(record, expected=Buckets(wall_ms=3000, head_ms=500, generation_ms=2000, tail_ms=500)) == ""
    [finding] = check(record, expected=decompose(turn())).findings
    assert finding.rule == "wrong-bucket"
    assert finding.message.endswith("is unknown (None), but was expected to be 0ms.")


def test_expected_spares_a_union_that_lacks_a_call():
    record = turn(commands=[tool(900, 900), tool(None, None, 100)])
    assert rules(record, expected=attrs.evolve(decompose(turn()), tool_union_ms=100)) == "unmeasured"


def test_errors_that_cancel_in_the_identity_are_still_seen():
    assert rules(turn([window(500, 3500, 5000), window(3500, 6500, 1000)], wall=7000)) == "window-sum window-sum"
    start_up_as_generation = turn([window(0, 2500)], head=0)
    assert rules(start_up_as_generation) == ""
    assert rules(start_up_as_generation, expected=decompose(turn())) == "wrong-bucket wrong-bucket"


def test_the_error_is_an_assertion_error_with_every_finding():
    record = turn([window(500, 2500, message_id=None)], [tool(1000, 1500, 9)], tool_union_ms=0)
    with pytest.raises(TimingContractError) as caught:
        assert_timing_captured(record)
    assert isinstance(caught.value, AssertionError)
    found = [finding.rule for finding in caught.value.findings]
    assert found == ["message-id", "tool-duration", "identity", "window-sum", "stored-union"]
    assert caught.traceback[-1].ishidden(caught)


@pytest.mark.parametrize(
    ("record", "rule", "words", "stretch"),
    [
        (
            turn([window(500, 1000), window(1000, 2500, message_id="m2")], [tool(1200, 1500)]),
            "window-sum",
            ["messages[1] ('m2')", "of 1500ms", "T00:00:01 to 00:00:02.500000", "leaves 1200ms", "left in"],
            (1000, 2500),
        ),
        (turn([window(500, 2500, 2)]), "window-sum", ["1000 times too small"], (500, 2500)),
        (turn([window(500, 2500, 1700)], [tool(1000, 1500)]), "window-sum", ["Some of the tool time"], (500, 2500)),
        (turn([window(500, 2500)] * 2), "window-sum", ["1 more", "published twice"], (500, 2500)),
        (turn([window(500, 2500, 1000)], [tool(1000, 1500)] * 2), "window-sum", ["summed"], (500, 2500)),
        (turn(commands=[tool(1200, 1500)]), "identity", ["300ms is booked twice", "messages[0]"], (500, 2500)),
        (turn(commands=[tool(100, 300)], started_at=at(0)), "identity", ["head must leave out"], (100, 500)),
        (turn(commands=[tool(2600, 2800)]), "identity", ["tail must leave out"], (2500, 2800)),
        (two(1000, 1200), "identity", ["200ms is booked nowhere", "gap after messages[0]"], (1000, 1200)),
        ({**two(1000, 1190), "harness_teardown_ms": 490}, "identity", ["200ms", "gap after"], (1000, 1190)),
        ({**two(1000, 1189), "harness_teardown_ms": 489}, "identity", ["200ms is booked nowhere"], None),
        (turn([window(500, None, 2000)], tail=100), "identity", ["400ms is booked nowhere"], None),
        (turn(tail=100), "identity", ["took 3000ms", "= 2600ms", "suspect the head, the tail"], None),
        (turn(wall=3_000_000), "identity", ["duration_seconds: it is 1000 times too large"], None),
        (two(1000, 1500, [tool(1010, 1400)]), "window-gap", ["110ms between messages[0]", "messages[1]"], (1400, 1500)),
        (two(1100, 1000), "window-overlap", ["messages[0]", "messages[1]", "by 100ms"], (1000, 1100)),
        (
            with_tool(tool(1000, 1500, 0.5, tool_name="Bash", tool_id="a")),
            "tool-duration",
            ["commands[0] ('Bash', 'a')", "of 0.5ms", "500ms apart", "1000 times too small"],
            (1000, 1500),
        ),
        (turn(commands=[tool(0, 100)] * 2, tool_union_ms=200), "stored-union", ["200ms", "100ms", "sum"], None),
        ({**delegating(), "tool_union_ms": 1800}, "stored-union", ["sub-agent"], None),
        (
            turn(commands=[tool(900, None, None, "unknown")], tool_union_ms=0),
            "stored-union",
            ["is 0ms, but no main-thread call has both bounds", "store None"],
            None,
        ),
        (turn(commands=[tool(900, 800, 1)]), "inverted", ["commands[0] ends 100ms before"], None),
        (turn(tail=-5e-14), "invalid-duration", ["rounding", "max(0.0, value)"], None),
        (turn(tail=NAN), "invalid-duration", ["harness_teardown_ms=nan"], None),
        (turn(wall=0), "unmeasured", ["duration_seconds", "is 0.0"], None),
        (empty(), "unmeasured", ["expect_generation=False"], None),
        (turn(started_at="2030-01-01T00:00Z"), "mixed-clocks", ["the turn has", "+00:00", "messages[0] has"], None),
        (turn(commands=[tool(9000, 9000)]), "mixed-clocks", ["messages[0] to commands[0] span 8500ms"], None),
        (turn(head=0, started_at=at(0)), "wrong-bucket", ["harness_startup_ms is 0ms", "is 500ms"], (0, 500)),
        (turn(started_at=at(500)), "wrong-bucket", ["its first window is 0ms"], (0, 0)),
        (turn(started_at=at(600)), "wrong-bucket", ["started_at is 100ms after"], (0, 100)),
    ],
)
def test_a_finding_gives_the_place_both_values_and_the_cause(record, rule, words, stretch):
    [finding] = [finding for finding in check(record).findings if finding.rule == rule]
    assert [word for word in words if word not in finding.message] == []
    assert finding.stretch_ms == stretch


@pytest.mark.parametrize("own_bounds", [{}, {"started_at": at(0), "completed_at": at(3000)}])
def test_the_timeline_is_the_main_thread_from_the_turns_start(own_bounds):
    record = {**delegating(), "harness_startup_ms": 400, "harness_teardown_ms": 450, **own_bounds}
    record["commands"] += [tool(2600, 2650), tool(100, 200, tool_name="Read")]
    timeline = check(record).timeline()
    assert timeline["wall_ms"] == 3000
    assert [tuple(stretch.values()) for stretch in timeline["stretches"]] == [
        ("head", "head", 0, 500),
        ("window", "messages[0]", 500, 2500),
        ("tool", "Read", 100, 200),
        ("tool", "agent", 1000, 2000),
        ("tool", "commands[2]", 2600, 2650),
        ("tail", "tail", 2500, 3000),
    ]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (empty(), {}),
        (turn(head=0, tail=0), {"head": (0, 0), "window": (0, 2000), "tail": (2000, 2000)}),
        (turn(head=None, tail=None), {"window": (0, 2000)}),
        (turn(head=-1, tail=1e15), {"window": (0, 2000)}),
        (turn(started_at=at(600), completed_at=at(2400)), {"head": (0, 0), "window": (0, 2000), "tail": (2000, 2000)}),
    ],
)
def test_a_head_or_tail_is_drawn_if_it_was_measured(record, expected):
    assert {s["kind"]: (s["start_ms"], s["end_ms"]) for s in check(record).timeline()["stretches"]} == expected


@pytest.mark.parametrize(
    ("ms", "text"),
    [(None, "—"), (0, "0ms"), (-0.0001, "0ms"), (1200.5, "1200.5ms"), (1e15, "1e+15ms"), (INF, "inf"), (NAN, "nan")],
)
def test_how_a_time_is_written(ms, text):
    assert format_ms(ms) == text


@st.composite
def healthy_turns(draw):
    """Worked out by counting milliseconds. Tools fill the gaps between windows, and also run anywhere else."""
    edges = sorted(10 * n for n in draw(st.sets(st.integers(0, 30), min_size=2, max_size=6)))
    parts = [
        (edges[n], edges[n + 1], n > 0 and n < len(edges) - 2 and draw(st.booleans())) for n in range(len(edges) - 1)
    ]
    calls = draw(st.lists(st.lists(st.integers(0, 300), min_size=2, max_size=2).map(sorted), min_size=1, max_size=4))
    calls += [(start, end) for start, end, is_gap in parts if is_gap]
    busy = {tick for call in calls for tick in range(*call)}

    def idle(start, end):
        return len(set(range(start, end)) - busy)

    messages = [window(start, end, idle(start, end)) for start, end, is_gap in parts if not is_gap]
    if draw(st.booleans()):
        messages[0]["generation_duration_ms"] /= 2
        messages.append(dict(messages[0]))
    return turn(
        draw(st.permutations(messages)),
        [tool(*call) for call in calls],
        wall=300,
        head=idle(0, edges[0]),
        tail=idle(edges[-1], 300),
        tool_union_ms=len(busy),
        started_at=at(0),
        completed_at=at(300),
    )


BOUNDS = {"messages": ("started_at", "completed_at"), "commands": ("execution_started_at", "execution_completed_at")}
DURATIONS = {"messages": "generation_duration_ms", "commands": "duration_ms"}
TURN_READINGS = ["duration_seconds", "harness_startup_ms", "harness_teardown_ms"]


@settings(max_examples=300)
@given(healthy_turns(), st.sampled_from(["inverted", "invalid-duration", "unmeasured", "mixed-clocks"]), st.data())
def test_one_rejected_reading_gives_one_finding(record, rule, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    strict = {"max_residual_pct": 0, "floor_ms": 0}
    truth = assert_timing_captured(record, **strict)
    kind = pick(*BOUNDS)
    item, (start, end) = pick(*record[kind]), BOUNDS[kind]
    if rule == "inverted":
        item[end] = item[start] - timedelta(milliseconds=pick(1, 1e6))
    elif rule == "invalid-duration":
        owner, field = pick((item, DURATIONS[kind]), *[(record, name) for name in [*TURN_READINGS, "tool_union_ms"]])
        owner[field] = pick(-7, NAN, INF, -INF)
    elif rule == "unmeasured":
        call = (record["commands"][0], "duration_ms")
        owner, field = pick((item, start), (item, end), call, *[(record, name) for name in TURN_READINGS])
        owner[field] = None
    else:
        for field in pick([start], [start, end]):
            item[field] = item[field].replace(tzinfo=ZoneInfo("Asia/Tokyo"))
    assert rules(record, **strict) == rule
    if rule != "unmeasured":
        assert rules(record, expected=truth, **strict) == rule


numbers = st.none() | st.floats() | st.integers(0, 3000) | st.sampled_from([1e308, 5e-324, 10**400])
stamps = st.none() | st.integers(0, 5).map(lambda n: at(n * 500))
wild_stamps = stamps | st.datetimes(timezones=st.sampled_from([None, UTC, ZoneInfo("Asia/Tokyo")]))
ids = st.sampled_from([None, None, "", "a"])


def damaged_turns(stamps):
    message = {
        **dict.fromkeys(BOUNDS["messages"], stamps),
        **dict.fromkeys(["generation_duration_ms", "first_delta_latency_ms"], numbers),
        **dict.fromkeys(["message_id", "parent_tool_use_id"], ids),
        "tool_use_ids": st.lists(ids, max_size=1),
    }
    command = {
        **dict.fromkeys(BOUNDS["commands"], stamps),
        "duration_ms": numbers,
        "tool_id": ids,
        "result_status": st.sampled_from(["success", "unknown", None]),
    }
    return st.fixed_dictionaries(
        {
            **dict.fromkeys([*TURN_READINGS, "tool_union_ms"], numbers),
            **dict.fromkeys(BOUNDS["messages"], stamps),
            "messages": st.lists(st.fixed_dictionaries(message), max_size=3),
            "commands": st.lists(st.fixed_dictionaries(command), max_size=3),
        }
    )


@settings(max_examples=300)
@given(damaged_turns(stamps) | damaged_turns(wild_stamps), st.sampled_from([None, Buckets(), decompose(turn())]))
def test_no_damage_crashes_a_rule_or_the_timeline(record, expected):
    result = check(record, expected=expected)
    timeline = result.timeline()
    assert json.loads(json.dumps(timeline, allow_nan=False)) == timeline
    places = [(stretch["start_ms"], stretch["end_ms"]) for stretch in timeline["stretches"]]
    places += [finding.stretch_ms for finding in result.findings if finding.stretch_ms]
    assert all(0 <= start <= end < INF for start, end in places)
