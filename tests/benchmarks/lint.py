"""The linter against flake8, in CPU time: `python tests/benchmarks/lint.py [PATH...]`. Exits 1 below the limit.

Without a path it takes this package, and pytest's source. flake8 must be installed.
"""

import importlib.util
import resource
import subprocess
import sys
from pathlib import Path

LIMIT = 2
COMMANDS = {
    "lint": ["pytest_timing_contract", "lint"],
    "flake8": ["flake8", "--isolated", "--jobs=1", "--max-line-length=120"],
}


def cpu_seconds(command, path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run([sys.executable, "-m", *command, path], capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode not in (0, 1) or result.stderr:
        raise SystemExit(f"{command[0]} failed on {path}: {result.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def folder_of(package):
    return Path(importlib.util.find_spec(package).origin).parent


def main(paths=()):
    ratios = []
    for path in paths or [folder_of("pytest_timing_contract"), folder_of("_pytest")]:
        rounds = [[cpu_seconds(command, path) for command in COMMANDS.values()] for _ in range(3)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        ratios.append(theirs / ours)
        print(f"{Path(path).name}: lint {ours:.2f} s, flake8 {theirs:.2f} s, {ratios[-1]:.1f}x (at least {LIMIT}x)")
    return 0 if min(ratios) >= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
