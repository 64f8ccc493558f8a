"""The clocks against time-machine and pytest-freezer."""

import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import time_machine
from measure import best, each_s, pytest_process, show

from pytest_timing_contract import FakeClock

START = datetime(2000, 1, 1, tzinfo=UTC)
TESTS = 2000

APP = "def is_due(now, deadline): return now() >= deadline\n"
OURS = """
def test_{n}(fake_clock):
    deadline = fake_clock.time() + 60
    assert not app.is_due(fake_clock.time, deadline)
    fake_clock.advance(60)
    assert app.is_due(fake_clock.time, deadline)
"""
FREEZER = """
def test_{n}(freezer):
    deadline = time.time() + 60
    assert not app.is_due(time.time, deadline)
    freezer.tick(61)
    assert app.is_due(time.time, deadline)
"""
NO_CLOCK = """
@pytest.fixture
def now(): return [0]
"""
FLOOR = """
def test_{n}(now):
    deadline = now[0] + 60
    assert not app.is_due(lambda: now[0], deadline)
    now[0] += 60
    assert app.is_due(lambda: now[0], deadline)
"""


def travel_s():
    statement = "trip = travel(START, tick=False); trip.start(); trip.stop()"
    return each_s(statement, 5000, travel=time_machine.travel, START=START)


def shift_and_read_s():
    with time_machine.travel(START, tick=False) as traveller:
        return each_s("traveller.shift(0.001); time.time()", 100_000, traveller=traveller, time=time)


def suite_s(folder, *args):
    # Both sides load the same two libraries: what freezegun costs depends on how many modules there are.
    return pytest_process(folder, "-phypothesispytest", "-ptime_machine", *args).seconds


def main():
    ours, theirs = best(lambda: each_s(FakeClock, 50_000), travel_s, repeats=9)
    show("making a clock", theirs / ours, "x as fast as time-machine", least=10)

    ours, theirs = best(
        lambda: each_s("clock.advance(0.001); clock.time()", 100_000, clock=FakeClock()), shift_and_read_s, repeats=9
    )
    show("advance, then read", theirs / ours, "x as fast as time-machine", least=2)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(APP)
        for name, head, test in (("ours", "", OURS), ("freezer", "", FREEZER), ("floor", NO_CLOCK, FLOOR)):
            tests = "".join(test.format(n=n) for n in range(TESTS))
            Path(folder, f"test_{name}.py").write_text(f"import time, app, pytest\n{head}{tests}")
        ours, theirs, floor = best(
            lambda: suite_s(folder, "test_ours.py", "-ptiming_contract"),
            lambda: suite_s(folder, "test_freezer.py", "-ppytest_freezer"),
            lambda: suite_s(folder, "test_floor.py"),
            repeats=4,
        )
    show(f"a suite of {TESTS:,} tests, guard on", theirs / ours, "x as fast as pytest-freezer", least=4)
    show("  the same suite with no clock plugin at all", theirs / floor, "x as fast as pytest-freezer")
