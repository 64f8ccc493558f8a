from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pytest_timing_contract import TimingUsageError, busy_ms, close_window, head_and_tail, union_ms

START = datetime(2030, 1, 1, tzinfo=UTC)


def t(ms):
    return START + timedelta(milliseconds=ms)


def spans(pairs):
    return ((t(start), t(end)) for start, end in pairs)


@pytest.mark.parametrize(
    ("item_start", "now", "tools", "opens", "generation_ms"),
    [
        (None, 900, [], 100, 800),
        (400, 900, [], 100, 800),
        (40, 900, [], 40, 860),
        (None, 900, [(200, 500), (300, 600)], 100, 400),
        (None, 900, [(0, 200), (800, 2000)], 100, 600),
        (None, 900, [(0, 2000)], 100, 0),
        (None, 900, [(500, 200)], 100, 800),
        (None, 100.001, [], 100, 0.001),
        (None, 50, [(0, 2000)], 100, 0),
    ],
)
def test_close_window(item_start, now, tools, opens, generation_ms):
    closed = close_window(mark=t(100), now=t(now), item_start=item_start and t(item_start), tools=spans(tools))
    assert closed == (t(opens), generation_ms)


def test_on_a_tie_the_window_opens_at_the_mark():
    started_at, _ = close_window(mark=t(0), item_start=t(0).astimezone(ZoneInfo("Asia/Tokyo")), now=t(1))
    assert started_at.tzinfo is UTC


def test_the_union_is_in_milliseconds():
    calls = list(spans([(0, 200), (100, 300.5), (900, 800)]))
    assert (union_ms(calls), busy_ms(calls, t(50), t(250))) == (300.5, 200)


def test_a_window_across_a_fold_lasts_its_real_time():
    first = datetime(2030, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))
    started_at, generation_ms = close_window(
        mark=first.replace(minute=10, fold=1), item_start=first, now=first.replace(fold=1)
    )
    assert (started_at.minute, started_at.fold, generation_ms) == (30, 0, 3_600_000)


@pytest.mark.parametrize(
    ("windows", "tools", "expected"),
    [
        ([], [(0, 500)], (None, None)),
        ([(0, 1000)], [], (0, 0)),
        ([(500, 700), (200, 500)], [], (200, 300)),
        ([(200, 900), (300, 400)], [], (200, 100)),
        ([(200, 700)], [(50, 150), (100, 300), (600, 800), (950, 5000)], (50, 150)),
        ([(-5, 1005)], [], (0, 0)),
    ],
)
def test_head_and_tail(windows, tools, expected):
    assert head_and_tail(start=t(0), end=t(1000), windows=spans(windows), tools=spans(tools)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: close_window(mark=None, now=t(1)), "mark must be the end of the previous window"),
        (lambda: close_window(mark=0, now=t(1)), "mark must be a datetime .* not 0"),
        (lambda: close_window(mark=t(0), item_start=0, now=t(1)), "item_start must be a datetime .* not 0"),
        (lambda: close_window(mark=t(0), now=1.5), "now must be a datetime .* not 1.5"),
        (lambda: close_window(mark=t(0), now=datetime(2030, 1, 1)), "naive and aware"),
        (lambda: close_window(mark=t(0), now=t(1), tools=[(t(0), None)]), r"tools\[0\] must be"),
        (lambda: head_and_tail(start=t(0), end=t(1), windows=[t(0)]), r"windows\[0\] must be a \(start, end\) pair"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(TimingUsageError, match=message):
        call()
