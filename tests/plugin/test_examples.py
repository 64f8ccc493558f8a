"""Tests that use `@given`."""

import textwrap

import pytest


@pytest.fixture
def run_given(run):
    header = "from hypothesis import assume, example, given, strategies as st\n"
    return lambda source, **kwargs: run(header + textwrap.dedent(source), plugins=["hypothesispytest"], **kwargs)


def test_each_example_gets_reset_fixtures_and_no_health_check(run_given):
    result = run_given(
        """
        @pytest.mark.parametrize("p", [1, 2])
        @given(n=st.integers(1, 100))
        def test_it(timing, fake_clock, turn_clock, n, p):
            assert (fake_clock.time(), turn_clock.elapsed_ms()) == (946684800, 0)
            fake_clock.sleep(n)
            timing.emit("lab", n=n)
            timing.emit("live", n=n)

        class TestIt:
            @given(n=st.integers())
            def test_method(self, timing, n): agree(timing)
        """
    )
    assert result.counts == {"passed": 3}
    assert [len(test["verdicts"][0]["attempts"]) for test in result.tests.values()] == [2, 2, 2]


def test_shrinking_reaches_the_boundary(run_given):
    result = run_given(
        """
        @given(n=st.integers(0, 10_000))
        def test_it(timing, n):
            timing.emit("lab", n=n)
            timing.emit("live", n=min(n, 136))
        """
    )
    assert (result.exit, result.rules) == (1, {"test_it": ["semantic-mismatch"]})
    [verdict] = result.tests["test_it"]["verdicts"]
    assert [attempt["fields"] for attempt in verdict["attempts"]] == [{"n": 137}, {"n": 136}]
    result.result.stdout.fnmatch_lines(["semantic-mismatch: *137*", "*n=137*"])


def test_a_users_fixture_still_trips_the_health_check(run_given):
    result = run_given(
        """
        @pytest.fixture
        def mine(fake_clock): return []

        @given(n=st.integers())
        def test_it(timing, mine, n): agree(timing)
        """
    )
    assert result.counts == {"failed": 1}
    assert "FailedHealthCheck" in result.out
    assert "function-scoped fixture 'mine'" in result.out.lower()


def test_what_set_up_did_holds_for_every_example(run_given):
    result = run_given(
        """
        @pytest.fixture(autouse=True)
        def prepared(timing, fake_clock):
            fake_clock.sleep(5)
            timing.emit("lab", SAME)

        @given(n=st.integers(1, 9))
        def test_it(timing, fake_clock, n):
            assert fake_clock.time() == 946684805
            fake_clock.sleep(n)
            timing.emit("live", SAME)
        """
    )
    assert result.exit == 0
    assert len(result.tests["test_it"]["verdicts"][0]["attempts"]) == 2


def test_what_counts_across_examples(run_given):
    result = run_given(
        """
        @given(n=st.integers(0, 9))
        def test_never_emits(timing, n): pass

        @given(n=st.integers(0, 9))
        def test_sometimes_emits(timing, n):
            if n == 0:
                agree(timing)

        @given(n=st.integers(0, 9))
        def test_discards_half_way(timing, n):
            timing.emit("lab", SAME)
            assume(n % 2)
            timing.emit("live", SAME)

        @given(n=st.integers(0, 9))
        def test_fails_once(timing, n): (disagree if first_time() else agree)(timing)

        @given(n=st.integers(0, 9))
        def test_shrinks_from_hard_to_soft(timing, n):
            disagree(timing) if first_time("slip") else timing.emit("lab", SAME)

        @given(n=st.integers(0, 9))
        def test_body_fails_too(timing, n): disagree(timing); assert n < 0

        @given(n=st.integers(0, 9))
        def test_skips(timing, n): disagree(timing); pytest.skip()

        class TestHeld:
            @pytest.fixture(autouse=True)
            def holder(self, timing): pass

            @given(n=st.integers(0, 9))
            def test_one_example_unpaired(self, timing, n): timing.emit("lab", SAME) if n == 0 else agree(timing)
        """
    )
    assert result.rules == {
        "test_never_emits": ["nothing-captured"],
        "test_sometimes_emits": [],
        "test_discards_half_way": [],
        "test_fails_once": ["semantic-mismatch"],
        "test_shrinks_from_hard_to_soft": ["semantic-mismatch", "unpaired"],
        "test_body_fails_too": ["semantic-mismatch"],
        "test_skips": ["noise-erases-mismatch", "semantic-mismatch"],
        "test_one_example_unpaired": ["unpaired"],
    }
    assert result.counts == {"passed": 3, "failed": 5, "errors": 1}


def test_a_waiver_used_by_any_example_is_used(run_given):
    result = run_given(
        """
        @pytest.mark.timing_exempt("identity", reason="skew")
        @given(n=st.integers(0, 9))
        def test_it(timing, n): timing.turn(turn(extra_ms=500 * first_time()))
        """
    )
    assert result.exit == 0
    assert result.tests["test_it"]["waivers"][0]["used"]
