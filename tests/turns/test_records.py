import collections
import dataclasses
import enum
import gc
import json
import pickle
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace

import attrs
import msgspec
import pydantic
import pytest

from pytest_timing_contract import Buckets, TimingUsageError, ToolCall, TurnRecord, Window, assert_timing_captured
from pytest_timing_contract.turns import as_turn

MESSAGE = {
    "started_at": "2030-01-01T00:00:00.100",
    "completed_at": "2030-01-01T00:00:01",
    "generation_duration_ms": 700,
    "content": ["ignored"],
}
COMMAND = {
    "tool_id": "a",
    "execution_started_at": "2030-01-01T00:00:00.500",
    "execution_completed_at": "2030-01-01T00:00:00.700",
    "duration_ms": 200.0,
    "result_status": "success",
}
TURN = {"duration_seconds": 1.05, "harness_startup_ms": 100, "harness_teardown_ms": 50, "model": "ignored"}
BUCKETS = Buckets(wall_ms=1050, head_ms=100, generation_ms=700, tool_union_ms=200, tail_ms=50, residual_ms=0)

SHAPES = {
    "dict": dict,
    "mapping": MappingProxyType,
    "defaultdict": lambda fields: collections.defaultdict(list, fields),
    "object": lambda fields: SimpleNamespace(**fields),
    "namedtuple": lambda fields: collections.namedtuple("Record", fields)(**fields),
    "dataclass": lambda fields: dataclasses.make_dataclass("Record", fields, slots=True)(**fields),
    "attrs": lambda fields: attrs.make_class("Record", list(fields), slots=True)(**fields),
    "pydantic": lambda fields: pydantic.create_model("Record", **dict.fromkeys(fields, (object, ...)))(**fields),
}


@pytest.mark.parametrize("inner", SHAPES)
@pytest.mark.parametrize("outer", SHAPES)
def test_any_shape_is_accepted_at_any_level(outer, inner):
    turn = SHAPES[outer]({**TURN, "messages": [SHAPES[inner](MESSAGE)], "commands": (SHAPES[inner](COMMAND),)})
    assert assert_timing_captured(turn) == BUCKETS


def test_our_own_records_are_built_by_keyword():
    window = Window(
        started_at=datetime(2030, 1, 1, 0, 0, 0, 100_000),
        completed_at="2030-01-01T00:00:01",
        generation_duration_ms=700,
    )
    turn = TurnRecord(
        duration_seconds=1.05,
        harness_startup_ms=100,
        harness_teardown_ms=50,
        messages=[window],
        commands=[ToolCall(**COMMAND)],
    )
    assert assert_timing_captured(turn) == BUCKETS
    assert as_turn(attrs.asdict(turn)) == pickle.loads(pickle.dumps(turn)) == turn


@pytest.mark.parametrize("record", [Window, ToolCall, TurnRecord, Buckets])
def test_what_is_left_out_is_unknown(record):
    said = {name for name, value in attrs.asdict(record()).items() if value is not None}
    assert said <= {"role", "message_id", "tool_use_ids", "crashed", "messages", "commands"}


def test_a_wall_of_zero_leaves_a_residual():
    assert Buckets(wall_ms=0, head_ms=5).residual_ms == -5


def test_a_turn_is_a_snapshot():
    message = {**MESSAGE, "tool_use_ids": ["a"]}
    record = {"messages": [message]}
    turn = as_turn(record)
    message["tool_use_ids"].append("b")
    record["messages"].clear()
    assert turn.messages[0].tool_use_ids == ("a",)


def test_msgspec_decodes_straight_into_the_records():
    record = {**TURN, "messages": [MESSAGE, {**MESSAGE, "message_id": None}], "commands": [COMMAND]}
    turn = msgspec.json.decode(json.dumps(record), type=TurnRecord)
    assert turn == as_turn(record)
    assert [message.message_id for message in turn.messages] == ["", None]


@pytest.mark.parametrize(
    ("text", "microsecond"),
    [
        ("2030-01-01T12:00:00Z", 0),
        ("2030-01-01 14:00:00.5+02:00", 500_000),
        ("2030-01-01T07:00:00,25-0500", 250_000),
        ("2030-01-01T12:00:00.123456789Z", 123_456),
        ("20300101T120000Z", 0),
    ],
)
def test_stamps_come_in_every_iso_spelling(text, microsecond):
    assert Window(started_at=text).started_at == datetime(2030, 1, 1, 12, 0, 0, microsecond, tzinfo=UTC)


def test_enums_other_ids_and_nulls_are_read_for_what_they_mean():
    word = enum.Enum("Word", {"ROLE": "assistant", "STATUS": "error"})
    turn = as_turn(
        {
            "crashed": None,
            "duration_seconds": Decimal("1.5"),
            "messages": [{"role": word.ROLE, "tool_use_ids": [7]}, {"role": None, "tool_use_ids": None}],
            "commands": iter([{"result_status": word.STATUS, "tool_id": uuid.UUID(int=0)}]),
        }
    )
    assert turn == TurnRecord(
        duration_seconds=1.5,
        messages=[Window(tool_use_ids=["7"]), Window()],
        commands=[ToolCall(result_status="error", tool_id="00000000-0000-0000-0000-000000000000")],
    )
    assert as_turn({"messages": None, "commands": None}) == TurnRecord()


