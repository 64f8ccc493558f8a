"""What a run records."""

import sys
from pathlib import Path

import pytest

from pytest_timing_contract.lab import clock, pace
from pytest_timing_contract.lab.records import Plan


def fields(test, verdict=0):
    return test["verdicts"][verdict]["attempts"][0]["fields"]


def test_tasks_that_outlive_the_body(lab):
    result = lab(
        """
        pytestmark = lab(seeds=2)

        async def idle():
            await asyncio.sleep(9)

        async def slow_to_stop():
            try:
                await asyncio.sleep(9)
            finally:
                await asyncio.sleep(0.5)

        async def test_running():
            asyncio.create_task(idle())  # here

        async def test_bypassing_the_factory():
            asyncio.Task(idle())  # here

        async def test_from_a_fresh_context():
            async def start():
                asyncio.create_task(idle())  # here
            await asyncio.create_task(start(), context=contextvars.Context())

        async def test_own_factory():
            factory = lambda loop, coro, **keywords: asyncio.Task(coro, loop=loop, **keywords)  # here
            asyncio.get_running_loop().set_task_factory(factory)
            asyncio.create_task(idle())

        async def test_collected():
            asyncio.create_task(asyncio.Event().wait())  # here
            await asyncio.sleep(0)
            gc.collect()

        async def test_undrained():
            task = asyncio.create_task(slow_to_stop())  # here
            await asyncio.sleep(0)
            task.cancel()

        async def test_immortal():
            async def refuse():
                while True:
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.sleep(1)
            asyncio.create_task(refuse())  # here

        @lab(allow_tasks=["heart*", "idle"])
        async def test_allowed():
            asyncio.create_task(idle())
            asyncio.create_task(slow_to_stop(), name="heartbeat")
        """,
        "-Werror",
    )
    tests = result.tests
    assert tests.pop("test_allowed")["outcome"] == "passed"
    source = Path("test_it.py").read_text().splitlines()
    lines = [number for number, line in enumerate(source, 1) if line.endswith("# here")]
    for (name, test), line in zip(tests.items(), lines, strict=True):
        assert fields(test)["quiescent"] is False
        assert fields(test)["loser_drain"] == ("incomplete" if name == "test_undrained" else "complete")
        assert all(f"created at test_it.py:{line}," in finding["message"] for finding in test["findings"])
    assert result.counts == {"failed": 7, "passed": 1}


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks")
def test_eager_tasks(lab):
    result = lab(
        """
        import sys

        @lab(seeds=2)
        @pytest.mark.parametrize("how", ["factory", "constructor", "keyword"])
        @pytest.mark.parametrize("leak", [False, True])
        async def test_it(how, leak):
            loop, work = asyncio.get_running_loop(), asyncio.sleep(0.01)
            if how == "keyword" and sys.version_info >= (3, 14):
                task = asyncio.create_task(work, eager_start=True)
            elif how == "factory":
                loop.set_task_factory(asyncio.eager_task_factory)
                task = asyncio.create_task(work)
            else:
                task = asyncio.Task(work, loop=loop, eager_start=True)
            if not leak:
                await task
        """
    )
    assert list(result.outcomes.values()) == ["passed"] * 3 + ["failed"] * 3


def test_exceptions(lab):
    result = lab(
        """
        pytestmark = lab(seeds=2)

        async def fail():
            raise KeyError("lost")

        async def test_dropped():
            asyncio.create_task(fail())

        async def test_kept(kept=[]):
            kept.append(asyncio.create_task(fail()))
            await asyncio.wait(kept[-1:])

        async def test_gathered():
            asyncio.gather(fail())

        async def test_still_logged(caplog):
            asyncio.create_task(fail())
            await asyncio.sleep(0)
            assert "never retrieved" in caplog.text

        async def test_callback():
            asyncio.get_running_loop().call_soon({}.pop, "lost")

        async def test_exit():
            raise SystemExit("lost")

        async def test_fail():
            pytest.fail("lost")

        async def test_cancelled():
            raise asyncio.CancelledError("lost")
        """
    )
    assert result.counts == {"failed": 8}
    assert fields(result.tests["test_still_logged"])["terminal_outcome"] == "ok"
    for test in result.tests.values():
        assert "lost" in fields(test)["unexpected_failure"]
        assert [finding["rule"] for finding in test["findings"]] == ["hard-break"]


def test_a_stuck_run_fails_with_its_stacks(lab, monkeypatch):
    monkeypatch.setattr("pytest_timing_contract.plugin.lab.PUNCTUAL", Plan(side="lab", most_steps=5_000))
    monkeypatch.setattr(clock, "_MOST_READS", 5_000)
    monkeypatch.setattr(pace, "_BENEFIT_OF_DOUBT_S", 0.01)
    result = lab(
        """
        pytestmark = lab

        async def wait_for_nothing():
            await asyncio.Event().wait()

        async def test_deadlock():
            await wait_for_nothing()

        async def test_deadlock_beside_a_server_and_a_pool():
            await asyncio.to_thread(int)
            async with await asyncio.start_server(print, "127.0.0.1"):
                await wait_for_nothing()

        async def test_deadlock_with_a_thread():
            never = threading.Event()
            try:
                await asyncio.gather(wait_for_nothing(), asyncio.to_thread(never.wait))
            finally:
                never.set()

        async def test_deadlock_when_late():
            if not await in_time():
                await wait_for_nothing()

        async def test_livelock():
            waiting = asyncio.create_task(wait_for_nothing())
            while not waiting.done():
                await asyncio.sleep(0)

        async def test_livelock_on_timers():
            waiting = asyncio.create_task(wait_for_nothing())
            while not waiting.done():
                await asyncio.sleep(1)

        async def test_livelock_on_reads():
            waiting = asyncio.create_task(wait_for_nothing())
            await asyncio.sleep(0)
            while time.monotonic() and waiting:
                pass
        """
    )
    assert result.counts == {"failed": 7}
    for name, test in result.tests.items():
        story = "\n".join(test["story"])
        assert f"  {name.split('_')[1]}: " in story
        assert "wait_for_nothing() at test_it.py" in story
        assert test["verdicts"][0]["policy_class"] == "runtime_semantic_bug"


