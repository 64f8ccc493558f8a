import base64
import json
from datetime import UTC, datetime, timedelta

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_timing_contract.readers.recording import read_recording
from pytest_timing_contract.turns import Limits
from pytest_timing_contract.turns.trace_rules import check_trace_turn
from pytest_timing_contract.turns.traces import turns_in

# An outline, its (wall, head, generation, tools, tail, residual), and its findings.
TURNS = {
    "parallel tools count once": (
        "agent 0 2000\n model 10 500\n tool 500 1200\n tool 700 1500\n model 1520 1990",
        (2000, 10, 960, 1000, 10, 20),
        [],
    ),
    "OpenInference kinds": (
        "chain 0 2000\n AGENT 0 2000\n  LLM 0 500\n  TOOL 500 1500\n  LLM 1500 2000",
        (2000, 0, 1000, 1000, 0, 0),
        [],
    ),
    "a tool outranks an open model span, and the head": (
        "agent 0 2000\n tool 0 100\n model 200 2000\n tool 500 1000",
        (2000, 100, 1300, 600, 0, 0),
        [],
    ),
    "nested and concurrent model spans count once": (
        "agent 0 2000\n model 0 1500\n  model 100 1400\n model 1000 2000",
        (2000, 0, 2000, 0, 0, 0),
        [],
    ),
    "what is beneath a tool is ignored": (
        "agent 0 2000\n model 0 500\n tool 500 1000\n  agent 500 9000\n   model 1900 1800",
        (2000, 0, 500, 500, 1000, 0),
        [],
    ),
    "an agent under one that calls the model is a tool": (
        "agent 0 2000\n chain 0 1500\n  agent 0 1500\n   model 0 1000\n http 1500 2000\n  model 1500 2000",
        (2000, 0, 500, 1500, 0, 0),
        [],
    ),
    "otherwise it is a handoff": (
        "agent 0 2000\n agent 0 1000\n  model 0 1000\n agent 1000 2000\n  model 1000 2000",
        (2000, 0, 2000, 0, 0, 0),
        [],
    ),
    "a chain has no sub-agents": (
        "chain 0 2000\n model 0 1000\n agent 1000 2000\n  model 1000 2000",
        (2000, 0, 2000, 0, 0, 0),
        [],
    ),
    "other spans are transparent": (
        "http 0 9000\n agent 0 2000\n  retry 0 5000\n   model 0 2000",
        (2000, 0, 2000, 0, 0, 0),
        [],
    ),
    "5% uncovered": ("agent 0 2000\n model 0 900\n model 1000 2000", (2000, 0, 1900, 0, 0, 100), []),
    "over 5%": ("agent 0 2000\n model 0 899\n model 1000 2000", (2000, 0, 1899, 0, 0, 101), ["coverage"]),
    "5 ms outside": ("agent 10 2010\n model 5 2015", (2000, 0, 2000, 0, 0, 0), []),
    "further outside": ("agent 10 2010\n model 4 2016", (2000, 0, 2000, 0, 0, 0), ["overhang", "overhang"]),
    "inverted": (
        "agent 0 2000\n model 0 500\n tool 1500 500\n model 1500 2000",
        (2000, 0, 1000, None, 0, 1000),
        ["inverted"],
    ),
    "a span may take no time": ("agent 0 2000\n model 0 2000\n tool 500 500", (2000, 0, 2000, 0, 0, 0), []),
    "wholly outside": (
        "agent 100 2100\n model 0 50\n model 2200 2300",
        (2000, 0, 0, 0, 0, 2000),
        ["overhang", "overhang", "coverage"],
    ),
    "wholly before": ("agent 100 2100\n model 0 50", (2000, 0, 0, 0, 2000, 0), ["overhang"]),
    "wholly after": ("agent 0 2000\n model 2100 2200", (2000, 2000, 0, 0, 0, 0), ["overhang"]),
    "inverted root": ("agent 2000 0\n model 0 500", (None, None, 500, 0, None, None), ["inverted"]),
    "never ended": ("agent 0 2000\n model 0 2000\n tool 500 -", (2000, 0, 2000, None, 0, 0), ["unmeasured"]),
    "rootless": ("model 0 500\ntool 400 900\nmodel 1000 1100", (None, None, 500, 500, None, None), ["unmeasured"]),
    "no model span": ("agent 0 2000\n tool 0 500", (2000, None, None, 500, None, 1500), ["unmeasured"]),
}


