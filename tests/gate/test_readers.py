import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_timing_contract import TimingUsageError
from pytest_timing_contract.readers import sources
from pytest_timing_contract.readers.recording import read_recording
from pytest_timing_contract.report.lanes import chart
from pytest_timing_contract.report.model import turn_report
from pytest_timing_contract.turns import Limits, TurnRecord, check_turn
from pytest_timing_contract.turns.trace_rules import check_trace_turn

RIGHT = (2000, 200, 1200, 500, 100, 0)
TRACE = "agent 0 2000\n model 200 1900\n tool 500 1000"

SHAPES = {
    "run": lambda turn: json.dumps({"agent_type": "mine", "iterations": [turn, turn]}, indent=2),
    "older run": lambda turn: json.dumps({"agent_type": "mine", "turns": [turn, turn]}),
    "run with no harness": lambda turn: json.dumps({"iterations": [turn, turn]}),
    "list": lambda turn: json.dumps([turn, turn], indent=2),
    "lines of turns": lambda turn: f"{json.dumps(turn)}\n{json.dumps(turn)}\n",
    "lines of both": lambda turn: f"{json.dumps({'iterations': [turn]})}\n{json.dumps([turn])}",
}
SAVINGS = {
    "plain": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\r\n" + text.replace("\n", "\n\n") + "\n \n").encode(),
    "NaN in an unread field": lambda text: text.replace('"messages"', '"cost": NaN, "messages"').encode(),
    "Z": lambda text: text.replace("+00:00", "Z").encode(),
    "another zone": lambda text: text.replace("T00:", "T02:").replace("+00:00", "+0200").encode(),
    "a space, a comma and nine digits": lambda text: (
        text.replace("01T", "01 ").replace(":00.", ":00,").replace("000+", "000000+").encode()
    ),
    "basic ISO": lambda text: text.replace("2030-01-01T00:00:", "20300101T0000").encode(),
}


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_shape_however_it_is_saved(check, make, shape, save):
    result = check({"a.json": save(shape(make.turn(tool_name="é")))}, "--json")
    assert (result.exit, result.buckets) == (0, [RIGHT, RIGHT])


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_a_trace_however_it_is_saved(check, make, save):
    assert check({"a.json": save(json.dumps(make.otlp(TRACE), indent=1))}, "--json").buckets == [RIGHT]


def test_files_joined_end_to_end(check, make):
    assert check({"a.jsonl": json.dumps(make.turn()).encode("utf-8-sig") * 2}, "--json").buckets == [RIGHT, RIGHT]


def cycle(make):
    request = make.otlp(TRACE)
    request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["parentSpanId"] = f"{2:016x}"
    return request


DAMAGE = {
    "empty": (lambda make: b" \n", "the file is empty"),
    "truncated": (lambda make: json.dumps(make.run(make.turn())).encode()[:90], "line 1, column 88: the JSON is cut"),
    "last line": (
        lambda make: (json.dumps(make.turn()) + '\n\n{"a": "b').encode(),
        "line 3, column 7: the JSON is cut",
    ),
    "not JSON": (lambda make: b"a,b\n1,2", "line 1, column 1: not valid JSON"),
    "not text": (lambda make: b"\x1f\x8b\x08\x08\xff", "byte 1: not utf-8 text"),
    "deep": (lambda make: b'{"a":' + b"[" * 1_000_000, "nested too deeply"),
    "long number": (lambda make: b'{"duration_seconds": ' + b"9" * 9000 + b"}", "too many digits"),
    "foreign": (lambda make: {"name": "left-pad"}, "not a task.json run"),
    "turns": (lambda make: {"agent_type": "mine", "iterations": None}, "iterations must be a list of turns, not None"),
    "harness": (lambda make: make.run(make.turn(), harness=[]), "agent_type must be text or None, not []"),
    "number": (
        lambda make: make.run(make.turn(), make.turn(duration_seconds="2")),
        "iterations[1].duration_seconds must be a number or None, not '2'",
    ),
    "stamp": (
        lambda make: ("\n" + json.dumps(make.turn()).replace("2030", "soon", 1)).encode(),
        "line 2: messages[0].started_at must be a datetime or ISO 8601 text, not 'soon",
    ),
    "element": (lambda make: [make.turn(), 7], "[1] must be a mapping"),
    "span": (
        lambda make: json.dumps(make.otlp(TRACE)).replace('UnixNano": "', 'UnixNano": "x', 1).encode(),
        "resourceSpans[0].scopeSpans[0].spans[0].startTimeUnixNano must be a whole number",
    ),
    "cycle": (cycle, "parents form a cycle: 'agent'"),
}


