import asyncio
import concurrent.futures
import datetime as dt
import logging
import queue
import sched
import selectors
import subprocess
import sys
import threading
import time
from time import monotonic
from zoneinfo import ZoneInfo

import cachetools.func
import pytest
import tenacity
import time_machine

from pytest_timing_contract import FakeClock, TimingUsageError, TurnClock
from pytest_timing_contract.intercept import spinning

Y2K = 946_684_800
DAY = 86_400
needs_tzset = pytest.mark.skipif(not hasattr(time, "tzset"), reason="the local zone can't be set")


@cachetools.func.ttl_cache(ttl=60)
def cached():
    return object()


def test_every_read_follows_the_tests_fake_clock(ambient_clock, fake_clock):
    assert ambient_clock is fake_clock
    turn = TurnClock()
    ambient_clock.advance(DAY)
    time.sleep(0.5)
    assert (time.time(), time.time_ns()) == (Y2K + DAY + 0.5, fake_clock.time_ns())
    assert monotonic() == time.perf_counter() == 1_000_000 + DAY + 0.5
    assert time.monotonic_ns() == time.perf_counter_ns() == fake_clock.monotonic_ns()
    assert dt.datetime.now(dt.UTC) == turn.now() == dt.datetime(2000, 1, 2, 0, 0, 0, 500_000, dt.UTC)
    assert time.gmtime()[:3] == (2000, 1, 2)
    assert logging.makeLogRecord({}).created == time.time()


def test_caches_expire(ambient_clock):
    cache = cachetools.TTLCache(1, ttl=60)
    cache["key"] = first = cached()
    ambient_clock.advance(59)
    assert cache["key"] is cached() is first
    ambient_clock.advance(1)
    assert "key" not in cache
    assert cached() is not first


def test_back_off_takes_only_fake_time(ambient_clock):
    retrying = tenacity.Retrying(wait=tenacity.wait_exponential(DAY), stop=tenacity.stop_after_delay(5 * DAY))
    with pytest.raises(tenacity.RetryError) as caught:
        retrying(lambda: 1 / 0)
    assert (caught.value.last_attempt.attempt_number, time.time()) == (4, Y2K + 7 * DAY)


def test_a_scheduler_and_other_threads_sleep_on_it(ambient_clock):
    scheduler = sched.scheduler()
    scheduler.enter(DAY, 0, int)
    scheduler.run()
    asyncio.run(asyncio.to_thread(time.sleep, DAY))
    (thread := threading.Thread(target=time.sleep, args=[DAY])).start()
    thread.join()
    assert time.time() == Y2K + 3 * DAY


def test_a_wall_step_leaves_monotonic_alone(ambient_clock):
    ambient_clock.step_wall(-DAY)
    assert (time.time(), time.monotonic()) == (Y2K - DAY, 1_000_000)


def test_the_standard_librarys_waits_are_real(ambient_clock):
    asyncio.run(asyncio.sleep(0.002))
    with pytest.raises(queue.Empty):
        queue.Queue().get(timeout=0.002)
    assert not threading.Semaphore(0).acquire(timeout=0.002)
    with pytest.raises(TimeoutError):
        next(concurrent.futures.as_completed([concurrent.futures.Future()], timeout=0.002))
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as child:
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.002)
        child.communicate(b"\n")
    if sys.platform != "win32":
        with selectors.DefaultSelector() as selector:
            assert selector.select(0.002) == []
    assert time.time() == Y2K


def test_a_users_travel_has_the_wall_while_it_lasts(ambient_clock):
    with time_machine.travel(5, tick=False):
        time.sleep(DAY)
        assert time.time() == 5
    assert time.time() == Y2K + DAY


class Summer(dt.tzinfo):
    """An hour ahead from February on."""

    def utcoffset(self, when):
        return when and self.dst(when)

    def dst(self, when):
        return dt.timedelta(hours=when.month > 1)

    def tzname(self, when):
        return "odd name"


@needs_tzset
class TestZones:
    @pytest.fixture
    def fake_clock(self, zone):
        return FakeClock(dt.datetime(2021, 11, 7, 5, 30, tzinfo=dt.UTC), zone=zone)

    @pytest.mark.parametrize(
        "zone",
        [
            dt.UTC,
            ZoneInfo("America/New_York"),
            dt.timezone(dt.timedelta(hours=5, minutes=30)),
            dt.timezone(-dt.timedelta(hours=3, minutes=30), "NST"),
            Summer(),
        ],
    )
    def test_local_time_is_in_the_clocks_zone(self, ambient_clock, zone):
        for step in (0, 3600, 70 * DAY):  # In New York, the first two are the same hour twice.
            ambient_clock.advance(step)
            naive, expected = dt.datetime.now(), ambient_clock.now()
            assert (naive, naive.fold) == (expected, expected.fold)
            assert naive.timestamp() == time.time()
            assert time.localtime()[:6] == expected.timetuple()[:6]
            assert dt.date.today() == expected.date()


@needs_tzset
def test_the_hosts_zone_is_hidden_and_comes_back(run, monkeypatch):
    monkeypatch.setenv("TZ", "XYZ+8")
    source = """
        import datetime, time

        def test_ambient(ambient_clock): assert datetime.datetime.now() == datetime.datetime(2000, 1, 1)

        def test_guarded(fake_clock):
            assert time.localtime().tm_gmtoff == -8 * 3600
            assert round((datetime.datetime.now().timestamp() - time.time()) / 3600) == 0
    """
    assert run(source, isolated=True).counts == {"passed": 2}