@pytest.mark.parametrize(("outline", "buckets", "rules"), TURNS.values(), ids=TURNS)
def test_turn(check, make, outline, buckets, rules):
    result = check({"t.json": make.otlp(outline)}, "--json")
    assert (result.buckets, result.rules) == ([buckets], [rules])
    assert result.exit == bool(rules)


def turn_of(make, outline):
    [(_, turn)] = read_recording(json.dumps(make.otlp(outline)).encode()).turns
    return turn


@pytest.mark.parametrize("outline", [row[0] for row in TURNS.values()], ids=TURNS)
def test_a_stamp_on_the_epoch_is_a_stamp_like_any_other(make, outline):
    """As the SDK gives on a clock that starts at 0. In a file, 0 means unset."""
    turn = turn_of(make, outline)

    def judged(epoch_ns):
        spans = [
            attrs.evolve(span, start_ns=span.start_ns - epoch_ns, end_ns=span.end_ns and span.end_ns - epoch_ns)
            for span in dict.fromkeys([*turn.spans, *turn.others])
        ]
        [moved] = turns_in([*spans, *(attrs.evolve(span, end_ns=None) for span in spans)])
        result = check_trace_turn(moved, Limits())
        return result.buckets, result.findings, result.timeline()

    for stamp in {at_ns for span in turn.spans for at_ns in (span.start_ns, span.end_ns) if at_ns}:
        assert judged(stamp) == judged(0)


def test_a_turn_may_take_no_time(make):
    result = check_trace_turn(turn_of(make, "agent 5 5\n model 5 5"), Limits())
    assert (attrs.astuple(result.buckets), result.findings) == ((0,) * 6, ())


@pytest.mark.parametrize(("end", "rules"), [(950, []), (949, ["coverage"])])
def test_coverage_has_a_floor(check, make, end, rules):
    files = {"t.json": make.otlp(f"agent 0 2000\n model 0 {end}\n model 1000 2000")}
    assert check(files, "--json", "--max-residual-pct=0").rules == [rules]
    assert check(files, "--json", "--max-residual-pct=0", "--min-turn-ms=2001").rules == [[]]


@pytest.mark.parametrize(
    ("others", "named"),
    [
        (["step 0 2000", "hook 510 990"], "span 'hook'"),
        (["early 0 1000", "hook 550 950"], "span 'hook'"),
        (["late 500 2000", "hook 550 950"], "span 'hook'"),
        (["opening 500 550", "closing 950 1000", "hook 450 1050"], "span 'hook'"),
        (["before 0 500", "after 1000 2000"], "no other span"),
    ],
)
def test_coverage_names_the_stretch_and_the_span_most_like_it(check, make, others, named):
    outline = "\n ".join(["agent 0 2000", "model 0 500", "model 1000 2000", *others])
    assert f"from 500ms to 1000ms, where {named}" in check({"t.json": make.otlp(outline)}).out


@pytest.mark.parametrize(("scope", "wall_ms"), [("gcp.vertex.agent", 3000), ("other", 2000)])
def test_adks_bare_root(check, make, scope, wall_ms):
    result = check({"t.json": make.otlp("invocation 0 3000\n agent 0 2000\n  model 0 2000", scope=scope)}, "--json")
    assert [(turn["wall_ms"], turn["harness"]) for turn in result.turns] == [(wall_ms, scope)]


def test_turns_come_in_time_order(check, make):
    late = make.otlp("agent 5000 8000\n model 5000 8000\nagent 0 1000\n model 0 1000")
    early = make.otlp("agent 2000 4000\n model 2000 4000", trace=2)
    result = check({"t.jsonl": f"{json.dumps(late)}\n{json.dumps(early)}".encode()}, "--json")
    assert [(turn["index"], turn["wall_ms"]) for turn in result.turns] == [(0, 1000), (1, 2000), (2, 3000)]


