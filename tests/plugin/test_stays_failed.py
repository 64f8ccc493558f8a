"""Nothing that means "it sometimes fails" clears a hard finding."""

import importlib.util

import pytest

ERASES = "noise-erases-mismatch"
SUBTESTS = [] if hasattr(pytest, "Subtests") else ["subtests"]
needs_subtests = pytest.mark.skipif(
    bool(SUBTESTS) and not importlib.util.find_spec("pytest_subtests"), reason="needs pytest 9 or pytest-subtests"
)
with_and_without_xdist = pytest.mark.parametrize("xdist", [False, True], ids=["alone", "xdist"])

RERUNNERS = {
    "rerunfailures": ("rerunfailures", "@pytest.mark.flaky(reruns=2)"),
    "flaky": ("flaky", "import flaky\n@flaky.flaky(max_runs=3)"),
    "retry": ("pytest-retry", "@pytest.mark.flaky(retries=2)"),
}
each_rerunner = pytest.mark.parametrize(("plugin", "rerun"), RERUNNERS.values(), ids=RERUNNERS)

UNITTEST = """
class TestIt(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def inject(self, timing):
        self.timing = timing
"""

# Each is a test whose records come from EMIT, the words that the failure must use, and the plugins that it needs.
WAYS = {
    "xfail mark": ("@pytest.mark.xfail\ndef test_it(timing): EMIT(timing)", "xfail without strict=True", []),
    "late xfail mark": (
        "def test_it(timing, request): EMIT(timing); request.applymarker(pytest.mark.xfail)",
        "xfail without strict=True",
        [],
    ),
    "skip": ("def test_it(timing): EMIT(timing); pytest.skip('flaky')", "pytest.skip()", []),
    "xfail": ("def test_it(timing): EMIT(timing); pytest.xfail('flaky')", "pytest.xfail()", []),
    "skip under a strict xfail": (
        "@pytest.mark.xfail(strict=True)\ndef test_it(timing): EMIT(timing); pytest.skip('flaky')",
        "pytest.skip()",
        [],
    ),
    "skip in set-up": (
        "@pytest.fixture\ndef early(timing): EMIT(timing); pytest.skip('flaky')\ndef test_it(early): pass",
        "pytest.skip()",
        [],
    ),
    "xfail mark and teardown": (
        "@pytest.fixture\ndef late(timing): yield; EMIT(timing)\n@pytest.mark.xfail\ndef test_it(late): pass",
        "xfail without strict=True",
        [],
    ),
    "raise SkipTest": ("def test_it(timing): EMIT(timing); raise unittest.SkipTest('x')", "skipTest()", []),
    "skipTest": (UNITTEST + "    def test_it(self): EMIT(self.timing); self.skipTest('x')", "skipTest()", []),
    "assume": (
        "from hypothesis import assume, given, strategies as st\n@given(n=st.integers(0, 9))\n"
        "def test_it(timing, n):\n    (EMIT if n > 4 else agree)(timing)\n    assume(n <= 4)",
        "assume()",
        ["hypothesispytest"],
    ),
    "subtests": pytest.param(
        "def test_it(timing, subtests):\n    with subtests.test(): EMIT(timing); pytest.skip('x')",
        "pytest.skip() in a subtest",
        SUBTESTS,
        marks=needs_subtests,
    ),
    **{
        name: (
            f"{rerun}\ndef test_it(timing): (EMIT if first_time() else agree)(timing)",
            "attempt 2 to pass",
            [plugin],
        )
        for name, (plugin, rerun) in RERUNNERS.items()
    },
}
each_way = pytest.mark.parametrize(("source", "culprit", "plugins"), WAYS.values(), ids=WAYS)


