"""What the plugin costs a suite that doesn't use it."""

import tempfile
from pathlib import Path
from statistics import median

from measure import pytest_process, show


def main():
    for tests, repeats in ((1, 61), (5000, 21)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_empty.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(tests)))
            # The machine's speed drifts by more than the figure sought, so each run is set against its neighbour.
            ratio = median(
                pytest_process(folder, "-ptiming_contract").seconds / pytest_process(folder).seconds
                for _ in range(repeats)
            )
        show(f"empty tests: {tests:,}", ratio, "x the time without it", most=1.05)