def test_obligations_and_observed_facts(lab):
    result = lab(
        """
        pytestmark = lab(seeds=12)

        async def test_resolved(timing):
            timing.obligation("reply").resolve()
            timing.observe(items=(items := [1]))
            items.append(time.monotonic())

        async def test_leaked(timing):
            reply = timing.obligation("reply")
            if await in_time():
                reply.resolve()

        async def test_sometimes_observed(timing):
            if await in_time():
                timing.observe(answer=1)

        async def test_differs_live(timing):
            timing.observe(live=is_live())

        async def test_time_without_a_class(timing):
            timing.observe(took_ms=1)

        @pytest.mark.timing_surface("timer", normalization_window=25)
        async def test_a_claim(timing):
            start = time.monotonic()
            await asyncio.sleep(0.01)
            timing.observe(logical_elapsed_ticks=(time.monotonic() - start) * 1000)
        """
    )
    assert {name: set(rules) for name, rules in result.rules.items()} == {
        "test_resolved": set(),
        "test_leaked": {"hard-break", "semantic-mismatch"},
        "test_sometimes_observed": {"semantic-mismatch"},
        "test_differs_live": {"semantic-mismatch"},
        "test_time_without_a_class": {"unclassified-time"},
        "test_a_claim": set(),
    }
    assert "the obligation 'reply' was never resolved" in result.out


def test_deadlines(lab):
    result = lab(
        """
        pytestmark = [lab(seeds=12), timer]

        async def nap(timing, seconds, limit, name="reply", **keywords):
            with contextlib.suppress(TimeoutError):
                async with timing.deadline(name, limit, **keywords):
                    await asyncio.sleep(seconds)

        async def test_two(timing):
            await nap(timing, 0.01, 0.05, "quick")
            await nap(timing, 0.05, 0.01, "slow")

        @pytest.mark.timing_surface(scenario_clock_id="mine", clock_source="logical", normalization_window=5)
        async def test_own_gates(timing):
            await nap(timing, 0.01, 0.05)

        async def test_thin(timing):
            await nap(timing, 0.02, 0.025)

        async def test_either(timing):
            await nap(timing, 0.02, 0.025, expect={"completed", "cancelled"})

        async def test_sometimes_unexpected(timing):
            await nap(timing, 0.02, 0.025, expect={"completed"})

        async def test_always_unexpected(timing):
            await nap(timing, 0.05, 0.01, expect={"completed"})

        async def test_swallowed(timing):
            async with timing.deadline("reply", 0.01):
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(1)

        async def test_blocked(timing):
            async with timing.deadline("reply", 0.01):
                time.sleep(0.05)

        async def test_outside(timing):
            async with timing.deadline("reply", 600):
                await asyncio.to_thread(int)

        @pytest.mark.timing_phase(1)
        async def test_phase_one(timing):
            await nap(timing, 0.01, 0.05)
        """
    )
    tests = result.tests
    assert {
        name: (result.rules[name], [fields(test, n)["timeout_outcome_class"] for n in range(1, len(test["verdicts"]))])
        for name, test in tests.items()
    } == {
        "test_two": ([], ["completed", "cancelled"]),
        "test_own_gates": ([], ["completed"]),
        "test_thin": (["time-mismatch"], ["completed"]),
        "test_either": ([], ["expected"]),
        "test_sometimes_unexpected": (["time-mismatch"], ["expected"]),
        "test_always_unexpected": (["hard-break"], ["cancelled"]),
        "test_swallowed": (["hard-break"], ["pending"]),
        "test_blocked": (["hard-break"], ["pending"]),
        "test_outside": (["unsupported-claim"], ["completed"]),
        "test_phase_one": (["unsupported-claim"], ["completed"]),
    }
    assert [verdict["scenario"] for verdict in tests["test_two"]["verdicts"]] == [None, "quick", "slow"]
    assert tests["test_own_gates"]["verdicts"][1]["scenario_clock_id"] == "mine"
    assert "thinner than the window of 20 ms" in tests["test_thin"]["findings"][0]["message"]
    assert "can't be replayed" in tests["test_outside"]["verdicts"][0]["nondeterminism_notes"][0]
    assert "open during outside work (an executor job)" in tests["test_outside"]["findings"][0]["message"]
    assert 'timing_surface("timer")' in tests["test_phase_one"]["findings"][0]["message"]


def test_a_task_with_a_bare_except_is_no_hang(lab):
    result = lab(
        """
        async def refuse():
            while True:
                try:
                    await asyncio.sleep(1)
                except:
                    pass

        async def call():
            await refuse()

        @lab
        @pytest.mark.parametrize("start", [refuse, call])
        async def test_it(start):
            asyncio.create_task(start())
        """,
        isolated=True,
    )
    assert result.counts == {"failed": 2}
    assert [fields(test)["quiescent"] for test in result.tests.values()] == [False, False]
