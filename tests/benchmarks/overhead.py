"""What the plugin costs a suite that doesn't use it: whole-process CPU time, with it over without it."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def cpu_seconds(folder, *args):
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *args], cwd=folder, env=environment, check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    for tests, repeats in ((1, 21), (5000, 9)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_empty.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(tests)))
            pairs = [(cpu_seconds(folder, "-ptiming_contract"), cpu_seconds(folder)) for _ in range(repeats)]
        ours, bare = map(min, zip(*pairs, strict=True))
        print(f"{tests} empty tests: {ours / bare:.3f}x the time without the plugin (target: at most 1.05x)")


if __name__ == "__main__":
    main()
