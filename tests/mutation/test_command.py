import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODES = pytest.mark.parametrize("mode", [(), ("--timing-mutate-no-fork",)], ids=["fork", "no-fork"])
MS = {"src/m.py": "def ms(s):\n    return s * 1000\n"}
CHECKED = {**MS, "test_m.py": "from m import ms\ndef test_ms(): assert ms(2) == 2000"}
UNCHECKED = {**MS, "test_m.py": "from m import ms\ndef test_ms(): assert ms(2)"}
THIRD_TIME_FAILS = "import m, os\ndef test(): os.mkdir('b' if os.path.exists('a') else 'a')"


def test_a_suite_that_kills_every_mutant_passes(new_project):
    run = new_project(CHECKED).mutate("-v")
    assert run.exit == 0
    assert "src/m.py:2: unit-slip killed by test_m.py::test_ms [1/1]" in run.out
    assert run.mutants == [
        {
            "file": "src/m.py",
            "line": 2,
            "operator": "unit-slip",
            "status": "killed",
            "killed_by": "test_m.py::test_ms",
            "rules": [],
            "diff": "--- a/src/m.py\n+++ b/src/m.py\n@@ -1,2 +1,2 @@\n"
            " def ms(s):\n-    return s * 1000\n+    return s * 1\n",
        }
    ]


def test_a_survivor_fails_the_run_and_is_shown_with_its_diff(new_project):
    project = new_project({**UNCHECKED, "src/m.py": "def ms(s):\n    return s * 1000  # <b>\n"})
    run = project.mutate("--timing-html=page.html", "--junitxml=junit.xml")
    assert (run.exit, run.statuses, run.mutants[0]["killed_by"]) == (1, ["survived"], None)
    assert f"src/m.py:2: unit-slip survived\n{run.mutants[0]['diff']}" in run.out
    page = (project.path / "page.html").read_text(encoding="utf-8")
    assert "1 mutant: 1 survived" in page
    assert "+    return s * 1  # &lt;b&gt;" in page
    assert 'failures="0"' in (project.path / "junit.xml").read_text()


def test_code_that_is_never_imported_is_uncovered(new_project):
    run = new_project({**MS, "test_m.py": "def test(): pass"}).mutate()
    assert (run.exit, run.statuses) == (1, ["uncovered"])
    assert "the tests imported none of these files" in run.out


@pytest.mark.parametrize(
    ("files", "args", "status", "message"),
    [
        ({"test_m.py": "def test(): assert 0"}, (), 1, "the baseline is not green"),
        ({"test_m.py": "def test(): assert 0"}, ("-x",), 1, "the baseline is not green"),
        ({"test_m.py": "import gone"}, (), 2, "the baseline is not green"),
        ({"src/m.py": "def ms(s): return 2000"}, (), 1, "there is nothing to mutate in src"),
        ({}, ("-k", "other"), 5, "no test was selected"),
        (
            {"src/m.py": "MS = 1000", "test_m.py": THIRD_TIME_FAILS},
            (),
            1,
            "failed when run again with no mutant",
        ),
        ({"test_m.py": "def test(): open('once', 'x').close()"}, (), 1, "failed when run again with no mutant"),
    ],
    ids=["red", "red-exitfirst", "collection-error", "nothing-to-mutate", "no-tests", "passes-twice", "passes-once"],
)
def test_a_run_that_can_show_nothing_is_an_error(files, args, status, message, new_project):
    run = new_project({**CHECKED, **files}).mutate(*args)
    assert (run.exit, run.report["mutants"]) == (status, [])
    assert message in run.report["mutation_error"]
    assert message in run.out


@pytest.mark.parametrize(
    ("option", "message"),
    [("--timing-mutate=gone", "there is no file or folder 'gone'"), ("--timing-mutate-jobs=0", "at least 1, not 0")],
)
def test_a_wrong_option(option, message, new_project):
    run = new_project(CHECKED).mutate(option)
    assert run.exit == pytest.ExitCode.USAGE_ERROR
    assert message in run.out


def test_only_the_selected_tests_count(new_project):
    project = new_project({**CHECKED, "test_weak.py": "from m import ms\ndef test_weak(): assert ms(2)"})
    assert project.mutate("-xq", "-k", "weak").statuses == ["survived"]


def test_under_xdist(new_project):
    run = new_project({**CHECKED, "src/n.py": "x = None", "test_n.py": "import n"}).mutate("-pxdist", "-n2")
    assert (run.exit, run.statuses) == (1, ["killed", "survived"])