@pytest.mark.parametrize("message", [{"role": "user", "generation_duration_ms": "n/a"}, {"started_at": ""}])
def test_timing_that_is_not_ours_may_hold_anything(message):
    assert assert_timing_captured({**TURN, "messages": [message, MESSAGE], "commands": [COMMAND]}) == BUCKETS


@pytest.mark.parametrize(
    ("record", "start", "end"),
    [
        ({"duration": 3}, "a turn must be a mapping or an object with at least one", "not {'duration': 3}"),
        (None, "a turn must be", "not None"),
        ("task.json", "a turn must be", "not 'task.json'"),
        ([{"crashed": True}], "a turn must be", "not [{'crashed': True}]"),
        (TurnRecord, "a turn must be", "TurnRecord'>"),
        ({"duration_seconds": 9, "iterations": []}, "{'duration_seconds': 9", "pass each of its 'iterations'"),
        ({"turns": [{}]}, "{'turns'", "pass each of its 'turns'"),
        ({"duration_seconds": "3"}, "duration_seconds must be a number", "not '3'"),
        ({"harness_startup_ms": True}, "harness_startup_ms must be a number", "not True"),
        ({"harness_teardown_ms": ""}, "harness_teardown_ms must be a number", "not ''"),
        ({"started_at": 0}, "started_at must be a datetime", "not 0"),
        ({"tool_union_ms": 1j}, "tool_union_ms must be a number", "not 1j"),
        ({"crashed": "no"}, "crashed must be True or False", "not 'no'"),
        ({"messages": "hello"}, "messages must be a list", "not 'hello'"),
        ({"commands": {"a": 1}}, "commands must be a list", "not {'a': 1}"),
        ({"commands": {}}, "commands must be a list", "not {}"),
        ({"messages": [{"generation_duration_ms": 0, "started_at": "noon"}]}, "messages[0].started_at", "not 'noon'"),
        ({"messages": [MESSAGE, 5]}, "messages[1] must be a mapping", "not 5"),
        ({"commands": [{"name": "ls"}]}, "commands[0] must be a mapping", "not {'name': 'ls'}"),
        ({"messages": [MESSAGE, {**MESSAGE, "started_at": "noon"}]}, "messages[1].started_at must be a", "not 'noon'"),
        ({"messages": [{"tool_use_ids": "abc"}]}, "messages[0].tool_use_ids must be a list", "not 'abc'"),
        ({"messages": [{"tool_use_ids": ["a", []]}]}, "messages[0].tool_use_ids[1] must be text", "not []"),
        (
            {"commands": [{"execution_started_at": 1.5}]},
            "commands[0].execution_started_at must be",
            "not 1.5: for seconds, use datetime.fromtimestamp(seconds, UTC)",
        ),
        ({"commands": [{"result_status": "ok"}]}, "commands[0].result_status must be 'success'", "not 'ok'"),
    ],
)
def test_a_wrong_record_gets_one_sentence_with_its_place_and_value(record, start, end):
    with pytest.raises(TimingUsageError) as caught:
        assert_timing_captured(record)
    assert str(caught.value).startswith(start)
    assert str(caught.value).endswith(end)


def test_a_record_built_wrongly_names_the_field():
    with pytest.raises(TimingUsageError, match=r"^completed_at must be a datetime or ISO 8601 text, not 5$"):
        Window(completed_at=5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_residual_pct", -1),
        ("max_residual_pct", float("nan")),
        ("max_residual_pct", None),
        ("floor_ms", "5"),
        ("expect_generation", "no"),
        ("expected", {"wall_ms": 1}),
        ("expected", {}),
        ("expected", SimpleNamespace(buckets=3)),
    ],
)
def test_a_wrong_keyword_is_named_with_its_value(name, value):
    with pytest.raises(TimingUsageError, match=f"^{name} must be") as caught:
        assert_timing_captured(TURN, **{name: value})
    assert str(caught.value).endswith(f"not {value!r}")


def test_an_expected_bucket_that_nothing_could_differ_from_is_refused():
    with pytest.raises(TimingUsageError, match=r"^expected\.head_ms must be finite or None, not nan$"):
        assert_timing_captured(TURN, expected=Buckets(head_ms=float("nan")))


@pytest.mark.parametrize("collecting", [True, False])
def test_a_large_turn_leaves_the_garbage_collector_as_it_was(collecting):
    record = {**TURN, "messages": [MESSAGE], "commands": [COMMAND] * 1000}
    try:
        gc.enable() if collecting else gc.disable()
        assert assert_timing_captured(record) == BUCKETS
        with pytest.raises(TimingUsageError, match=r"messages\[0\]"):
            assert_timing_captured({**record, "messages": [5]})
        assert gc.isenabled() is collecting
    finally:
        gc.enable()


def test_a_harness_can_import_clocks_and_turns_without_the_test_tools():
    code = "import sys, pytest_timing_contract.clocks, pytest_timing_contract.turns; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "pytest_timing_contract.turns.check" in loaded
    assert not {"pytest", "hypothesis", "asyncio", "pydantic", "time_machine"} & set(loaded)
