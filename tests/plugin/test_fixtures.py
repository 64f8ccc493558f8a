import pytest


def test_findings_fail_the_test_all_at_once(run):
    result = run("def test_it(timing): disagree(timing); timing.turn(turn(extra_ms=500))")
    assert (result.exit, result.counts) == (1, {"failed": 1})
    result.result.stdout.fnmatch_lines(["semantic-mismatch: *", "  fix: *", "identity: *", "  fix: *"])
    assert "pytest_timing_contract/" not in result.out
    assert "FAILED test_it.py::test_it - semantic-mismatch: " in result.out


@pytest.mark.parametrize("failure", ["assert 1 + 1 == 3, 'own words'", "pytest.fail('own words', pytrace=False)"])
def test_a_failed_body_and_the_findings_both_show(run, failure):
    result = run(f"def test_it(timing): disagree(timing); {failure}", "--show-capture=no")
    assert result.counts == {"failed": 1}
    result.result.stdout.fnmatch_lines(["*own words*", "semantic-mismatch: *"])


def test_emit_takes_a_record_and_any_keyword_as_a_field(run):
    result = run(
        """
        import dataclasses

        @dataclasses.dataclass
        class Result:
            items: list

        def test_it(timing):
            result = Result([1])
            timing.emit("lab", result, scenario="s", seed=3, side="left", record=2)
            result.items.append(2)
            timing.emit("live", {"items": [1]}, scenario="s", seed=3, side="left", record=2)
        """
    )
    [verdict] = result.tests["test_it"]["verdicts"]
    assert (verdict["policy_class"], verdict["scenario"], verdict["seed"]) == ("equal", "s", 3)
    assert verdict["attempts"][0]["fields"] == {"items": [1], "side": "left", "record": 2}


def test_compare_reruns_only_on_a_hard_finding(run):
    result = run(
        """
        def sides(*live_outcomes):
            calls, outcomes = [], iter(live_outcomes)
            lab = lambda seed: calls.append(("lab", seed)) or SAME
            live = lambda seed: calls.append(("live", seed)) or {"terminal_outcome": next(outcomes)}
            return lab, live, calls

        def test_agrees(timing):
            lab, live, calls = sides("ok")
            assert timing.compare(lab, live).passed
            assert calls == [("lab", 0), ("live", 0)]

        def test_race(timing):
            lab, live, calls = sides("error", "ok", "ok")
            verdict = timing.compare(lab, live, seed=7)
            print("RETURNED", verdict.policy_class, verdict.rerun_trigger, calls == [("lab", 7), ("live", 7)] * 3)

        def test_no_reruns(timing):
            timing.compare(*sides("error")[:2], reruns=0)
        """
    )
    assert "RETURNED irreproducible_divergence semantic-mismatch True" in result.out
    names = "policy_class", "rerun_trigger", "rerun_decision"
    assert {name: [test["verdicts"][0][key] for key in names] for name, test in result.tests.items()} == {
        "test_agrees": ["equal", None, "not_rerun"],
        "test_race": ["irreproducible_divergence", "semantic-mismatch", "rerun_disagreed"],
        "test_no_reruns": ["runtime_semantic_bug", None, "not_rerun"],
    }


def test_turn_tolerances(run):
    result = run(
        """
        def test_returns_buckets(timing): assert timing.turn(turn()).generation_ms == 800
        def test_within_the_ini(timing): timing.turn(turn(extra_ms=40))
        def test_past_the_ini(timing): timing.turn(turn(extra_ms=60))
        def test_own_percentage(timing): timing.turn(turn(extra_ms=60), max_residual_pct=7)
        def test_fake(timing, fake_clock): timing.turn(turn(extra_ms=0.2))
        def test_fake_within_the_floor(timing, turn_clock): timing.turn(turn(extra_ms=0.05))
        def test_fake_own_floor(timing, fake_clock): timing.turn(turn(extra_ms=2), floor_ms=3)
        def test_fake_later(timing, request): timing.turn(turn(extra_ms=0.2)); request.getfixturevalue("turn_clock")
        """,
        ini="timing_max_residual_pct = 5",
    )
    assert {name: [f["hard"] for f in test["findings"]] for name, test in result.tests.items() if test["findings"]} == {
        "test_past_the_ini": [False],
        "test_fake": [True],
        "test_fake_later": [True],
    }
    assert result.counts == {"passed": 5, "failed": 3}


def test_nothing_captured(run):
    result = run(
        """
        @pytest.fixture
        def helper(timing): return timing

        def test_named(timing): pass
        def test_failed_anyway(timing): raise OSError
        def test_through_a_fixture(helper): pass
        def test_named_and_held(timing, helper): pass

        @pytest.mark.timing_surface("channel")
        def test_surface_through_a_fixture(helper): pass

        @pytest.mark.timing_surface("channel")
        def test_surface_alone(): pass
        """
    )
    assert [name for name, rules in result.rules.items() if rules == ["nothing-captured"]] == [
        "test_named",
        "test_named_and_held",
        "test_surface_through_a_fixture",
    ]
    assert result.counts == {"passed": 4, "failed": 2, "errors": 2}


