"""The marker among fixtures, other plugins and interruptions."""

import pytest


def test_each_run_starts_clean(lab):
    result = lab(
        """
        import datetime, logging
        from pytest_timing_contract.intercept import host

        log = []

        @pytest.fixture(scope="module")
        def wide():
            log.append("wide")
            assert time.monotonic is host.ORIGINALS[time, "monotonic"]

        @pytest.fixture
        def stamp():
            log.append("up")
            yield time.monotonic(), datetime.datetime.now(datetime.UTC).isoformat()
            log.append("down")

        @pytest.fixture
        def loop_of_a_sync_fixture():
            return asyncio.get_event_loop()

        class TestIt:
            @pytest.fixture
            async def loop(self):
                await asyncio.sleep(0.001)
                self.items = []
                return asyncio.get_running_loop()

            @lab(seeds=3)
            async def test_it(self, wide, stamp, loop, loop_of_a_sync_fixture, tmp_path, caplog, capsys, timing):
                assert loop is loop_of_a_sync_fixture is asyncio.get_running_loop()
                assert (vars(self), list(tmp_path.iterdir()), caplog.records) == ({"items": []}, [], [])
                self.items.append(1)
                self.extra = 1
                (tmp_path / "file").touch()
                logging.warning("once")
                print("once")
                assert (capsys.readouterr().out, caplog.messages) == ("once\\n", ["once"])
                timing.observe(stamp=stamp)

        def test_afterwards():
            assert log == ["wide"] + ["up", "down"] * 4
            assert time.monotonic is host.ORIGINALS[time, "monotonic"]
        """,
        "-Werror",
    )
    assert result.counts == {"passed": 2}


def test_turn_clock_is_on_the_scenario_clock(lab):
    result = lab(
        """
        @lab(seeds=3)
        async def test_it(turn_clock):
            await asyncio.sleep(3600)
            assert turn_clock.elapsed_ms() == pytest.approx(3_600_010, abs=10.1)
            assert turn_clock.monotonic() == pytest.approx(time.monotonic(), abs=1e-6)
        """
    )
    assert result.counts == {"passed": 1}


def test_fixtures_that_fail(lab):
    result = lab(
        """
        @pytest.fixture
        async def broken():
            raise KeyError("in set-up")

        @pytest.fixture
        async def stuck():
            await asyncio.Event().wait()

        @pytest.fixture
        async def checked():
            yield (results := [])
            assert all(results)

        @lab
        async def test_broken(broken): ...

        @lab
        async def test_stuck(stuck): ...

        @lab
        async def test_teardown(checked):
            checked.append(await in_time())

        @lab(seeds=2)
        async def test_next(): ...
        """,
        "-Werror",
    )
    assert list(result.outcomes.values()) == ["error", "error", "failed", "passed"]
    result.result.stdout.fnmatch_lines(["*in set-up*", "*deadlock*", "*a fixture's teardown raised AssertionError*"])


REFUSED = {
    "@lab(seed=3)\nasync def test_it(): ...": "did you mean 'seeds'?",
    "@lab(3)\nasync def test_it(): ...": "only keywords",
    "@lab(seeds=0)\nasync def test_it(): ...": "seeds must be a whole number, 1 or more, not 0",
    "@lab(live=True)\nasync def test_it(): ...": "live must be a whole number",
    "@lab(window_ms=float('nan'))\nasync def test_it(): ...": "window_ms must be a number",
    "@lab(window_ms=float('inf'))\nasync def test_it(): ...": "window_ms must be finite",
    "@lab(allow_tasks='x')\nasync def test_it(): ...": "a list of patterns, not 'x'",
    "@lab\ndef test_it(): ...": "needs an `async def` test",
    "@lab\nasync def test_it(fake_clock): ...": "fake_clock can't be used with timing_lab",
    "@lab\nasync def test_it(ambient_clock): ...": "ambient_clock can't be used with timing_lab",
    "@pytest.fixture(scope='module')\nasync def db(): ...\n@lab\nasync def test_it(db): ...": "'db' has module scope",
    "class TestIt(unittest.IsolatedAsyncioTestCase):\n @lab\n async def test_it(self): ...": "unittest method",
    "def test_it(timing): timing.observe(a=1)": "works only while an async test",
    "@lab\nasync def test_it(timing): timing.observe(quiescent=True)": "records 'quiescent' itself",
    "@lab\nasync def test_it(timing): timing.deadline('d', '1')": "needs a number of seconds, not '1'",
    "@lab\nasync def test_it(timing): timing.deadline('d', 1, {'canceled'})": "did you mean 'cancelled'?",
}