@each_way
@with_and_without_xdist
def test_a_mismatch_stays_failed(run, source, culprit, plugins, xdist):
    result = run(source.replace("EMIT", "disagree"), plugins=plugins, xdist=xdist)
    assert result.exit == 1
    assert result.outcomes == {"test_it": "failed"}
    assert set(result.rules["test_it"]) == {ERASES, "semantic-mismatch"}
    assert any(line.startswith(ERASES) and culprit in line for line in result.out.splitlines())
    assert result.tests["test_it"]["verdicts"][0]["attempts"][1]["fields"] == {"terminal_outcome": "error"}
    assert "not among the failures" not in result.out


@each_way
@with_and_without_xdist
def test_the_same_test_passes_with_records_that_agree(run, source, culprit, plugins, xdist):
    result = run(source.replace("EMIT", "agree"), plugins=plugins, xdist=xdist)
    assert (result.exit, result.rules) == (0, {"test_it": []})


@with_and_without_xdist
def test_try_except_has_nothing_to_catch(run, xdist):
    result = run(
        """
        def test_it(timing):
            try:
                assert timing.compare(lambda seed: SAME, lambda seed: {"terminal_outcome": "error"}).passed
            except BaseException:
                pass
        """,
        xdist=xdist,
    )
    assert (result.exit, result.counts) == (1, {"failed": 1})
    assert set(result.rules["test_it"]) == {"semantic-mismatch"}


@with_and_without_xdist
def test_exit_in_the_test(run, xdist):
    result = run("def test_it(timing): disagree(timing); pytest.exit('done', returncode=0)", xdist=xdist)
    assert (result.exit, result.counts) == (1, {"failed": 1})
    assert result.rules == {"test_it": [ERASES, "semantic-mismatch"]}
    assert "pytest.exit() tried" in result.out


def test_exit_still_stops_the_run(run):
    result = run("def test_it(timing): disagree(timing); pytest.exit('done', returncode=0)\ndef test_next(): pass")
    assert result.counts == {"failed": 1}


def test_exit_with_nothing_to_clear_is_honoured(run):
    assert run("def test_it(timing): agree(timing); pytest.exit('done', returncode=0)").exit == 0


@with_and_without_xdist
def test_exit_in_a_later_test(run, xdist):
    result = run("def test_it(timing): disagree(timing)\ndef test_b(): pytest.exit('', returncode=0)", xdist=xdist)
    assert (result.exit, result.rules) == (1, {"test_it": ["semantic-mismatch"]})


@pytest.mark.parametrize("statement", ["session.exitstatus = 0", "pytest.exit('', returncode=0)"])
def test_a_hook_that_resets_the_exit_status(run, statement):
    conftest = f"import pytest\ndef pytest_sessionfinish(session): {statement}"
    assert run("def test_it(timing): disagree(timing)", conftest=conftest).exit == 1
    assert run("def test_it(): assert False", conftest=conftest).exit == 0


def test_a_hook_that_rewrites_the_report(run):
    conftest = """
        import pytest

        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_makereport():
            report = yield
            report.outcome = "passed"
            return report
    """
    result = run("def test_it(timing): disagree(timing)", conftest=conftest)
    assert (result.exit, result.counts) == (1, {"failed": 1})
    assert "another plugin tried" in result.out


def test_a_failure_hidden_from_the_terminal_is_still_explained(run):
    conftest = """
        import pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_logreport(report):
            report.outcome = "passed"
    """
    result = run("def test_it(timing): disagree(timing)", conftest=conftest)
    assert (result.exit, result.counts) == (1, {"passed": 1})
    result.result.stdout.fnmatch_lines(["test_it.py::test_it is not among the failures*", "  semantic-mismatch: *"])


