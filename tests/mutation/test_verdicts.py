"""Each verdict is that of editing the file and running the suite. A comment gives the one for its line's mutant."""

import re
import textwrap

import pytest

CASES = {
    "function": (
        """
        def checked(s): return s * 1000  # killed
        def unchecked(s): return s * 1000  # survived
        def unused(s): return s * 1000  # uncovered
        def spared(s): return s * 1000  # pragma: no mutate
        """,
        "def test(): assert checked(2) == 2000 and unchecked(2) and spared(2)",
    ),
    "skips": (
        """
        def checked(s): return s * 1000  # killed
        def only_skips(s): return s * 1000  # survived
        """,
        """
        import unittest

        @pytest.fixture
        def missing(): pytest.importorskip("no_such_module")
        def test_fixture(missing): pass
        def test_body(): pytest.skip()
        def test_unittest(): raise unittest.SkipTest
        def test_xfail(): pytest.xfail()
        def test():
            if checked(1) != 1000: pytest.fail("hidden frame")
            if only_skips(1) != 1000: pytest.skip()
        """,
    ),
    "constant": (
        """
        MS = 1000  # killed
        US = 1e6  # survived
        """,
        "def test(): assert MS == 1000",
    ),
    "default": (
        "def ms(s, scale=1000): return s * scale  # killed",
        "def test(): assert ms(2) == 2000",
    ),
    "import_time_call": (
        """
        def ms(s): return s * 1000  # killed
        LIMIT = ms(2)
        """,
        "def test(): assert ms(1) and LIMIT == 2000",
    ),
    "collection_time_call": (
        "def ms(s): return s * 1000  # killed",
        """
        @pytest.mark.parametrize("value", [ms(2)])
        def test(value): assert value == 2000
        """,
    ),
    "closure": (
        """
        def make(extra):
            return lambda s: s * 1000 + extra  # killed
        ms = make(0)
        def limited(cap):
            return lambda s: min(s, cap)  # killed
        capped = limited(5)
        """,
        "def test(): assert (ms(2), capped(9)) == (2000, 5)",
    ),
    "generator": (
        """
        def ticks():
            while True:
                yield 1000  # killed
        TICKS = ticks()
        """,
        "def test(): assert next(TICKS) == 1000",
    ),
    "cache": (
        """
        import functools
        @functools.cache
        def ms(s): return s * 1000  # killed
        """,
        """
        def test_fills(): ms(2)
        def test_reads(): assert ms(2) == 2000
        """,
    ),
    "thread": (
        "def ms(s): return s * 1000  # killed",
        """
        from concurrent.futures import ThreadPoolExecutor
        def test():
            with ThreadPoolExecutor() as pool:
                assert pool.submit(ms, 2).result() == 2000
        """,
    ),
    "wide_fixture": (
        "def ms(s): return s * 1000  # killed",
        """
        @pytest.fixture(scope="session")
        def limit(): return ms(2)
        def test_sets_up(limit): pass
        def test_reads(limit): assert limit == 2000
        """,
    ),
    "wide_teardown": (
        "def stop(jobs): jobs.clear()  # killed",
        """
        @pytest.fixture(scope="module")
        def jobs():
            yield (jobs := [1])
            stop(jobs)
            assert not jobs
        def test_uses(jobs): pass
        def test_last(): pass
        """,
    ),
    "needs_a_forerunner": (
        "def ms(s): return s * 1000  # survived",
        """
        seen = []
        def test_first(): seen.append(1)
        def test_second(): assert seen and ms(2)
        """,
    ),
    "hidden_by_a_fixture": (
        "def started(at): return at is not None  # survived",
        """
        @pytest.fixture(scope="module")
        def clock(): return [0]
        def test_advances(clock): clock[0] += 5
        def test_started(clock): assert started(clock[0])
        """,
    ),
    "hidden_by_a_global": (
        "def started(at): return at is not None  # survived",
        """
        clock = [0]
        def test_advances(): clock[0] += 5
        def test_started(): assert started(clock[0])
        """,
    ),
    "child_process": (
        """
        def there(s): return s * 1000  # uncovered
        def both(s): return s * 1000  # killed
        """,
        """
        import subprocess, sys
        def test():
            both(1)
            code = "from child_process import *; assert there(2) == both(2) == 2000"
            subprocess.run([sys.executable, "-c", code], cwd="src", check=True)
        """,
    ),
    "crash": (
        "def ms(s): return s * 1000  # killed",
        """
        import os
        def test():
            if ms(2) != 2000:
                os._exit(3)
        """,
    ),
    "strict_xfail": (
        "def ms(s): return s * 1000  # killed",
        """
        @pytest.mark.xfail(strict=True)
        def test(): assert ms(2) == 2
        """,
    ),
    "sub_tests": (
        "def ms(s): return s * 1000  # killed",
        """
        import unittest
        class Test(unittest.TestCase):
            def test(self):
                with self.subTest():
                    self.assertEqual(ms(2), 2000)
        """,
    ),
}


@pytest.fixture(scope="module", params=[(), ("--timing-mutate-no-fork",)], ids=["fork", "no-fork"])
def run(request, new_project):
    files = {}
    for name, (source, tests) in CASES.items():
        files[f"src/{name}.py"] = source
        files[f"test_{name}.py"] = f"import pytest\nfrom {name} import *\n{textwrap.dedent(tests)}"
    return new_project(files).mutate(*request.param, "--timing-mutate-jobs=2")


@pytest.mark.parametrize("case", CASES)
def test_verdicts(case, run):
    lines = enumerate(CASES[case][0].split("\n"), 1)
    expected = [(number, found[1]) for number, line in lines if (found := re.search(r"# (\w+)$", line))]
    assert [(each["line"], each["status"]) for each in run.mutants if each["file"] == f"src/{case}.py"] == expected