@pytest.mark.parametrize(("source", "message"), REFUSED.items(), ids=REFUSED.values())
def test_refused(lab, source, message):
    result = lab(source)
    assert (result.exit, result.rules) == (1, {"test_it": []})
    assert message in result.out
    assert "pytest_timing_contract/" not in result.out


@pytest.mark.parametrize("option", ["--timing-seeds=0", "--timing-seed=-1"])
def test_a_wrong_option(lab, option):
    result = lab("", option)
    assert (result.exit, "must be at least" in result.out) == (4, True)


def test_markers_merge_and_may_be_added_late(lab):
    result = lab(
        """
        pytestmark = lab(seeds=3, live=0)

        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=lab(seeds=5))])
        async def test_it(n):
            print("run of", n)

        def test_sync(): ...
        """,
        "-s",
        conftest="def pytest_collection_modifyitems(items):\n    items[0].add_marker('timing_lab')",
    )
    assert (result.counts, result.out.count("run of 1"), result.out.count("run of 2")) == ({"passed": 3}, 3, 5)


BESIDE = """
import pytest_asyncio
pytestmark = {marks}

@pytest.fixture
def anyio_backend():
    return "asyncio"

@{fixture}
async def loop():
    yield asyncio.get_running_loop()

async def test_before(loop):
    assert loop is asyncio.get_running_loop()

@lab(seeds=3)
async def test_ours(loop):
    assert loop is asyncio.get_running_loop()
    await asyncio.sleep(3600)

@lab
async def test_race(loop):
    assert await in_time()

async def test_after(loop):
    assert type(loop).__module__.startswith("asyncio.") and loop is asyncio.get_running_loop()
"""


@pytest.mark.parametrize(
    ("marks", "fixture", "mode", "xdist"),
    [
        ("pytest.mark.asyncio", "pytest_asyncio.fixture", "strict", False),
        ("[]", "pytest.fixture", "auto", True),
        ("pytest.mark.anyio", "pytest.fixture", "strict", False),
    ],
)
def test_beside_other_plugins(lab, marks, fixture, mode, xdist):
    source = BESIDE.format(marks=marks, fixture=fixture)
    ini = f"asyncio_mode={mode}\nasyncio_default_fixture_loop_scope=function\nfilterwarnings=error"
    result = lab(source, "--timeout=200", plugins=["asyncio", "anyio", "timeout"], ini=ini, xdist=xdist)
    assert (result.counts, result.outcomes) == (
        {"passed": 3, "failed": 1},
        {"test_ours": "passed", "test_race": "failed"},
    )
    assert "Confirmed: the stock event loop" in result.out


def test_pytest_timeout_ends_a_run_even_if_a_task_swallows_it(lab):
    result = lab(
        """
        async def spin():
            print("spinning")
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            while True:
                pass

        @lab
        async def test_in_the_body():
            await spin()

        @lab
        async def test_swallowed():
            await asyncio.gather(spin(), return_exceptions=True)

        @lab(seeds=2)
        async def test_next(): ...
        """,
        "--timeout=200",
        "-s",
        "--tb=line",
        plugins=["timeout"],
    )
    assert list(result.outcomes.values()) == ["failed", "failed", "passed"]
    assert (result.out.count("spinning\n"), list(result.rules.values())) == (2, [[]] * 3)
    assert "Timeout" in result.out


def test_ctrl_c(lab):
    result = lab(
        """
        @pytest.fixture
        async def resource():
            yield
            await asyncio.sleep(0)
            print("released")

        @lab(seeds=2)
        async def test_it(resource):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if is_live():
                asyncio.get_running_loop().call_later(0.01, os.kill, os.getpid(), signal.SIGINT)
            await asyncio.sleep(1)
        """,
        "-s",
        isolated=True,
    )
    assert (result.exit, result.outcomes, result.out.count("released")) == (2, {"test_it": "interrupted"}, 3)
    assert "Traceback" not in result.out


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="pytest has had subtests since 9.0")
def test_a_failing_subtest_fails_its_run_which_goes_on(lab):
    result = lab(
        """
        @lab
        async def test_it(subtests):
            with subtests.test("skipped"):
                pytest.skip()
            with subtests.test("punctual", n=1):
                assert (punctual := await in_time())
            with subtests.test(n=2):
                assert punctual
        """
    )
    assert result.counts == {"failed": 1}
    result.result.stdout.fnmatch_lines(
        ["  the subtest [[]punctual, n=1] raised Assert*", "  the subtest [[]n=2] raised Assert*", "Confirmed: *"]
    )