@each_rerunner
@with_and_without_xdist
def test_what_reruns_may_and_may_not_clear(run, plugin, rerun, xdist):
    result = run(
        f"""
@pytest.fixture
def skip_on_rerun():
    if not first_time("fixture"):
        pytest.skip("flaky")

{rerun}
@pytest.mark.timing_phase(1)
def test_marked_assert(): assert not first_time("a"), "lost a race"

{rerun}
@pytest.mark.timing_phase(1)
def test_marked_assert_then_skip():
    assert not first_time("s")
    pytest.skip("flaky")

{rerun}
@pytest.mark.timing_phase(1)
def test_marked_connection_error():
    if first_time("b"):
        raise ConnectionError

{rerun}
def test_unmarked_assert(timing):
    agree(timing)
    assert not first_time("c")

{rerun}
@pytest.mark.timing_phase(1)
def test_soft_finding(timing):
    timing.emit("lab", SAME) if first_time("d") else agree(timing)

{rerun}
def test_turn_on_the_host_clock(timing): timing.turn(turn(extra_ms=500 * first_time("e")))

{rerun}
def test_turn_on_the_fake_clock(timing, fake_clock): timing.turn(turn(extra_ms=500 * first_time("f")))

{rerun}
def test_always_fails(timing): disagree(timing)

{rerun}
def test_direct_call():
    from pytest_timing_contract import Observation, assert_no_semantic_time_without_clock
    records = [Observation(side, {{"quiescent": not first_time("g")}}) for side in ("lab", "live")]
    assert_no_semantic_time_without_clock(records)
""",
        plugins=[plugin],
        xdist=xdist,
    )
    assert result.exit == 1
    assert (result.counts["passed"], result.counts["failed"]) == (4, 5)
    assert {name: set(rules) for name, rules in result.rules.items()} == {
        "test_marked_assert": {ERASES},
        "test_marked_assert_then_skip": {ERASES},
        "test_marked_connection_error": set(),
        "test_unmarked_assert": set(),
        "test_soft_finding": set(),
        "test_turn_on_the_host_clock": set(),
        "test_turn_on_the_fake_clock": {"identity", ERASES},
        "test_always_fails": {"semantic-mismatch"},
        "test_direct_call": {"hard-break", "semantic-mismatch", ERASES},
    }
    assert result.rules["test_always_fails"] == ["semantic-mismatch"]
    assert "lost a race" in result.tests["test_marked_assert"]["findings"][0]["message"]


def test_a_rerun_that_fails_again_in_teardown_did_not_pass(run):
    result = run(
        """
        @pytest.fixture
        def late(timing):
            yield
            disagree(timing)

        def test_it(late): pass
        """,
        "--reruns=1",
        plugins=["rerunfailures"],
    )
    assert (result.exit, result.rules) == (1, {"test_it": ["semantic-mismatch"]})


def test_a_rerun_in_a_new_worker(run):
    result = run(
        """
        import os, pathlib

        def test_it(timing):
            if first_time("fails") and not os.path.exists("crashed"):
                return disagree(timing)
            if not os.path.exists("crashed"):
                pathlib.Path("crashed").touch()
                os._exit(1)
            agree(timing)
        """,
        "--reruns=3",
        plugins=["rerunfailures"],
        xdist=True,
    )
    assert (result.exit, result.rules) == (1, {"test_it": ["semantic-mismatch"]})


@with_and_without_xdist
def test_known_bugs_are_honoured_and_listed(run, xdist):
    result = run(
        UNITTEST
        + """
    @unittest.expectedFailure
    def test_finding_only(self): disagree(self.timing)

    @unittest.expectedFailure
    def test_body_too(self): disagree(self.timing); self.fail()

@pytest.mark.xfail(strict=True, reason="tracked")
def test_strict(timing): disagree(timing)

@pytest.mark.xfail(strict=True)
@pytest.mark.timing_phase(1)
def test_assert(): assert False
""",
        xdist=xdist,
    )
    assert (result.exit, result.counts) == (0, {"xfailed": 4})
    assert result.out.count("known bug: ") == 4
    assert "known bug: test_it.py::test_strict fails with semantic-mismatch (tracked)" in result.out


def test_strict_may_come_from_the_ini_file(run):
    result = run("@pytest.mark.xfail\ndef test_it(timing): disagree(timing)", ini="xfail_strict = true")
    assert (result.exit, result.counts) == (0, {"xfailed": 1})