class TestSpinning:
    @pytest.fixture(autouse=True)
    def _impatient(self, monkeypatch):
        monkeypatch.setattr(spinning, "_READS_A_CHECK", 10)
        monkeypatch.setattr(spinning, "_MOST_READS", 5000)
        monkeypatch.setattr(spinning, "_WAIT_A_CHECK_S", 0.001)

    @pytest.mark.parametrize("read", [time.time, dt.datetime.now, lambda: time.monotonic()])
    def test_a_spin_ends_in_an_error(self, ambient_clock, read):
        def spin(start):
            while read() == start:
                time.sleep(0)

        with pytest.raises(TimingUsageError, match=r"test_ambient.py:\d+: .*spin is spinning .* read \d{1,3} times"):
            spin(read())

    def test_a_slow_poll_ends_too(self, ambient_clock, monkeypatch):
        monkeypatch.setattr(spinning, "_READS_A_CHECK", 10**9)

        async def poll():
            while time.time() == Y2K:
                await asyncio.sleep(0.002)

        with pytest.raises(TimingUsageError, match=r"read \d\d times"):
            asyncio.run(poll())

    def test_a_loop_that_swallows_errors_ends(self, ambient_clock):
        def spin():
            while True:
                try:
                    time.time()
                except Exception:
                    continue

        with pytest.raises(spinning.StillSpinning):
            spin()

    def test_an_endless_generator_ends(self, ambient_clock):
        with pytest.raises(TimingUsageError, match="5,000 times"):
            any(time.time() > Y2K for _ in iter(int, 1))

    def test_loops_that_end_are_left_alone(self, ambient_clock):
        def short_loop(left=3):
            while left := left - 1:
                time.time()

        for _ in range(1000):
            short_loop()
        while time.time() < Y2K + 3000:
            time.time()
            time.sleep(1)
        assert time.time() == Y2K + 3000

    def test_a_loop_around_the_test_is_not_the_tests(self, run):
        as_xdist_does = """
            def pytest_runtestloop(session):
                while session.items:
                    session.config.hook.pytest_runtest_protocol(item=session.items.pop(), nextitem=None)
                return True
        """
        source = "import time\ndef test_it(ambient_clock): [time.time() for _ in range(1000)]"
        assert run(source, conftest=as_xdist_does).counts == {"passed": 1}


def test_the_guard_is_off_and_fixtures_share_the_clock(run, write):
    write("app.py", "import time\ndef stamp(): return time.time()")
    source = """
        import app

        @pytest.fixture
        def early(ambient_clock):
            yield app.stamp()
            assert app.stamp() == ambient_clock.time()

        def test_it(turn_clock, early): assert app.stamp() == early == turn_clock.now().timestamp()
        def test_next(): assert app.stamp() > 1.6e9
    """
    assert run(source).counts == {"passed": 2}


def test_a_fake_clock_of_another_kind_is_refused(run):
    result = run("@pytest.fixture\ndef fake_clock(): return 5\ndef test_it(ambient_clock): pass")
    assert result.counts == {"errors": 1}
    assert "ambient_clock needs a FakeClock, but your own fake_clock fixture gave 5" in result.out


def test_an_earlier_tests_heartbeat_does_not_move_the_clock(run):
    source = """
        import queue, threading, time
        beats = queue.SimpleQueue()

        def heartbeat():
            while True:
                beats.put(time.sleep(0.001))

        def test_leaves_a_thread():
            threading.Thread(target=heartbeat, daemon=True).start()
            beats.get()

        def test_it(ambient_clock):
            for _ in range(beats.qsize() + 3):
                beats.get()
            assert time.time() == 946_684_800
    """
    assert run(source, isolated=True).counts == {"passed": 2}


def test_pytest_and_its_timeouts_keep_real_time(run):
    source = """
        import threading, time

        def test_a_year(ambient_clock):
            time.sleep(365 * 86400)
            ambient_clock.step_wall(100 * 365 * 86400)

        def test_really_waits(ambient_clock):
            threading.Event().wait(0.06)

        @pytest.mark.timeout(0.2, func_only=True)
        def test_hangs(ambient_clock):
            threading.Event().wait()
    """
    result = run(source, "--durations=0", "-vv", "--timeout=600", "--session-timeout=600", plugins=["timeout"])
    durations = [line.split() for line in result.result.outlines if line[:1].isdigit() and "test_it.py::" in line]
    seconds = {(phase, name.partition("::")[2]): float(taken[:-1]) for taken, phase, name in durations}
    assert len(seconds) == 9
    assert all(0 <= taken < 86400 for taken in seconds.values())
    assert seconds["call", "test_really_waits"] >= 0.05
    assert result.counts == {"passed": 2, "failed": 1}
    assert "Timeout" in result.out
    assert "session-timeout" not in result.out


def test_hypothesis_keeps_real_time_and_each_example_starts_afresh(run):
    source = """
        import time
        from hypothesis import given, settings, strategies as st

        @settings(deadline=600_000)
        @given(st.integers(1, 9))
        def test_it(ambient_clock, days):
            time.sleep(days * 86400)
            assert time.time() == 946_684_800 + days * 86400
    """
    assert run(source, plugins=["hypothesispytest"]).counts == {"passed": 1}
