"""The linter against flake8, one process each. The inputs are paths; by default, this package and pytest's source."""

import importlib.util
from functools import partial
from pathlib import Path

from measure import best, process, show

COMMANDS = ["pytest_timing_contract", "lint"], ["flake8", "--isolated", "--jobs=1", "--max-line-length=120"]


def seconds(command, path):
    return process("-m", *command, path, statuses=(0, 1)).seconds


def main(*paths):
    importlib.import_module("flake8")  # Were it missing, Python's exit status would pass for a finding.
    ours, pytests = (
        Path(importlib.util.find_spec(name).origin).parent for name in ("pytest_timing_contract", "_pytest")
    )
    for path in paths or [ours / "usage.py", ours, pytests]:
        lint_s, flake8_s = best(*(partial(seconds, command, path) for command in COMMANDS), repeats=3)
        show(Path(path).name, flake8_s / lint_s, "x as fast as flake8", least=2 if Path(path).is_dir() else None)