def test_the_source_is_never_written_nor_a_mutant_cached(new_project):
    text = b"\xef\xbb\xbfMS = 1000\r\ndef ms(s):\r\n    return max(s, 0) * MS\r\n"
    tests = f"""
        from pathlib import Path
        from m import ms
        def test_on_disk(): assert Path("src/m.py").read_bytes() == {text!r}
        def test_ms(): assert ms(2) == 2000
        """
    project = new_project({"src/m.py": text, "test_m.py": tests})
    before = (project.path / "src/m.py").stat().st_mtime_ns
    run = project.mutate(PYTHONDONTWRITEBYTECODE="")
    assert [mutant["killed_by"] for mutant in run.mutants] == ["test_m.py::test_ms", None]
    assert (project.path / "src/m.py").stat().st_mtime_ns == before
    assert project.wait_for(project.start()).exit == 0


@MODES
def test_a_hang_times_out_and_counts_as_caught(mode, new_project):
    tests = """
        import time
        from m import ms
        def test_hangs(): time.sleep(0 if ms(1) == 1000 else 600)
        """
    run = new_project({**MS, "test_m.py": tests}).mutate(*mode)
    assert (run.exit, run.statuses, run.mutants[0]["killed_by"]) == (0, ["timeout"], "test_m.py::test_hangs")


def test_the_time_limit_is_of_the_whole_suite(new_project):
    tests = """
        import time
        from m import ms
        def test_delayed(): time.sleep(0 if ms(1) == 1000 else 1.1)
        def test_slow(): time.sleep(0.4)
        """
    assert new_project({**MS, "test_m.py": tests}).mutate().statuses == ["survived"]


