"""Each fixture, marker, report and function, on a small input and a large one."""

import random
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from classify import judge, record
from measure import best, each_s, pytest_process, show
from turns import make_turn

import pytest_timing_contract as contract

TESTS = 2000
HEAD = """
import asyncio, json, time, pytest
from classify import record
from turns import make_turn

LAB, LIVE, TURN = record("lab"), record("live"), make_turn(10, healthy=True)
"""
EMIT = '(timing): timing.emit("lab", LAB); timing.emit("live", LIVE)'
BOTH = EMIT + "; timing.turn(TURN)"
SUITES = {
    "an empty test": "def test_{n}(): pass",
    "timing_phase": "@pytest.mark.timing_phase(1)\ndef test_{n}(): pass",
    "timing_surface": '@pytest.mark.timing_surface("channel", fields={{"a_ms": "setting"}})\ndef test_{n}(): pass',
    "timing_exempt": '@pytest.mark.timing_exempt("identity", reason="why")\ndef test_{n}(): pass',
    "timing_lab, a seed of one sleep": "@pytest.mark.timing_lab(seeds=1, live=0)\n"
    "async def test_{n}(): await asyncio.sleep(1)",
    "fake_clock": "def test_{n}(fake_clock): fake_clock.time()",
    "turn_clock": "def test_{n}(turn_clock): turn_clock.now()",
    "ambient_clock": "def test_{n}(ambient_clock): time.sleep(1)",
    "timing.emit, two 20-field records": "def test_{n}" + EMIT,
    "timing.compare, the same": "def test_{n}(timing): timing.compare(lambda seed: LAB, lambda seed: LIVE)",
    "timing.turn, 10 tools": "def test_{n}(timing): timing.turn(TURN)",
    "both": "def test_{n}" + BOTH,
    "both, with --timing-report=r.json": "def test_{n}" + BOTH,
    "both, with --timing-html=r.html": "def test_{n}" + BOTH,
    "both, with --junitxml=r.xml": "def test_{n}" + BOTH,
}


def suite_s(folder, name):
    options = [word for word in name.split() if word.startswith("--")]
    path = f"pythonpath={Path(__file__).parent}"
    return pytest_process(
        folder, "-ptiming_contract", "-o", path, f"test_{list(SUITES).index(name)}.py", *options
    ).seconds


def spans(count):
    start, shuffled = datetime(2030, 1, 1, tzinfo=UTC), random.Random(0).sample(range(count), count)
    return [(start + timedelta(seconds=n), start + timedelta(seconds=n + n % 3)) for n in shuffled]


def record_a_turn(events):
    recorder = contract.TurnRecorder(contract.TurnClock())
    for name in map(str, range(events // 4)):
        recorder.generation_start(name)
        recorder.tool_start(name)
        recorder.generation_end(name)
        recorder.tool_end(name)
    recorder.finish()


def within(function, count):
    every = spans(count)
    return partial(function, every, min(every)[0], max(every)[1])


FUNCTIONS = {
    "union_ms, a span": lambda n: partial(contract.union_ms, spans(n)),
    "busy_ms, a span": lambda n: within(contract.busy_ms, n),
    "decompose, a tool call": lambda n: partial(contract.decompose, make_turn(n, healthy=True)),
    "assert_timing_captured, a tool call": lambda n: partial(
        contract.assert_timing_captured, make_turn(n, healthy=True)
    ),
    "classify, a field": lambda n: partial(judge, record("lab", n), record("live", n)),
    "TurnRecorder, an event": lambda n: partial(record_a_turn, n),
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        for number, test in enumerate(SUITES.values()):
            Path(folder, f"test_{number}.py").write_text(HEAD + "\n".join(test.format(n=n) for n in range(TESTS)))
        times = best(*(partial(suite_s, folder, name) for name in SUITES), repeats=3)
    for name, seconds in zip(SUITES, times, strict=True):
        show(name, seconds / times[0], f"x an empty test ({seconds / TESTS * 1e6:.0f} µs)")
    for name, make in FUNCTIONS.items():
        for size in (20, 20_000):
            [seconds] = best(partial(each_s, make(size), 20_000 // size), repeats=3)
            show(f"{name}, of {size:,}", seconds / size * 1e6, " µs")
