from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_timing_contract import TimingUsageError, busy_ms, union_ms
from pytest_timing_contract.turns.intervals import Coverage

points = st.integers(-5, 30)
span_lists = st.lists(st.tuples(points, points), max_size=8)


def at(ms):
    return datetime(2030, 1, 1) + timedelta(milliseconds=ms)


def covered(spans):
    return {tick for start, end in spans for tick in range(start, end)}


@given(span_lists, points, points)
def test_the_union_agrees_with_counting_every_millisecond(spans, lo, hi):
    stamps = [(at(start), at(end)) for start, end in spans]
    assert union_ms(iter(stamps)) == len(covered(spans))
    assert busy_ms(stamps, at(lo), at(hi)) == len(covered(spans) & set(range(lo, hi)))


@given(span_lists, points, points)
def test_the_gaps_are_what_is_not_covered(spans, lo, hi):
    gaps = Coverage(spans).gaps(lo, hi)
    assert [tick for gap in gaps for tick in range(*gap)] == sorted(set(range(lo, hi)) - covered(spans))
    assert all(start < end for start, end in gaps)


def test_nanoseconds_since_1970_stay_exact():
    now_ns = 1_900_000_000 * 10**9
    assert Coverage([(now_ns, now_ns + 3), (now_ns + 1, now_ns + 7)]).between(now_ns + 2, now_ns + 9) == 5


def test_aware_stamps_are_subtracted_in_utc():
    first = datetime(2024, 11, 3, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    assert union_ms([(first, first.replace(fold=1))]) == 3_600_000
    assert union_ms([("2030-01-01T00:00:00Z", "2030-01-01T02:00:00.000001+02:00")]) == 0.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: union_ms([(at(0), at(1)), (at(0), None)]), r"^spans\[1\] must be a datetime or ISO .*, not None$"),
        (lambda: union_ms([(0, 5)]), r"^spans\[0\] must be a datetime .*, not 0$"),
        (lambda: union_ms([at(0), at(1)]), r"^spans\[0\] must be a \(start, end\) pair"),
        (lambda: union_ms(7), r"^spans must be a list, not 7$"),
        (lambda: busy_ms([], at(0), 5), r"^hi must be a datetime .*, not 5$"),
        (lambda: union_ms([(at(0), at(1).replace(tzinfo=UTC))]), "naive and aware"),
        (lambda: busy_ms([(at(0), at(1))], "2030-01-01T00:00Z", "2030-01-02T00:00Z"), "naive and aware"),
    ],
)
def test_wrong_input_is_a_usage_error(call, message):
    with pytest.raises(TimingUsageError, match=message):
        call()