def test_a_thread_that_was_started_on_import(new_project):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        POOL = ThreadPoolExecutor(1)
        POOL.submit(int).result()
        def ms(s): return POOL.submit(lambda: s * 1000).result()
        def us(s): return POOL.submit(lambda: s * 1e6).result()
        """
    tests = "from m import *\ndef test(): assert ms(2) == 2000 and us(2)"
    assert new_project({"src/m.py": source, "test_m.py": tests}).mutate().statuses == ["killed", "survived"]


@pytest.mark.parametrize(
    ("files", "status"),
    [
        (
            {
                "conftest.py": "import m\ndef pytest_sessionfinish(session): session.exitstatus = len(m.jobs)",
                "src/m.py": "jobs = [1]\ndef stop(): jobs.clear()",
            },
            "killed",
        ),
        (
            {"src/m.py": "import threading\ndef stop(): t = threading.Timer(600, int); t.start(); t.cancel()"},
            "timeout",
        ),
        (
            {
                "pytest.ini": "[pytest]\npythonpath = src\nfilterwarnings = error",
                "src/m.py": "import gc\ndef stop(): gc.disable(); a = [f := open(__file__)]; a += [a]; a.clear(); "
                "a or f.close()",
            },
            "killed",
        ),
    ],
    ids=["hook", "thread", "unclosed-file"],
)
def test_what_shows_only_at_the_end_of_the_session(files, status, new_project):
    assert new_project({**files, "test_m.py": "import m\ndef test(): m.stop()"}).mutate().statuses == [status]


def test_async_lab_and_hypothesis_tests(new_project):
    source = """
        import asyncio
        async def limited(job): return await asyncio.wait_for(job, 5)
        async def pause(): await asyncio.sleep(0)
        def clamp(s): return max(s, 0)
        def cap(s): return min(s, 0)
        """
    tests = """
        import asyncio, pytest
        from hypothesis import given, settings, stateful, strategies as st
        from m import *

        @pytest.mark.timing_lab
        async def test_lab():
            with pytest.raises(TimeoutError):
                await limited(asyncio.sleep(60))

        @pytest.mark.asyncio
        async def test_async():
            asyncio.get_running_loop().call_soon((ran := []).append, 1)
            await pause()
            assert ran

        @settings(deadline=None)
        @given(st.integers(max_value=0))
        def test_given(s): assert clamp(s) == 0

        class Machine(stateful.RuleBasedStateMachine):
            @stateful.rule(s=st.integers(min_value=0))
            def step(self, s): assert cap(s) == 0
        test_machine = Machine.TestCase
        test_machine.settings = settings(deadline=None, max_examples=5)
        """
    project = new_project({"src/m.py": source, "test_m.py": tests})
    run = project.mutate("-pasyncio", "-phypothesispytest", "--hypothesis-profile=default")
    assert [mutant["killed_by"] for mutant in run.mutants] == [
        f"test_m.py::test_{n}" for n in ("lab (hard-break)", "async", "given", "machine::runTest")
    ]
    assert not [path for path in project.path.glob(".hypothesis/examples/**/*") if path.is_file()]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("[]", "must return a dict of functions by name"),
        ("{'unit-slip': print}", "there is already an operator named 'unit-slip'"),
        ("{'x': lambda node, place: 1 / 0}", "the operator 'x' failed at src/m.py:1 with ZeroDivisionError"),
        ("{'x': lambda node, place: [(node, 1)]}", "the operator 'x' must yield an expression or a statement"),
    ],
)
def test_a_wrong_operator(returned, message, new_project):
    run = new_project({**CHECKED, "conftest.py": f"def pytest_timing_contract_operators(): return {returned}"}).mutate()
    assert run.exit == 1
    assert message in run.report["mutation_error"]


def test_the_guide(new_project):
    """Its code is a project, whose run it shows."""
    page = (ROOT / "docs/mutation.md").read_text(encoding="utf-8")
    files = dict(re.findall(r"^```py(?:thon)?\n# (\S+\.py)\n(.*?)^```$", page, flags=re.M | re.S))
    shown, more = re.findall(r"^```console\n\$ pytest --timing-mutate=src.*?\n(.*?)^```$", page, flags=re.M | re.S)
    hook = files.pop("conftest.py")
    for project, output in ((files, shown), ({**files, "conftest.py": hook}, more)):
        printed = " ".join(new_project(project).mutate().out.split())
        for part in output.split("..."):
            assert " ".join(part.split()) in printed


def test_the_example_harness_has_no_survivor(new_project):
    examples = ROOT / "docs/examples"
    files = {"src/harness.py": (examples / "harness.py").read_bytes()}
    files |= {
        name: (folder / name).read_bytes() for folder, name in ((examples, "test_harness.py"), (ROOT, "conftest.py"))
    }
    run = new_project(files).mutate("-phypothesispytest")
    assert (run.exit, run.statuses) == (0, ["killed"] * 25)
    assert len({mutant["operator"] for mutant in run.mutants}) == 13
    [dropped_id] = [mutant for mutant in run.mutants if "message_id=None" in mutant["diff"]]
    assert dropped_id["rules"] == ["message-id"]
    assert dropped_id["killed_by"].endswith(" (message-id)")


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            found += [int(process.name)] if (process / "cwd").readlink() == folder else []
        except OSError:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="reads /proc")
@MODES
@pytest.mark.parametrize("stop", [None, "SIGINT", "SIGKILL"])
def test_no_process_is_left(stop, mode, new_project, tmp_path):
    tests = f"""
        import pathlib, subprocess, time
        from m import ms
        def test():
            if ms(1) != 1000:
                subprocess.Popen(["sleep", "600"])
                pathlib.Path("started").touch()
                time.sleep({600 if stop else 0})
        """
    # With no limit, only the signal can end the mutant.
    conftest = "import pytest_timing_contract.mutation.bench as bench\nbench.limit_s = lambda baseline_s: 600"
    project = new_project({**MS, "test_m.py": tests, "conftest.py": conftest})
    process = project.start("--timing-mutate=src", "--timing-report=report.json", *mode, TMPDIR=str(tmp_path))
    if stop:
        eventually((project.path / "started").exists)
        assert len(processes_in(project.path)) >= 3
        process.send_signal(getattr(signal, stop))
    run = project.wait_for(process)
    eventually(lambda: not processes_in(project.path) and not list(tmp_path.glob("mutate-*")))
    if stop == "SIGINT":
        assert run.exit == pytest.ExitCode.INTERRUPTED
        assert "interrupted" in run.report["mutation_error"]
    elif stop is None:
        assert run.statuses == ["survived"]


def test_a_test_that_minds_what_is_imported_kills_nothing(new_project):
    tests = """
        import sys
        import m
        def test_is_lazy(): assert "colorsys" not in sys.modules
        def test_imports(): import colorsys
        """
    run = new_project({"src/m.py": "MS = 1000", "test_m.py": tests}).mutate()
    assert run.statuses == ["survived"]


def test_proxies_among_the_globals_stay_asleep(new_project):
    proxy = "class Proxy:\n    __dict__ = property(lambda self: 1 / 0)\nrequest = Proxy()\n"
    assert new_project({**CHECKED, "src/m.py": MS["src/m.py"] + proxy}).mutate().statuses == ["killed"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
@pytest.mark.parametrize(("mode", "collections"), [((), 2), (("--timing-mutate-no-fork",), 3)])
def test_forks_spare_collecting_the_tests_again(mode, collections, new_project):
    project = new_project({**UNCHECKED, "conftest.py": "with open('log', 'a') as log: log.write('x')"})
    assert project.mutate(*mode).statuses == ["survived"]
    assert (project.path / "log").read_text() == "x" * collections


def test_a_suite_that_clashes_with_itself_gets_one_job(new_project):
    tests = """
        import os, time
        from pathlib import Path
        from m import *
        def test():
            Path(f"run-{os.getpid()}").touch()
            while len(runs := list(Path().glob("run-*"))) == 2:  # After the baseline, the two jobs meet.
                time.sleep(0.01)
            assert len(runs) != 3 and ms(2) and us(2)
        """
    source = MS["src/m.py"] + "def us(s): return s * 1e6"
    run = new_project({"src/m.py": source, "test_m.py": tests}).mutate("--timing-mutate-jobs=2")
    assert run.statuses == ["survived", "survived"]
    assert "test_m.py::test fails beside a copy of itself, so one job ran at a time" in run.out
