import time
from datetime import UTC, datetime, timedelta
from unittest import mock
from zoneinfo import ZoneInfo

import pytest

from pytest_timing_contract import Clock, FakeClock, TimingUsageError, TurnClock

START = datetime(2024, 11, 3, 5, 59, 59, tzinfo=UTC)


def test_the_time_module_and_the_fake_are_clocks():
    assert [isinstance(thing, Clock) for thing in (time, FakeClock(), datetime)] == [True, True, False]


def test_the_default_source_is_the_time_module():
    with mock.patch("time.time_ns", return_value=10**9), mock.patch("time.monotonic_ns", side_effect=[5000, 7000]):
        now = TurnClock().now()
    assert now == datetime(1970, 1, 1, 0, 0, 1, 2, tzinfo=UTC)


def test_it_reads_the_wall_once_when_it_is_made():
    source = mock.Mock(wraps=FakeClock())
    clock = TurnClock(source)
    assert (source.time_ns.call_count, source.monotonic_ns.call_count) == (1, 1)
    clock.now(), clock.monotonic(), clock.elapsed_ms()
    assert source.time_ns.call_count == 1


@pytest.mark.parametrize("step_s", [0, 3600, -3600])
def test_no_step_drift_or_dst_change_enters_a_turn(step_s):
    source = FakeClock(START, zone=ZoneInfo("America/New_York"), drift_ppm=500)
    clock = TurnClock(source)
    source.step_wall(step_s)
    source.advance(2.5)
    assert clock.now() == START + timedelta(seconds=2.5)
    assert clock.now().tzinfo is UTC
    assert (clock.elapsed_ms(), clock.monotonic()) == (2500, source.monotonic())


def test_it_follows_a_fake_that_is_put_back():
    source = FakeClock(START)
    clock, restore = TurnClock(source), source.checkpoint()
    source.advance(60)
    assert clock.elapsed_ms() == 60_000
    restore()
    assert (clock.now(), clock.elapsed_ms()) == (START, 0)


def test_anything_with_the_two_functions_is_a_source():
    class Stopped:
        time_ns = monotonic_ns = staticmethod(lambda: 0)

    assert TurnClock(Stopped).now() == datetime(1970, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("source", [None, time.time, datetime, FakeClock, mock.Mock(spec=["time_ns"])])
def test_any_other_source_is_a_usage_error(source):
    with pytest.raises(TimingUsageError, match=r"time_ns\(\) and monotonic_ns\(\)") as caught:
        TurnClock(source)
    assert repr(source) in str(caught.value)