def test_records_emitted_in_teardown_are_judged_there(run):
    result = run(
        """
        @pytest.fixture
        def live(timing):
            record = {}
            yield record
            if record:
                timing.emit("live", record)

        def test_paired_late(timing, live): timing.emit("lab", SAME); live.update(SAME)
        def test_differs_late(timing, live): timing.emit("lab", SAME); live.update(terminal_outcome="error")
        def test_never_paired(timing, live): timing.emit("lab", SAME)
        def test_fails_once(timing, live): disagree(timing)
        def test_skipped(timing, live): timing.emit("lab", SAME); pytest.skip()
        """
    )
    assert result.rules == {
        "test_paired_late": [],
        "test_differs_late": ["semantic-mismatch"],
        "test_never_paired": ["unpaired"],
        "test_fails_once": ["semantic-mismatch"],
        "test_skipped": [],
    }
    assert result.counts == {"passed": 3, "errors": 2, "failed": 1, "skipped": 1}


def test_the_clocks_are_fresh_and_joined(run):
    result = run(
        """
        @pytest.mark.parametrize("n", range(2))
        def test_it(fake_clock, turn_clock, n):
            assert fake_clock.time() == 946684800
            fake_clock.advance(2)
            assert turn_clock.elapsed_ms() == 2000
        """
    )
    assert result.counts == {"passed": 2}


def test_a_users_fixture_of_the_same_name_switches_nothing_on(run):
    result = run(
        """
        @pytest.fixture
        def fake_clock(): return "mine"

        def test_soft(timing, fake_clock): timing.turn(turn(extra_ms=2))

        class TestOwnTiming:
            @pytest.fixture
            def timing(self): return "mine"

            def test_untouched(self, timing, fake_clock): assert timing == fake_clock
        """
    )
    assert (result.counts, list(result.tests)) == ({"passed": 2}, ["test_soft"])


def test_in_unittest_classes_and_threads(run):
    result = run(
        """
        from concurrent.futures import ThreadPoolExecutor

        class TestIt(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def inject(self, timing): self.timing = timing

            def test_agrees(self): agree(self.timing)
            def test_differs(self): disagree(self.timing)
            def test_both(self): disagree(self.timing); self.assertEqual("own", "words")

        def test_threads(timing):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda seed: timing.compare(lambda s: SAME, lambda s: SAME, seed=seed), range(200)))
        """
    )
    assert result.counts == {"passed": 2, "failed": 2}
    assert len(result.tests["test_threads"]["verdicts"]) == 200
    result.result.stdout.fnmatch_lines(["*test_both*", "E*'own' != 'words'", "semantic-mismatch: *"])


@pytest.mark.parametrize(("plugin", "mark"), [("asyncio", "asyncio"), ("anyio", "anyio")])
def test_in_async_tests(run, plugin, mark):
    result = run(
        f"""
        from hypothesis import given, strategies as st

        pytestmark = pytest.mark.{mark}

        @pytest.fixture(scope="module")
        def anyio_backend(): return "asyncio"

        async def test_agrees(timing): agree(timing)
        async def test_differs(timing): disagree(timing)

        @given(n=st.integers(0, 1000))
        async def test_given(timing, n):
            timing.emit("lab", n=n)
            timing.emit("live", n=min(n, 41))
        """,
        plugins=[plugin, "hypothesispytest"],
    )
    assert result.outcomes == {"test_agrees": "passed", "test_differs": "failed", "test_given": "failed"}
    assert result.tests["test_given"]["verdicts"][0]["attempts"][0]["fields"] == {"n": 42}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("timing.emit('labb', SAME)", "'labb'"),
        ("timing.emit('lab', 5)", "5"),
        ("timing.emit('lab', quiescent='false')", "'false'"),
        ("timing.turn({'nothing': 1})", "nothing"),
        ("timing.turn({**turn(), 'duration_seconds': 'long'})", "'long'"),
        ("timing.turn(turn(), max_residual_pct=-1)", "-1"),
        ("timing.compare(SAME, SAME)", "function of the seed"),
        ("timing.compare(print, print)", "returned None"),
        ("timing.compare(later, later)", "can't await later()"),
        ("timing.compare(dict, dict, reruns=-1)", "-1"),
        ("fake_clock.advance(-1)", "-1"),
    ],
)
def test_a_wrong_call_points_at_the_users_line(run, call, words):
    result = run(f"async def later(seed): pass\ndef test_it(timing, fake_clock):\n    {call}")
    [error] = [line for line in result.out.splitlines() if line.startswith("E ")]
    assert "TimingUsageError" in error
    assert words in error
    assert f">       {call}" in result.out
    assert "pytest_timing_contract/" not in result.out


def test_a_record_for_a_test_that_has_ended_is_refused(run):
    result = run("kept = []\ndef test_a(timing): agree(timing); kept.append(timing)\ndef test_b(): disagree(kept[0])")
    assert result.counts == {"passed": 1, "failed": 1}
    assert "test_it.py::test_a has ended" in result.out


def test_direct_calls_just_raise(run):
    result = run(
        """
        from pytest_timing_contract import TimingContractError, assert_timing_captured

        def test_it(fake_clock):
            with pytest.raises(TimingContractError):
                assert_timing_captured(turn(extra_ms=500))
        """
    )
    assert (result.exit, result.rules) == (0, {"test_it": []})
