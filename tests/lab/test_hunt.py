"""Finding a race, cutting it down, confirming it and replaying it."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from pytest_timing_contract.lab.schedule import Survey, plan

RACE = """
@lab
async def test_race():
    assert await in_time()
"""


def sides(verdict):
    return [attempt["side"] for attempt in verdict["attempts"]]


def test_a_race_is_explained_confirmed_and_replayed_in_a_new_process(lab):
    found = lab(RACE, "--timing-html=page.html", "--junitxml=junit.xml")
    for report in ("page.html", "junit.xml"):
        assert "Confirmed: the stock event loop" in Path(report).read_text(encoding="utf-8")
    [verdict] = found.tests["test_race"]["verdicts"]
    assert (found.exit, verdict["policy_class"], sides(verdict)) == (1, "runtime_semantic_bug", ["lab", "live"])
    found.result.stdout.fnmatch_lines(
        [
            ">*assert await in_time()",
            f"The test passes with every wake-up on time, but fails under seed {verdict['seed']}:",
            "  At * ms, the * of in_time() at test_it.py:* came * ms late.",
            "    By then *the timeout around in_time() at test_it.py:* due as well.",
            "  AssertionError: assert False (in test_race() at test_it.py:*)",
            "Confirmed: the stock event loop*",
        ]
    )
    again = lab(RACE, *shlex.split(re.search("again: pytest (.*)", found.out)[1]), isolated=True)
    assert again.tests["test_race"]["story"] == found.tests["test_race"]["story"]
    hashes = [
        [attempt["fields"]["schedule_hash"] for attempt in each.tests["test_race"]["verdicts"][0]["attempts"]]
        for each in (found, again)
    ]
    assert hashes[0] == hashes[1]


def test_a_replay_follows_the_lab_step_for_step(lab):
    result = lab(
        """
        @lab(seeds=1, live=1, window_ms=0)
        async def test_it():
            async def worker(n):
                for k in range(5):
                    await asyncio.wait_for(asyncio.sleep(0.0001 * (n * k % 7)), 1)
                    time.monotonic()
            await asyncio.gather(*map(worker, range(20)))
        """
    )
    [verdict] = result.tests["test_it"]["verdicts"]
    assert (verdict["policy_class"], sides(verdict)) == ("equal", ["lab", "live"])


def test_stalls_that_do_not_matter_are_cut(lab):
    survey = Survey(steps=6, opportunities=[(step, 5_000_000) for step in range(1, 7)])
    assert any(len(plan(seed, survey, 20_000_000)) > 1 for seed in range(50))
    source = """
        @lab(live=0)
        async def test_it():
            start = time.monotonic()
            for _ in range(20):
                await asyncio.sleep(0.1)
            assert time.monotonic() - start < 2.0001
        """
    for seed in range(1, 8):
        story = lab(source, f"--timing-seed={seed}").tests["test_it"]["story"]
        assert sum("late." in line for line in story) == 1


def test_a_stall_is_cut_to_the_length_that_matters(lab):
    whole_window = [lab(RACE, f"--timing-seed={seed}").out for seed in range(4, 28, 4)]
    assert set(re.findall(r"At 20.0 ms.* came (.*) late", "".join(whole_window))) == {"5.0 ms"}


def test_timers_that_are_set_in_one_turn_can_change_places(lab):
    result = lab(
        """
        @lab(live=0)
        async def test_it(timing):
            order = []
            async def nap(seconds):
                await asyncio.sleep(seconds)
                order.append(seconds)
            await asyncio.gather(nap(1.005), nap(1))
            timing.observe(order=order)
        """
    )
    assert set(result.rules["test_it"]) == {"semantic-mismatch"}
    assert "it observed order: [1.005, 1], where seed 0 had [1, 1.005]" in result.out


@pytest.mark.parametrize("opportunities", [[], [(3, 1)], [(step, step * 900_000) for step in range(1, 23)]])
def test_a_seed_is_late_by_at_most_the_window_and_one_in_four_by_all_of_it(opportunities):
    survey = Survey(steps=30, opportunities=opportunities)
    assert plan(0, survey, 20_000_000) == plan(7, survey, 0) == ()
    for seed in range(1, 400):
        late_ns = [stall.late_ns for stall in plan(seed, survey, 20_000_000)]
        assert min(late_ns) > 0
        assert sum(late_ns) <= 20_000_000
        assert seed % 4 or late_ns == [20_000_000]


def test_first_stalls_cover_a_long_scenario_evenly():
    survey = Survey(steps=10_000, opportunities=[(step, 1_000) for step in range(1, 10_000)])
    firsts = [plan(seed, survey, 20_000_000)[0].step for seed in range(1, 50)]
    assert {step // 1_000 for step in firsts} == set(range(10))


def test_what_each_kind_of_failure_is_called(lab):
    result = lab(
        """
        @lab
        async def test_lab_only():
            assert await in_time() or is_live()

        @lab
        async def test_punctual_lab_only():
            assert is_live()

        @lab(seeds=2, live=2)
        async def test_live_only():
            assert not is_live()

        @lab
        async def test_facts(timing):
            timing.observe(punctual=await in_time())

        @lab
        async def test_long():
            await asyncio.sleep(60)
            assert await in_time()

        @lab
        async def test_long_and_right():
            await asyncio.sleep(2.1)

        @lab(live=0)
        async def test_never_live():
            assert not is_live()

        @lab
        async def test_state(runs=[]):
            runs.append(1)
            assert len(runs) == 1
        """
    )
    assert {name: [(v["policy_class"], sides(v)) for v in test["verdicts"]] for name, test in result.tests.items()} == {
        "test_lab_only": [("lab_model_or_mapping_bug", ["lab", "live", "lab"])],
        "test_punctual_lab_only": [("lab_model_or_mapping_bug", ["lab", "live"])],
        "test_live_only": [("runtime_semantic_bug", ["lab", "live", "live"])],
        "test_facts": [("runtime_semantic_bug", ["lab", "live"])],
        "test_long": [("runtime_semantic_bug", ["lab", "lab"])],
        "test_long_and_right": [("not_compared", ["lab"])],
        "test_never_live": [("not_compared", ["lab"])],
        "test_state": [("runtime_semantic_bug", ["lab", "live"])],
    }
    assert result.counts == {"failed": 6, "passed": 2}
    stories = {name: "\n".join(test["story"]) for name, test in result.tests.items()}
    assert "Not reproduced" in stories["test_lab_only"]
    assert "unconfirmed" in stories["test_long"]
    assert "module state" in stories["test_state"]
    assert "over live_limit_s=2" in result.tests["test_long_and_right"]["verdicts"][0]["nondeterminism_notes"][0]


@pytest.mark.parametrize(
    ("marker", "options", "runs"),
    [
        ("lab", [], 51),
        ("lab(seeds=4, live=2)", [], 6),
        ("lab(seeds=4)", ["--timing-seeds=7"], 8),
        ("lab(live=0)", ["--timing-seed=900"], 2),
        ("lab(live=0)", ["--timing-seed=0"], 1),
    ],
)
def test_how_many_runs(lab, marker, options, runs):
    result = lab(f"@{marker}\nasync def test_it():\n    print('a run')", "-s", *options)
    assert (result.exit, result.out.count("a run")) == (0, runs)


def test_live_waits_are_real_and_the_host_is_late_by_at_most_the_window(lab):
    result = lab(
        """
        from pytest_timing_contract.intercept import host

        @lab(seeds=1)
        async def test_it():
            start, real = time.monotonic(), host.monotonic()
            await asyncio.sleep(0.03)
            time.sleep(0.03)
            assert not is_live() or host.monotonic() - real >= 0.06
            threading.Event().wait(0.05)
            await asyncio.sleep(0)
            assert time.monotonic() - start == pytest.approx(0.08 if is_live() else 0.06, abs=0.0001)

        @lab(seeds=1, live_limit_s=600)
        async def test_after_a_job_with_a_far_timeout():
            await asyncio.wait_for(asyncio.to_thread(time.sleep, 0.01), 3600)
            real = host.monotonic()
            await asyncio.sleep(0.03)
            assert not is_live() or host.monotonic() - real >= 0.009
        """
    )
    assert result.exit == 0
    assert "whole 20 ms window" in result.tests["test_it"]["verdicts"][0]["nondeterminism_notes"][0]


def test_a_find_stays_failed(lab):
    result = lab(
        """
        @lab
        @pytest.mark.xfail
        async def test_loose():
            assert await in_time()

        @lab
        async def test_skips_its_replay():
            if is_live():
                pytest.skip()
            assert await in_time()

        @lab
        @pytest.mark.flaky(reruns=1)
        async def test_rerun():
            if first_time():
                raise ConnectionError

        @lab
        @pytest.mark.xfail(strict=True)
        async def test_known():
            assert await in_time()

        @lab
        async def test_skip():
            pytest.skip()
        """,
        plugins=["rerunfailures"],
    )
    assert list(result.outcomes.values()) == ["failed", "failed", "failed", "xfailed", "skipped"]
    assert ["noise-erases-mismatch" in rules for rules in result.rules.values()] == [True] * 3 + [False] * 2


def test_the_timer_of_wait_is_called_a_timeout(lab):
    result = lab(
        """
        @lab
        async def test_it():
            async def work():
                for pause in (0.02, 0, 0, 0):
                    await asyncio.sleep(pause)
            task = asyncio.create_task(work())
            await asyncio.sleep(0)
            assert (await asyncio.wait([task], timeout=0.025))[0]
        """
    )
    assert "the timeout around test_it()" in "\n".join(result.tests["test_it"]["story"])


def test_a_collection_during_a_look_at_the_threads_is_no_deadlock(pytester):
    script = pytester.makepyfile(
        """
        import gc, threading
        from pytest_timing_contract.lab.threads import working_threads

        for threshold in range(1, 30):
            gc.collect()
            garbage = [threading.local()]
            garbage.append(garbage)
            del garbage
            gc.set_threshold(threshold)
            working_threads(set())
            gc.set_threshold(700)
        assert gc.isenabled()
        """
    )
    assert pytester.run(sys.executable, script, timeout=300).ret == 0


def test_the_body_may_start_late_against_a_fixtures_timer(lab):
    result = lab(
        """
        @pytest.fixture
        async def events():
            events = []
            asyncio.get_running_loop().call_later(0.05, events.append, "fixture")
            return events

        @lab
        async def test_it(events):
            slept = asyncio.get_running_loop().create_future()
            asyncio.get_running_loop().call_later(0.049, lambda: slept.set_result(list(events)))
            assert await slept == []
        """
    )
    assert (result.exit, result.tests["test_it"]["verdicts"][0]["policy_class"]) == (1, "runtime_semantic_bug")


def test_lateness_is_no_wrong_bucket_and_a_wrong_one_is_told_once(lab):
    result = lab(
        """
        from pytest_timing_contract import Buckets, TurnRecorder

        @lab
        @pytest.mark.parametrize("ms", [500, 502])
        async def test_it(timing, turn_clock, ms):
            recorder = TurnRecorder(turn_clock)
            recorder.generation_start("reply")
            for _ in range(250):
                await asyncio.sleep(0.002)
            recorder.generation_end("reply")
            expected = Buckets(wall_ms=500, head_ms=0, generation_ms=ms, tool_union_ms=0, tail_ms=0)
            timing.turn(recorder.finish(), expected=expected)

        @lab
        async def test_always_wrong(timing): timing.turn(turn(extra_ms=500))
        """
    )
    assert result.rules == {"test_it[500]": [], "test_it[502]": ["wrong-bucket"], "test_always_wrong": ["identity"]}
    assert ", under --timing-seed=0): wall 1000ms" in result.out


def test_xfail_is_no_way_out_of_a_late_seed(lab):
    result = lab(
        """
        @lab
        async def test_sometimes():
            if not await in_time(): pytest.xfail("now and then")

        @lab
        async def test_always(): pytest.xfail("always")
        """
    )
    assert result.outcomes == {"test_sometimes": "failed", "test_always": "xfailed"}
    assert "noise-erases-mismatch" in result.rules["test_sometimes"]