@pytest.mark.parametrize(("damaged", "words"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_named_and_the_rest_are_judged(check, make, damaged, words):
    result = check({"bad.json": damaged(make), "good.json": make.turn()}, "--json", "--report-only")
    assert (result.exit, result.buckets) == (2, [RIGHT])
    assert result.err.startswith("error: bad.json: ")
    assert words in result.err


def test_a_missing_file(check):
    result = check({}, paths=["gone.json"])
    assert (result.exit, result.err) == (2, "error: gone.json: can't be read: No such file or directory\n")


def test_a_nan_reading_is_a_finding(check, make):
    result = check({"a.json": make.turn(harness_startup_ms=float("nan"))}, "--json")
    assert (result.exit, result.rules) == (1, [["invalid-duration"]])


def test_a_file_over_the_limit(check, make, monkeypatch):
    monkeypatch.setattr(sources, "MOST_BYTES", 100)
    assert "over the limit" in check({"a.json": make.turn()}).err


@pytest.mark.parametrize(
    "foreign",
    [
        {"messages": [{"role": "user", "content": "hi"}]},
        {"duration_seconds": 3, "agent_type": "mine"},
        {"turns": [{"speaker": "a"}], "iterations": 5},
        {"commands": ["ls"]},
        [1, {"a": 2}],
        [],
        None,
    ],
    ids=json.dumps,
)
def test_other_json_in_a_folder_is_skipped(check, make, foreign):
    result = check({"runs/a.json": make.turn(), "runs/b.json": foreign}, "--json", paths=["runs"])
    assert (result.exit, result.report["skipped"]) == (0, {"other_json": 1})


def read_and_judge(data):
    with contextlib.suppress(TimingUsageError):
        for _, turn in read_recording(data).turns:
            check = (check_turn if isinstance(turn, TurnRecord) else check_trace_turn)(turn, Limits())
            report = turn_report(check, check.findings, full=True)
            assert json.loads(json.dumps(report, allow_nan=False)) == report
            chart(report)


def samples(make):
    console = {"name": "a", "context": {"trace_id": "0x1", "span_id": "0x2"}, "start_time": "2030-01-01T00:00:00Z"}
    console |= {"end_time": "2030-01-01T00:00:01Z", "attributes": {"gen_ai.operation.name": "chat"}}
    return st.sampled_from([make.run(make.turn()), [make.turn()], make.otlp(TRACE), console])


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ODD = st.sampled_from([None, True, -1, 0, 10**30, 1e308, float("nan"), "", "x", "0001-01-01T00:00+23:59", [], [[]], {}])


@settings(max_examples=500)
@given(data=st.data())
def test_any_wrong_value_is_judged_or_refused(make, data):
    document = json.loads(json.dumps(data.draw(samples(make))))
    for holder, key in data.draw(st.lists(st.sampled_from(list(places(document))), min_size=1, max_size=3)):
        holder[key] = json.loads(json.dumps(data.draw(ODD)))
    read_and_judge(json.dumps(document).encode())


@settings(max_examples=200)
@given(data=st.data())
def test_any_damaged_bytes_are_judged_or_refused(make, data):
    text = json.dumps(data.draw(samples(make))).encode(data.draw(st.sampled_from(["utf-8", "utf-16"])))
    start = data.draw(st.integers(0, len(text)))
    read_and_judge(text[:start] + data.draw(st.binary(max_size=3)) + text[start + data.draw(st.integers(0, 999)) :])
