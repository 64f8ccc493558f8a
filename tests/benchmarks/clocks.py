"""The clocks against time-machine and pytest-freezer: ratios of CPU time, interleaved, best of several."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from datetime import UTC, datetime
from pathlib import Path

import time_machine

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


def best(*jobs, repeats):
    return list(map(min, zip(*([job() for job in jobs] for _ in range(repeats)), strict=True)))


def each_s(statement, number, **names):
    return timeit.timeit(statement, number=number, timer=time.process_time, globals=globals() | names) / number


def shift_and_read_s():
    with time_machine.travel(START, tick=False) as traveller:
        return each_s("traveller.shift(0.001); time.time()", 100_000, traveller=traveller)


def suite_s(folder, file, *options):
    # Both sides load the same two libraries: what freezegun costs depends on how many modules there are.
    command = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", "-phypothesispytest", "-ptime_machine"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, *options, file], cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def show(what, ours_s, theirs_s, peer, target):
    times = f"{ours_s * 1e6:.2f} us against {theirs_s * 1e6:.2f} us"
    print(f"{what}: {theirs_s / ours_s:.1f}x as fast as {peer} ({times}; target: at least {target}x)")


def main():
    ours, theirs = best(
        lambda: each_s("FakeClock()", 50_000),
        lambda: each_s("trip = time_machine.travel(START, tick=False); trip.start(); trip.stop()", 5000),
        repeats=9,
    )
    show("making a clock", ours, theirs, "starting and stopping time-machine", 10)

    ours, theirs = best(
        lambda: each_s("clock.advance(0.001); clock.time()", 100_000, clock=FakeClock()), shift_and_read_s, repeats=9
    )
    show("advance, then read", ours, theirs, "time-machine", 2)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(APP)
        for name, head, test in (("ours", "", OURS), ("freezer", "", FREEZER), ("floor", NO_CLOCK, FLOOR)):
            tests = "".join(test.format(n=n) for n in range(TESTS))
            Path(folder, f"test_{name}.py").write_text(f"import time, app, pytest\n{head}{tests}")
        ours, theirs, floor = best(
            lambda: suite_s(folder, "test_ours.py", "-ptiming_contract") / TESTS,
            lambda: suite_s(folder, "test_freezer.py", "-ppytest_freezer") / TESTS,
            lambda: suite_s(folder, "test_floor.py") / TESTS,
            repeats=4,
        )
    show(f"a suite of {TESTS} tests, guard on", ours, theirs, "pytest-freezer", 4)
    print(f"  the same suite with no clock plugin at all: {theirs / floor:.1f}x ({floor * 1e6:.2f} us a test)")


if __name__ == "__main__":
    main()
