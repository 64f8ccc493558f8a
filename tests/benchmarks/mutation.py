"""Mutants a second, beside mutmut on the same source and suite. Needs `pip install mutmut`.

    python tests/benchmarks/mutation.py [harness | functions | PROJECT SOURCE]

`harness`, the default, is the example. `functions` is 96 small functions with quick tests, which miss some mutants.
PROJECT is a folder with a `tests` folder, and SOURCE is the path in it to mutate. Each tool works on its own copy, with
one worker and a timeout of 1 s and five baselines. One rate is of the whole command. The other, which is the one that
mutmut prints, leaves out the runs that come before the first mutant.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
    command, env = [sys.executable, "-m", *args], {**os.environ, "PYTHONPATH": "src"}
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


def main(project="harness", source="src"):
    rates = []
    for tool in (ours, mutmut):
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), project, source)
            tried, seconds, going = tool(Path(folder), source)
        rates.append((tried / seconds, going))
        print(
            f"{tool.__name__:>6}: {tried} mutants in {seconds:.1f} s, {tried / seconds:.1f}/s; under way, {going:.1f}/s"
        )
    whole, going = (one / other for one, other in zip(*rates, strict=True))
    print(f"--timing-mutate is {whole:.1f}x mutmut over the whole command, and {going:.1f}x once under way")


if __name__ == "__main__":
    main(*sys.argv[1:])
