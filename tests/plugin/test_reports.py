import subprocess
import sys
from xml.etree import ElementTree

import pytest

SUITE = r"""
@pytest.mark.timing_surface(
    "timer", scenario_clock_id="v1", clock_source="logical", logical_deadline_id="request", normalization_window=5
)
def test_timeout(timing):
    timing.emit("lab", timeout_outcome_class="cancelled", logical_elapsed_ticks=100, schedule_hash="a1")
    timing.emit("live", timeout_outcome_class="pending", logical_elapsed_ticks=103, schedule_hash="b2",
                nondeterminism_notes=["host <b>jitter</b> \x1b[2J \udcff"])

@pytest.mark.parametrize("n", range(12))
def test_agrees(timing, n): agree(timing)

@pytest.mark.timing_exempt("window-gap", reason="polls")
def test_turn(timing): timing.turn(turn()); timing.turn(turn(extra_ms=500))

def test_odd_values(timing):
    for side in ("lab", "live"):
        timing.emit(side, ratio=float("nan"), limit=float("inf"), blob=b"\xff", tags={1, 2})
    timing.turn({**turn(), "harness_startup_ms": float("nan")})

def test_unrelated(): pass
"""


def section(run):
    lines = run.result.stdout.get_lines_after("=* timing contract =*")
    return lines[: next(index for index, line in enumerate(lines) if line.startswith("="))]


def junit_properties(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): {p.get("name"): p.get("value") for p in case.iter("property")} for case in cases}


def test_the_terminal(run):
    result = run(SUITE, report=False)
    assert section(result) == [
        "verdicts: 12 scheduler_noise_suspected, 1 runtime_semantic_bug, 1 equal",
        "turns: 3 checked, 2 with findings",
        "waivers: 1, of which 1 unused",
    ]
    result.result.stdout.fnmatch_lines(
        [
            "time-mismatch: *timeout_outcome_class*",
            "  verdict: runtime_semantic_bug (*)",
            "    time_policy_class     semantic_time",
            "    scheduler_noise_class scheduler_noise_signal",
            "    scenario_clock_id     v1",
            "    clock_source          logical",
            "    normalization_window  5",
            "    suppression_reason    *schedule_hash*",
            "    rerun_decision        not_rerun",
            "    nondeterminism_notes  host <b>jitter</b> *",
            "identity: *",
            "  turn 1 (test_it.py:*): *600ms*",
        ]
    )
    assert "\x1b" not in result.out


def test_verbose_lists_each(run):
    lines = section(run(SUITE, "-v", report=False))
    assert len(lines) == 3 + 14 + 3 + 1
    assert "test_it.py::test_agrees[3]: verdict: scheduler_noise_suspected" in lines


def test_many_failures_are_cut_short_in_the_terminal_alone(run):
    result = run("def test_it(timing):\n    for n in range(50): timing.emit('lab', SAME, seed=n)")
    assert "And 40 more (unpaired)" in result.out
    assert result.rules == {"test_it": ["unpaired"] * 50}


def test_json(run):
    result = run(SUITE)
    assert (result.report["version"], result.report["policy"]) == (1, "lab-live-time-normalization-v1")
    assert "test_unrelated" not in result.tests
    test = result.tests["test_timeout"]
    assert (test["nodeid"], test["outcome"]) == ("test_it.py::test_timeout", "failed")
    assert [(f["rule"], f["hard"]) for f in test["findings"]] == [("time-mismatch", True)]
    assert test["verdicts"][0]["nondeterminism_notes"] == ["host <b>jitter</b> \x1b[2J \udcff"]
    assert [turn["residual_ms"] for turn in result.tests["test_turn"]["turns"]] == [0, -500]
    assert result.tests["test_odd_values"]["turns"][0]["head_ms"] is None


def test_junit(run, pytester):
    run(SUITE, "--junitxml=junit.xml")
    properties = junit_properties(pytester.path / "junit.xml")
    assert properties["test_unrelated"] == {}
    assert properties["test_timeout"]["time_policy_class"] == "semantic_time"
    assert properties["test_timeout"]["nondeterminism_notes"].startswith("host <b>jitter</b>")
    assert len(properties["test_agrees[0]"]) == 9
    assert properties["test_agrees[0]"]["scenario_clock_id"] == ""


def test_every_report_is_the_same_under_xdist(run, pytester):
    alone = run(SUITE, "-v", "--junitxml=alone.xml")
    spread = run(SUITE, "-v", "--junitxml=spread.xml", xdist=2)
    assert spread.report == alone.report
    assert section(spread) == section(alone)
    assert junit_properties(pytester.path / "spread.xml") == junit_properties(pytester.path / "alone.xml")


@pytest.mark.parametrize("xdist", [False, True])
def test_an_interrupted_run_still_writes_its_report(run, xdist):
    source = "def test_a(timing): agree(timing)\ndef test_b(timing): disagree(timing); raise KeyboardInterrupt"
    result = run(source, xdist=xdist, isolated=True)
    assert result.exit in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.TESTS_FAILED)
    assert result.rules == {"test_a": [], "test_b": ["semantic-mismatch"]}
    assert "semantic-mismatch: " in result.out


def test_the_report_goes_where_pytest_was_started(run, pytester):
    run("def test_it(timing, monkeypatch): agree(timing); monkeypatch.chdir('..')", "--timing-report=new/r.json")
    assert [path.name for path in (pytester.path / "new").iterdir()] == ["r.json"]


@pytest.mark.parametrize(("path", "words"), [(".", "is a folder"), ("test_it.py/r.json", "not a writable folder")])
def test_a_path_that_cannot_be_written_is_refused_at_once(run, path, words):
    result = run("def test_it(): pass", f"--timing-report={path}")
    assert result.exit == pytest.ExitCode.USAGE_ERROR
    assert words in result.out


def test_a_report_that_cannot_be_written_fails_the_run(run):
    result = run("def test_it(): open('out', 'w').close()", "--timing-report=out/r.json")
    assert (result.exit, result.counts) == (pytest.ExitCode.USAGE_ERROR, {"passed": 1})
    assert "ERROR: can't write" in result.out


def test_a_suite_that_does_not_use_us_is_untouched(run):
    result = run(
        """
        import sys

        def test_a(): pass

        def test_b():
            assert not {"attr", "asyncio", "hypothesis", "jinja2", "msgspec", "rich", "time_machine"} & set(sys.modules)
        """,
        "-pno:debugging",  # From Python 3.14, pdb imports asyncio.
        isolated=True,
        report=False,
    )
    assert result.counts == {"passed": 2}
    assert "timing contract" not in result.out


@pytest.mark.parametrize("args", [[], ["-p", "timing_contract"], ["-p", "timing_contract", "-n1"]], ids=str)
def test_the_plugin_loads_by_itself(pytester, args):
    pytester.makepyfile("def test_it(fake_clock): assert fake_clock.time()")
    others = ["-pno:flaky", "-pno:pytest-retry"]
    pytester.runpytest_subprocess(*others, *args).assert_outcomes(passed=1)


def test_production_code_imports_no_test_tool():
    code = """
import sys
from pytest_timing_contract import *
TurnClock, TurnRecorder
print({"pytest", "hypothesis", "asyncio", "time_machine"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_users_own_fake_clock_loads_nothing_of_ours(run):
    source = """
        import sys

        @pytest.fixture
        def fake_clock(): return 0

        def test_it(fake_clock): assert "time_machine" not in sys.modules
        """
    assert run(source, isolated=True, report=False).counts == {"passed": 1}
