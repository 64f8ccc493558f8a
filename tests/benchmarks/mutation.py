"""Mutants a second, beside mutmut on the same source and suite.

The inputs are a folder with a `tests` folder, and the path in it to mutate. By default there are two projects: the
example harness, and 96 small functions with quick tests, which miss some mutants. Each tool works on its own copy, with
one worker and a timeout of 1 s and five baselines. One rate is of the whole command. The other, which is the one that
mutmut prints, leaves out the runs that come before the first mutant. Both are by the wall clock.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import show

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
MUTMUT_SETTINGS = """
[tool.mutmut]
source_paths = ["{source}"]
pytest_add_cli_args_test_selection = ["tests"]
timeout_multiplier = 5.0
timeout_constant = 0.2
"""
FUNCTIONS = """
def left{n}(deadline, now):
    if deadline is None:
        return None
    return max(deadline - now, 0) * 1000

def due{n}(deadline, now):
    return now >= deadline
"""
TESTS = """
def test_left{n}():
    assert left{n}(5, 3) == 2000
    assert left{n}(0, 3) == 0

def test_no_deadline{n}():
    assert left{n}(None, 3) is None

def test_due{n}():
    assert due{n}(5, 6 if {n} % 3 == 0 else 5) and not due{n}(5, 4)
"""


def lay_out(folder, project, source):
    files = {}
    if project == "harness":
        files["src/harness.py"] = (EXAMPLES / "harness.py").read_text()
        files["tests/test_harness.py"] = (EXAMPLES / "test_harness.py").read_text()
    elif project == "functions":
        for name in "abcd":
            files[f"src/{name}.py"] = "".join(FUNCTIONS.format(n=n) for n in range(12))
            files[f"tests/test_{name}.py"] = f"from {name} import *" + "".join(TESTS.format(n=n) for n in range(12))
    else:
        shutil.copytree(project, folder, dirs_exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    with (folder / "pyproject.toml").open("a") as settings:
        settings.write(MUTMUT_SETTINGS.format(source=source))


def timed_lines(folder, *args):
    """Each line that the command prints, after the seconds since it started, and then an empty one at its end."""
    command = [sys.executable, "-m", *args]
    # looptime's plugin breaks every fixture where pytest-asyncio is missing.
    env = {**os.environ, "PYTHONPATH": "src", "PYTHONDONTWRITEBYTECODE": "", "PYTEST_ADDOPTS": "-p no:looptime_plugin"}
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, encoding="utf-8") as process:
        lines = [(time.perf_counter() - started, line) for line in process.stdout]
    return [*lines, (time.perf_counter() - started, "")]


def ours(folder, source):
    lines = timed_lines(folder, "pytest", "-v", "tests", f"--timing-mutate={source}", "--timing-mutate-jobs=1")
    verdicts = [at for at, line in lines if re.search(r" (killed|survived|timed out).* \[\d+/\d+\]$", line)]
    return len(verdicts), lines[-1][0], (len(verdicts) - 1) / (verdicts[-1] - verdicts[0])


def mutmut(folder, source):
    lines = timed_lines(folder, "mutmut", "run", "--max-children=1")
    output = "".join(line for _, line in lines)
    done, uncovered = map(int, re.findall(r"(\d+)/\d+ .*?🫥 (\d+)", output)[-1])
    return done - uncovered, lines[-1][0], float(re.findall(r"([\d.]+) mutations/second", output)[-1])


def rates(tool, project, source):
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder), project, source)
        tried, seconds, under_way = tool(Path(folder), source)
    return tried / seconds, under_way


def main(project=None, source="src"):
    for each in [project] if project else ["harness", "functions"]:
        name = Path(each).name
        (whole, under_way), theirs = rates(ours, each, source), rates(mutmut, each, source)
        show(f"{name}: the whole command", whole / theirs[0], "x as fast as mutmut", least=3)
        show(f"{name}: once under way", under_way / theirs[1], "x as fast as mutmut", least=3)
