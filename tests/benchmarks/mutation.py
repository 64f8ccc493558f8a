"""Mutants a second, beside mutmut on the same source and suite. Needs `pip install mutmut`.

    python tests/benchmarks/mutation.py [COPIES | PROJECT SOURCE]

PROJECT is a folder with a `tests` folder, and SOURCE is the path in it to mutate. The default is the example harness,
with its suite, COPIES times over (1).
Each tool works on its own copy, with one worker and a timeout of 1 s and five baselines. Times are of whole commands.
"""

import json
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


def lay_out(folder, project, source):
    if project.isdigit():
        for place in ("src", "tests"):
            (folder / place).mkdir()
        for copy in range(int(project)):
            shutil.copy(EXAMPLES / "harness.py", folder / f"src/harness{copy}.py")
            tests = (EXAMPLES / "test_harness.py").read_text().replace("from harness", f"from harness{copy}")
            (folder / f"tests/test_harness{copy}.py").write_text(tests)
    else:
        shutil.copytree(project, folder, dirs_exist_ok=True)
    with (folder / "pyproject.toml").open("a") as settings:
        settings.write(MUTMUT_SETTINGS.format(source=source))


def timed(folder, *args):
    env = {**os.environ, "PYTHONPATH": "src"}
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", *args], cwd=folder, env=env, capture_output=True, text=True)
    return time.perf_counter() - started, done.stdout + done.stderr


def ours(folder, source):
    options = f"--timing-mutate={source}", "--timing-mutate-jobs=1", "--timing-report=report.json"
    seconds, output = timed(folder, "pytest", "tests", *options)
    mutants = json.loads((folder / "report.json").read_text())["mutants"]
    assert mutants, output
    return sum(mutant["status"] != "uncovered" for mutant in mutants), seconds


def mutmut(folder, source):
    seconds, output = timed(folder, "mutmut", "run", "--max-children=1")
    progress = re.findall(r"(\d+)/\d+ .*?🫥 (\d+)", output)
    assert progress, output
    done, uncovered = map(int, progress[-1])
    return done - uncovered, seconds


def main(project="1", source="src"):
    rates = []
    for tool in (ours, mutmut):
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), project, source)
            tried, seconds = tool(Path(folder), source)
        rates.append(tried / seconds)
        print(f"{tool.__name__:>6}: {tried} mutants in {seconds:.1f} s, {rates[-1]:.2f} a second")
    print(f"--timing-mutate is {rates[0] / rates[1]:.1f}x mutmut")


if __name__ == "__main__":
    main(*sys.argv[1:])
