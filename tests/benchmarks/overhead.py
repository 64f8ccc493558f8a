"""What the plugin costs a suite that doesn't use it."""

import tempfile
from pathlib import Path

from measure import best, pytest_process, show


def main():
    for tests, repeats in ((1, 31), (5000, 9)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_empty.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(tests)))
            ours, bare = best(
                lambda: pytest_process(folder, "-ptiming_contract").seconds,
                lambda: pytest_process(folder).seconds,
                repeats=repeats,
            )
        show(f"empty tests: {tests:,}", ours / bare, "x the time without it", most=1.05)
