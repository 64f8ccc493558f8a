import json
import pkgutil
import textwrap
from importlib import import_module

import attrs
import pytest

import pytest_timing_contract

PRELUDE = """\
import unittest

import pytest

SAME = {"terminal_outcome": "ok"}


def agree(timing):
    timing.emit("lab", SAME, schedule_hash="a")
    timing.emit("live", SAME, schedule_hash="b")


def disagree(timing):
    timing.emit("lab", terminal_outcome="ok")
    timing.emit("live", terminal_outcome="error")


def turn(extra_ms=0, wall_s=1.0):
    "A right turn, if no extra time is booked."
    window = {
        "started_at": "2030-01-01T00:00:00.100Z",
        "completed_at": "2030-01-01T00:00:00.900Z",
        "generation_duration_ms": 800.0,
        "message_id": "m1",
    }
    return {
        "duration_seconds": wall_s,
        "harness_startup_ms": 100.0 + extra_ms,
        "harness_teardown_ms": 100.0,
        "messages": [window],
    }


def first_time(name="attempts", seen=set()):
    "True once."
    return name not in seen and not seen.add(name)

"""


@attrs.frozen
class Run:
    result: pytest.RunResult
    report: dict | None

    @property
    def exit(self):
        return int(self.result.ret)

    @property
    def out(self):
        return f"{self.result.stdout}\n{self.result.stderr}"

    @property
    def tests(self):
        return {test["nodeid"].rpartition("::")[2]: test for test in self.report["tests"]}

    @property
    def outcomes(self):
        return {name: test["outcome"] for name, test in self.tests.items()}

    @property
    def rules(self):
        return {name: sorted(f["rule"] for f in test["findings"]) for name, test in self.tests.items()}

    @property
    def counts(self):
        return {name: count for name, count in self.result.parseoutcomes().items() if name != "warnings"}


@pytest.fixture(scope="session")
def whole_package():
    """After a run in this process, pytester forgets the modules that it imported. Loading ours first keeps one copy."""
    for module in pkgutil.walk_packages(pytest_timing_contract.__path__, "pytest_timing_contract."):
        import_module(module.name)


@pytest.fixture
def run(whole_package, pytester, monkeypatch):
    """Run `source`, after the helpers above, with our plugin and the named ones alone."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "200")

    def run(source, *args, plugins=(), ini="", conftest="", xdist=False, isolated=False, report=True):
        pytester.makepyfile(test_it=PRELUDE + textwrap.dedent(source))
        pytester.makeini("[pytest]\n" + textwrap.dedent(ini))
        pytester.makeconftest(conftest)
        path = pytester.path / "report.json"
        path.unlink(missing_ok=True)
        options = [f"-p{name}" for name in ("timing_contract", "no:cacheprovider", *plugins)]
        options += ["-pxdist", "-n1" if xdist is True else f"-n{xdist}"] if xdist else []
        options += [f"--timing-report={path}"] if report else []
        if isolated or xdist or set(plugins) - {"hypothesispytest"}:
            result = pytester.runpytest_subprocess(*options, *args, timeout=300)
        else:
            result = pytester.runpytest_inprocess(*options, *args)
        return Run(result, json.loads(path.read_text(), parse_constant=pytest.fail) if path.exists() else None)

    return run
