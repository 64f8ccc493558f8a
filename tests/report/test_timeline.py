import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_timing_contract.report.timeline import bucket_line, draw, format_ms


def timeline(*stretches, wall_ms=1000):
    keys = ("kind", "label", "start_ms", "end_ms")
    return {"wall_ms": wall_ms, "stretches": [dict(zip(keys, stretch, strict=True)) for stretch in stretches]}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "—"),
        (0, "0ms"),
        (-1e-9, "0ms"),
        (100.0, "100ms"),
        (-481.23349, "-481.233ms"),
        (0.1, "0.1ms"),
        (1e300, "1e+300ms"),
        (math.nan, "nan"),
        (math.inf, "inf"),
    ],
)
def test_format_ms(value, text):
    assert format_ms(value) == text


def test_the_bucket_line_keeps_unknown_and_zero_apart():
    buckets = {
        "wall_ms": 5,
        "head_ms": 0.0,
        "generation_ms": None,
        "tool_union_ms": 1.5,
        "tail_ms": 1,
        "residual_ms": 2.5,
    }
    assert bucket_line(buckets) == "wall 5ms, head 0ms, generation —, tools 1.5ms, tail 1ms, residual 2.5ms"


def test_the_offending_stretch_is_marked_under_the_bars():
    turn = timeline(
        ("head", "head", 0, 125),
        ("window", "messages[0]", 125, 500),
        ("window", "messages[1]", 500, 750),
        ("tool", "Bash", 500, 625),
        ("tool", "Read", 250, 250),
        ("tail", "tail", 750, 875),
    )
    assert draw(turn, [("window-sum", 500, 750)], width=78) == [
        "                 0ms                         1000ms",
        "head             |....                            | 0ms to 125ms",
        "generation       |    [===========[=======        | 2 windows",
        "tool Bash        |                ####            | 500ms to 625ms",
        "tool Read        |        #                       | 250ms to 250ms",
        "tail             |                        ....    | 750ms to 875ms",
        "window-sum       |                ^^^^^^^^        | 500ms to 750ms",
    ]


def test_many_tools_and_marks_take_few_lines_and_the_busiest_keep_their_names():
    tools = [("tool", f"t{n}", n, n + 1) for n in range(20_000)]
    lines = draw(timeline(*tools, ("tool", "slow", 0, 9000)), [("tool-duration", n, n + 1) for n in range(20_000)])
    assert len(lines) == 8
    assert lines[5].startswith("tool slow ")
    assert lines[6].startswith("other tools ")
    assert lines[6].endswith("| 19996 calls")


def test_a_tools_name_stays_text():
    [_, row] = draw(timeline(("tool", "\x1b[2J\nand a long tail", 0, 1)), [])
    assert row.startswith(r"tool \x1b[2J\na~ |")


def test_nothing_to_place_draws_nothing():
    assert draw(timeline(("tool", "Bash", None, 5), ("head", "head", 0, math.nan)), []) == []


readings = st.none() | st.floats() | st.integers(-5, 50)
stretches = st.tuples(st.sampled_from(["head", "window", "tool", "tail"]), st.text(max_size=30), readings, readings)


@given(
    st.lists(stretches, max_size=12),
    st.lists(st.tuples(st.just("identity"), readings, readings)),
    readings,
    st.integers(0, 200),
)
def test_any_input_gives_a_few_aligned_lines(stretches, marks, wall_ms, width):
    lines = draw(timeline(*stretches, wall_ms=wall_ms), marks, width=width)
    assert len(lines) <= 11
    assert all(line.isprintable() and len(line) <= max(width, 60) for line in lines)
    assert len({line.rindex("|") for line in lines[1:]}) <= 1
