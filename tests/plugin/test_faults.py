"""Whatever goes wrong around a test, the run says so, exits non-zero, and keeps its hard findings."""

import json
import os
import signal
import subprocess
import sys

import pytest

DIES_ONCE = """
import os

def die_once():
    if not os.path.exists("died"):
        open("died", "w").close()
        os._exit(9)

@pytest.fixture
def deadly():
    yield
    die_once()

def test_before(timing): disagree(timing)

def test_in_body(timing):
    agree(timing) if os.path.exists("died") else disagree(timing)
    die_once()

def test_in_teardown(deadly, timing):
    agree(timing) if os.path.exists("died") else disagree(timing)

def test_unrelated(): die_once()

def test_after(timing): agree(timing)
"""
RERUNS = {"plugins": ["rerunfailures"], "ini": "addopts = --reruns 1"}


@pytest.mark.parametrize("how", [{}, RERUNS], ids=["once", "rerun"])
@pytest.mark.parametrize(
    ("test", "rules"), [("test_in_body", ["records-lost"]), ("test_in_teardown", ["records-lost", "semantic-mismatch"])]
)
def test_a_worker_dies_with_records(run, how, test, rules):
    result = run(DIES_ONCE, "-k", f"{test} or test_after", xdist=True, **how)
    assert result.exit == 1
    assert result.rules == {test: rules, "test_after": []}
    assert result.outcomes == {test: "failed", "test_after": "passed"}
    assert "records-lost: its xdist worker died" in result.out


def test_a_worker_dies_in_another_test(run):
    result = run(DIES_ONCE, "-k", "before or unrelated or after", xdist=True)
    assert result.exit == 1
    assert result.rules == {"test_before": ["semantic-mismatch"], "test_after": []}


def test_a_rerun_still_clears_a_crash_that_is_none_of_ours(run):
    assert run(DIES_ONCE, "-k", "unrelated or after", xdist=True, **RERUNS).exit == 0


def test_the_workers_input_stays_plain_data(run):
    assert run("import json\ndef test_it(request): json.dumps(request.config.workerinput)", xdist=True).exit == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("workers", [0, 1])
def test_ctrl_c_in_a_teardown(pytester, monkeypatch, workers):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        """
        import os, signal, time, pytest

        @pytest.fixture
        def ctrl_c():
            yield
            os.killpg(0, signal.SIGINT)
            time.sleep(600)

        def test_it(timing, ctrl_c):
            timing.emit("lab", terminal_outcome="ok")
            timing.emit("live", terminal_outcome="error")
        """
    )
    plugins = ["-ptiming_contract", "-pxdist", "-prerunfailures"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, f"-n{workers}", "--reruns=1", "--timing-report=r.json"],
        capture_output=True,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job's is ignored.
    )
    assert done.returncode == pytest.ExitCode.INTERRUPTED
    [test] = json.loads((pytester.path / "r.json").read_text())["tests"]
    assert [finding["rule"] for finding in test["findings"]] == ["semantic-mismatch"]
    assert "semantic-mismatch: " in done.stdout


def test_an_unwritable_report_hides_no_finding_and_no_other_report(run, pytester):
    source = "def test_it(timing): open('out', 'w').close(); disagree(timing)"
    result = run(source, "--timing-html=out/page.html")
    assert (result.exit, result.rules) == (1, {"test_it": ["semantic-mismatch"]})
    assert "ERROR: can't write" in result.out


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("turns", [0, 20], ids=["in the page", "in its temporary file"])
def test_a_full_disk_leaves_the_old_report_whole(run, pytester, turns):
    pytester.makefile(".html", page="the old page")
    source = f"""
        import resource

        def test_it(timing):
            agree(timing)
            for _ in range({turns}): timing.turn(turn())
            resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        """
    result = run(source, "--timing-html=page.html", "-q", isolated=True, report=False)
    assert result.exit == pytest.ExitCode.USAGE_ERROR
    result.result.stdout.fnmatch_lines(["ERROR: can't write *: File too large"])
    assert "Traceback" not in result.out
    assert (pytester.path / "page.html").read_text() == "the old page"
    assert not [name for name in os.listdir(pytester.path) if "partial" in name]


@pytest.mark.parametrize("xdist", [False, True])
def test_records_that_cannot_be_kept(run, xdist):
    source = """
        import threading

        CYCLE = {}
        CYCLE["again"] = CYCLE
        VALUES = {
            "cyclic": lambda side: CYCLE,
            "wide": lambda side: [0] * 2_000_000,
            "set": lambda side: set(range(1_000_001)),
            "long": lambda side: "x" * 20_000_000,
            "number": lambda side: 10**5000 + len(side),
            "lock": lambda side: threading.Lock(),
        }

        @pytest.mark.parametrize("kind", VALUES)
        def test_it(timing, kind):
            disagree(timing)
            for side in ("lab", "live"):
                timing.emit(side, value=VALUES[kind](side), scenario=kind)
        """
    result = run(source, "--timing-html=page.html", "--junitxml=junit.xml", xdist=xdist)
    assert (result.exit, result.counts) == (1, {"failed": 6})
    assert {name for name, rules in result.rules.items() if rules == ["semantic-mismatch"]} == {
        f"test_it[{refused}]" for refused in ("cyclic", "wide", "set", "long")
    }
    assert result.rules["test_it[number]"] == result.rules["test_it[lock]"] == ["semantic-mismatch"] * 2
    for words in ("contains itself", "values, at 'value'", "10,000,000 characters", "value is 0x", "has no =="):
        assert words in result.out
