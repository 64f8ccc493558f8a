import copy
import sys
import threading
from datetime import UTC, date, datetime, timedelta, timezone
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest

from pytest_timing_contract import FakeClock, TimingUsageError

NEW_YORK = ZoneInfo("America/New_York")
SECOND_NS = 10**9
READS = ["time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "now"]


def moved_ns(clock):
    """How far the (wall, monotonic) counters are from those of a new clock."""
    new = FakeClock()
    return clock.time_ns() - new.time_ns(), clock.monotonic_ns() - new.monotonic_ns()


def test_it_starts_in_2000_and_stands_still():
    clock = FakeClock()
    for _ in range(2):
        assert clock.now(UTC) == datetime(2000, 1, 1, tzinfo=UTC)
        assert (clock.time(), clock.time_ns()) == (946_684_800, 946_684_800 * SECOND_NS)
        assert (clock.monotonic(), clock.monotonic_ns()) == (1e6, 10**15)
        assert (clock.perf_counter(), clock.perf_counter_ns()) == (1e6, 10**15)


def test_readings_have_the_types_of_the_time_module():
    assert [type(getattr(FakeClock(), read)()) for read in READS] == [float, int] * 3 + [datetime]


@pytest.mark.parametrize("move", ["advance", "sleep"])
@pytest.mark.parametrize(
    ("d", "ns"),
    [
        (0, 0),
        (0.0, 0),
        (2, 2 * SECOND_NS),
        (1.001, 1_001_000_000),
        (1e-9, 1),
        (1e-12, 1),
        (31_536_000.5, 31_536_000_500_000_000),
        (Fraction(1, 4), 250_000_000),
        (timedelta(days=40_000, microseconds=1), 40_000 * 86_400 * SECOND_NS + 1000),
    ],
)
def test_a_move_takes_both_counters_along(move, d, ns):
    clock = FakeClock()
    getattr(clock, move)(d)
    assert moved_ns(clock) == (ns, ns)


def test_small_steps_add_up_exactly():
    clock = FakeClock()
    for _ in range(100_000):
        clock.advance(0.001)
    assert moved_ns(clock) == (100 * SECOND_NS, 100 * SECOND_NS)
    assert clock.monotonic() == 1_000_100


def test_sleeping_for_what_is_left_reaches_a_float_deadline():
    clock = FakeClock()
    for _ in range(200):
        deadline = clock.monotonic() + 0.1
        for _ in range(2):
            clock.sleep(max(deadline - clock.monotonic(), 0))
        assert clock.monotonic() >= deadline


@pytest.mark.parametrize("move", ["advance", "sleep"])
@pytest.mark.parametrize(
    "d", [-1, -0.5, -1e-12, timedelta(microseconds=-1), float("nan"), float("inf"), -float("inf"), "1", None, True]
)
def test_a_wrong_duration_is_refused_and_moves_nothing(move, d):
    clock = FakeClock()
    with pytest.raises(ValueError, match=move) as caught:
        getattr(clock, move)(d)
    assert repr(d) in str(caught.value)
    assert not clock.unused
    assert moved_ns(clock) == (0, 0)


@pytest.mark.parametrize(("d", "seconds"), [(5, 5), (-5.0, -5), (timedelta(hours=-1), -3600)])
def test_step_wall_moves_the_wall_alone(d, seconds):
    clock = FakeClock()
    clock.step_wall(d)
    assert moved_ns(clock) == (seconds * SECOND_NS, 0)


def test_step_wall_must_be_finite():
    with pytest.raises(ValueError, match=r"step_wall.*nan"):
        FakeClock().step_wall(float("nan"))


def test_now_is_naive_in_the_zone_with_the_right_fold():
    clock = FakeClock(datetime(2024, 11, 3, 5, 30, tzinfo=UTC), zone=NEW_YORK)
    first = clock.now()
    clock.advance(3600)
    second = clock.now()
    assert first == second == datetime(2024, 11, 3, 1, 30)
    assert (first.fold, second.fold, clock.now(NEW_YORK).fold) == (0, 1, 1)
    assert clock.now(timezone(timedelta(hours=2))).isoformat() == "2024-11-03T08:30:00+02:00"


def test_now_is_exact_and_rounds_down():
    clock = FakeClock(datetime(2900, 1, 1, 0, 0, 0, 1, tzinfo=UTC))
    clock.advance(999e-9)
    assert clock.now() == datetime(2900, 1, 1, 0, 0, 0, 1)


@pytest.mark.parametrize(("fold", "utc_hour"), [(0, 5), (1, 6)])
def test_a_naive_start_is_in_the_zone(fold, utc_hour):
    clock = FakeClock(datetime(2024, 11, 3, 1, 30, fold=fold), zone=NEW_YORK)
    assert clock.now(UTC) == datetime(2024, 11, 3, utc_hour, 30, tzinfo=UTC)


@pytest.mark.parametrize("move", ["advance", "sleep"])
@pytest.mark.parametrize(("ppm", "gain_ns"), [(50, 500), (-50, -500), (0.3, 3)])
def test_drift_is_on_the_wall_and_gathers_no_rounding(move, ppm, gain_ns):
    clock = FakeClock(drift_ppm=ppm)
    for _ in range(1000):
        getattr(clock, move)(1e-5)
    assert moved_ns(clock) == (10**7 + gain_ns, 10**7)


def test_a_wall_step_does_not_drift():
    clock = FakeClock(drift_ppm=1000)
    clock.step_wall(1)
    assert moved_ns(clock) == (SECOND_NS, 0)


@pytest.mark.parametrize("read", READS)
def test_auto_advance_moves_after_each_read(read):
    ticking, still = FakeClock(auto_advance=timedelta(seconds=2)), FakeClock()
    for _ in range(3):
        assert getattr(ticking, read)() == getattr(still, read)()
        still.advance(2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("start", "2000-01-01"),
        ("start", date(2000, 1, 1)),
        ("zone", "UTC"),
        ("drift_ppm", float("nan")),
        ("drift_ppm", -1_000_001),
        ("drift_ppm", "5"),
        ("auto_advance", -1),
        ("auto_advance", None),
    ],
)
def test_a_wrong_setting_is_named_with_its_value(name, value):
    with pytest.raises(TimingUsageError, match=f"^{name} ") as caught:
        FakeClock(**{name: value})
    assert repr(value) in str(caught.value)