def test_the_encodings_agree(check, make):
    outline, buckets, _ = TURNS["parallel tools count once"]
    spans = make.otlp(outline)["resourceSpans"][0]["scopeSpans"][0]["spans"]

    def request(span):
        return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})

    def protobuf(span):
        ids = {key: base64.b64encode(bytes.fromhex(span[key])).decode() for key in span if key.endswith("Id")}
        return {**span, **ids, **{key: int(span[key]) for key in span if key.endswith("Nano")}}

    def console(span):
        start, end = (
            (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(span[key]) // 1000)).isoformat()
            for key in ("startTimeUnixNano", "endTimeUnixNano")
        )
        return {
            "name": span["name"],
            "context": {"trace_id": "0x" + span["traceId"], "span_id": "0x" + span["spanId"]},
            "parent_id": "0x" + span["parentSpanId"] if span["parentSpanId"] else None,
            "start_time": start,
            "end_time": end,
            "attributes": {pair["key"]: pair["value"]["stringValue"] for pair in span["attributes"]},
        }

    files = {
        "twice.jsonl": "\n".join(map(request, spans[::-1] * 2)),
        "mixed.jsonl": "\n".join([request(spans[0]), *(request(protobuf(span)) for span in spans[1:])]),
        "console.json": "\n".join(json.dumps(console(span), indent=4) for span in spans),
    }
    assert check({name: text.encode() for name, text in files.items()}, "--json").buckets == [buckets] * 3


def test_a_trace_deeper_than_the_stack(check, make):
    outline = "\n".join(f"{' ' * depth}{'agent' if depth < 1500 else 'model'} 0 2000" for depth in range(1501))
    assert check({"t.json": make.otlp(outline)}, "--json").buckets == [(2000, 0, 2000, 0, 0, 0)]


SPANS = st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted)


@given(models=st.lists(SPANS, min_size=1, max_size=4), tools=st.lists(SPANS, max_size=4))
def test_buckets_equal_labelling_each_millisecond(make, models, tools):
    def label(ms):
        for name, spans in (("tool_union_ms", tools), ("generation_ms", models)):
            if any(start <= ms < end for start, end in spans):
                return name
        if ms < min(start for start, _ in models):
            return "head_ms"
        return "tail_ms" if ms >= max(end for _, end in models) else "residual_ms"

    lines = [f" {name} {start} {end}" for name, spans in (("model", models), ("tool", tools)) for start, end in spans]
    buckets = check_trace_turn(turn_of(make, "\n".join(["agent 5 35", *lines])), Limits()).buckets
    labels = [label(ms) for ms in range(5, 35)]
    for name in ("head_ms", "generation_ms", "tool_union_ms", "tail_ms", "residual_ms"):
        assert getattr(buckets, name) == labels.count(name)


def test_sdk_spans_in_a_test(run):
    result = run(
        """
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.trace import set_span_in_context
        from pytest_timing_contract import Buckets

        def spans(gap_ms=0):
            tracer = TracerProvider().get_tracer("framework")

            def span(operation, start_ms, end_ms, parent=None):
                span = tracer.start_span(
                    operation,
                    context=set_span_in_context(parent) if parent else None,
                    attributes={"gen_ai.operation.name": operation},
                    start_time=10**18 + start_ms * 10**6,
                )
                span.end(10**18 + end_ms * 10**6)
                return span

            agent = span("invoke_agent", 0, 2000)
            return [span("chat", 0, 500, agent), span("execute_tool", 500 + gap_ms, 1500, agent),
                    span("chat", 1500, 1900, agent), agent]

        RIGHT = Buckets(wall_ms=2000, head_ms=0, generation_ms=900, tool_union_ms=1000, tail_ms=100)

        def test_right(timing): assert timing.spans(spans() + spans(), expected=RIGHT) == [RIGHT, RIGHT]
        def test_within_five_percent(timing): timing.spans(spans(90))
        def test_gap(timing): timing.spans(spans(110))
        def test_own_percentage(timing): timing.spans(spans(110), max_residual_pct=6)
        def test_wrong_bucket(timing): timing.spans(spans(1), expected=[RIGHT])
        def test_no_spans(timing): agree(timing); timing.spans([])
        def test_not_spans(timing): timing.spans([{"name": "chat"}])
        """,
        isolated=True,
    )
    assert {name: rules for name, rules in result.rules.items() if rules} == {
        "test_gap": ["coverage"],
        "test_wrong_bucket": ["wrong-bucket"],
        "test_no_spans": ["nothing-captured"],
    }
    assert result.counts == {"passed": 3, "failed": 4}
    assert "spans[0] must be a finished OpenTelemetry span" in result.out