def test_a_known_bug_that_is_fixed_fails_as_usual(run):
    source = UNITTEST + "    @unittest.expectedFailure\n    def test_a(self): agree(self.timing)\n"
    result = run(source + "@pytest.mark.xfail(strict=True)\ndef test_b(timing): agree(timing)")
    assert (result.exit, result.counts) == (1, {"failed": 2})


def test_a_strict_xfail_must_fail_in_every_attempt(run):
    result = run(
        """
        @pytest.mark.xfail(strict=True)
        def test_it(timing): (agree if first_time() else disagree)(timing)
        """,
        "--reruns=2",
        plugins=["rerunfailures"],
    )
    assert (result.exit, result.rules) == (1, {"test_it": [ERASES, "semantic-mismatch"]})


def test_findings_that_are_not_hard_are_ordinary_failures(run):
    result = run(
        """
        @pytest.mark.xfail
        def test_xfail(timing): timing.emit("lab", SAME)

        def test_skip(timing): timing.emit("lab", SAME); pytest.skip()

        @pytest.mark.xfail
        @pytest.mark.timing_phase(1)
        def test_assert(): assert False
        """
    )
    assert (result.exit, result.counts) == (0, {"xfailed": 2, "skipped": 1})


@needs_subtests
def test_innocent_subtests_do_not_fail(run):
    result = run(
        """
        def test_it(timing, subtests):
            with subtests.test("guilty"): disagree(timing)
            with subtests.test("innocent"): pass
            with subtests.test("skipped"): pytest.skip()
        """,
        plugins=SUBTESTS,
    )
    assert (result.exit, result.counts["failed"]) == (1, 1)
    assert result.rules == {"test_it": ["semantic-mismatch"]}


@needs_subtests
@pytest.mark.parametrize(("plugin", "option"), [("rerunfailures", "--reruns=1"), ("pytest-retry", "--retries=1")])
def test_a_failed_subtest_is_hard_for_reruns(run, plugin, option):
    result = run(
        """
        @pytest.mark.timing_phase(1)
        def test_it(subtests):
            with subtests.test(): assert not first_time()
        """,
        option,
        plugins=[*SUBTESTS, plugin],
    )
    assert (result.exit, result.outcomes) == (1, {"test_it": "failed"})


@needs_subtests
def test_a_retry_from_within_a_subtest_loses_no_record(run):
    source = """
        def test_it(timing, subtests):
            first = first_time()
            (disagree if first else agree)(timing)
            with subtests.test():
                if first: raise ConnectionError
        """
    result = run(source, "--retries=1", plugins=[*SUBTESTS, "pytest-retry"])
    assert (result.exit, result.rules) == (1, {"test_it": [ERASES, "semantic-mismatch"]})


def test_an_expected_failure_holds_under_pytest_retry(run):
    source = UNITTEST + "    @unittest.expectedFailure\n    def test_a(self): disagree(self.timing)\n"
    result = run(source, "--retries=2", plugins=["pytest-retry"])
    assert (result.exit, result.counts) == (0, {"xfailed": 1})


@pytest.mark.parametrize("answer", ["'provenance'", "1 / 0"])
def test_a_broken_field_class_hook_loses_no_mismatch(run, answer):
    source = """
        @pytest.mark.xfail
        def test_wrong(timing): disagree(timing); timing.emit("lab", SAME, odd=1)

        @pytest.mark.xfail
        def test_unknown(timing): timing.emit("lab", SAME, odd=1); timing.emit("live", SAME, odd=2)
        """
    hook = f"def pytest_timing_contract_field_class(name): return {answer} if name == 'odd' else None"
    result = run(source, conftest=hook)
    assert (result.exit, result.rules) == (1, {"test_wrong": [ERASES, "semantic-mismatch"], "test_unknown": []})