@pytest.mark.parametrize("tz", ["UTC", 0])
def test_now_takes_only_a_tzinfo(tz):
    with pytest.raises(TimingUsageError, match=f"not {tz!r}"):
        FakeClock().now(tz)


def test_threads_lose_no_move_and_share_no_tick():
    clock, seen = FakeClock(auto_advance=1, drift_ppm=0.5), []

    def work():
        for _ in range(3000):
            clock.advance(0.5)
            clock.sleep(0.5)
            seen.append(clock.monotonic_ns())

    threads = [threading.Thread(target=work) for _ in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(set(seen)) == 12_000
    assert clock.time_ns() - FakeClock().time_ns() == 24_000 * (SECOND_NS + 500)


def test_a_checkpoint_puts_the_clock_back_each_time():
    clock = FakeClock(drift_ppm=0.5)
    clock.advance(0.001)  # Half a nanosecond of drift is owed.
    restore = clock.checkpoint()
    for _ in range(2):
        assert clock.unused
        clock.advance(0.001)
        assert moved_ns(clock) == (2_000_001, 2_000_000)
        clock.step_wall(9)
        restore()


def test_a_copy_is_a_clock_of_its_own():
    clock = FakeClock()
    twin = copy.deepcopy(clock)
    twin.advance(1)
    assert (moved_ns(clock), moved_ns(twin)) == ((0, 0), (SECOND_NS, SECOND_NS))


@pytest.mark.parametrize(
    ("calls", "unused"),
    [
        ("", False),
        ("advance", True),
        ("time advance", True),
        ("sleep advance", True),
        ("advance step_wall __repr__ checkpoint", True),
        ("step_wall", False),
        ("advance sleep", False),
        ("advance time advance", False),
        *[(f"advance {read}", False) for read in READS],
    ],
)
def test_unused_means_moved_and_then_ignored(calls, unused):
    clock = FakeClock()
    for call in calls.split():
        getattr(clock, call)(*[1] * (call in ("advance", "sleep", "step_wall")))
    assert clock.unused is unused


def test_an_advance_of_nothing_is_no_move():
    clock = FakeClock()
    clock.advance(0)
    assert not clock.unused
