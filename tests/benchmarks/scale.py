"""Suites of 5,000 and 50,000 tests that each emit two observations and a turn."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from measure import best, pytest_process, show

TESTS_A_FILE = 500
HEAD = """
import json, pathlib, pytest

TURN = json.loads(pathlib.Path(__file__).with_name("task.json").read_bytes())["iterations"][0]
"""
OURS = """
def test_{n}(timing):
    timing.emit("lab", terminal_outcome="ok", items={n}, schedule_hash="a{n}", wall_elapsed_ns={n})
    timing.emit("live", terminal_outcome="ok", items={n}, schedule_hash="b{n}", wall_elapsed_ns=2 * {n})
    timing.turn(TURN)
"""
STAND_IN = """
import pytest

class Nothing:
    emit = turn = lambda *args, **keywords: None

@pytest.fixture
def timing():
    return Nothing()
"""
REPORTS = ["-ptiming_contract", "--timing-report=r.json", "--timing-html=r.html", "--junitxml=r.xml"]
XDIST_ALONE = ["-pstand_in", "--junitxml=r.xml", "-pxdist", "-n2"]


def suite(root, tests):
    folder = root / str(tests)
    folder.mkdir()
    shutil.copy(Path(__file__).parents[2] / "docs/examples/runs/healthy/task.json", folder)
    (folder / "stand_in.py").write_text(STAND_IN)
    for file in range(tests // TESTS_A_FILE):
        (folder / f"test_{file}.py").write_text(HEAD + "".join(OURS.format(n=n) for n in range(TESTS_A_FILE)))
    pytest_process(folder, "--collect-only")  # For the bytecode.
    return folder


def seconds(folder, *options):
    return pytest_process(folder, *options).seconds


def main():
    with tempfile.TemporaryDirectory() as root:
        few, many = suite(Path(root), 5000), suite(Path(root), 50000)
        for name, options in (("alone", REPORTS), ("under xdist", [*REPORTS, "-pxdist", "-n2"])):
            small, large = best(*(partial(seconds, folder, *options) for folder in (few, many)), repeats=2)
            show(f"ten times the tests, all reports on, {name}", large / small, "x the time", most=11)
        small, large = best(*(partial(seconds, folder, *XDIST_ALONE) for folder in (few, many)), repeats=2)
        show("  the same under xdist, without the plugin", large / small, "x the time")
        ours, bare = (pytest_process(many, plugin).megabytes for plugin in ("-ptiming_contract", "-pstand_in"))
        show("memory for each passing test, with no report file", (ours - bare) * 1024 / 50000, " KB", most=4)
