"""What the benchmarks share. Times are CPU times, taken in turn and the best of several, so load hardly moves them."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def best(*jobs, repeats):
    """Each job returns seconds."""
    return list(map(min, zip(*([job() for job in jobs] for _ in range(repeats)), strict=True)))


def each_s(statement, number=1, **names):
    """One call of a function, or one run of a statement. The garbage collector stays on, as it is for users."""
    return timeit.timeit(statement, "import gc; gc.enable()", time.process_time, number, names) / number


def process(*args, cwd=None, statuses=(0,)):
    """A whole Python process, with its children. It has bytecode, as an installed package does, and no stray plugin."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([sys.executable, *args], cwd=cwd, env=environment, stdout=output, stderr=output) as child:
            _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        assert os.waitstatus_to_exitcode(status) in statuses, output.read()[-3000:]
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024))


def pytest_process(folder, *args):
    return process("-m", "pytest", "-q", "-pno:cacheprovider", *args, cwd=folder)


def show(what, figure, unit, *, least=None, most=None):
    missed = (least is not None and figure < least) or (most is not None and figure > most)
    target = f"target: at least {least}" if least else f"target: at most {most}" if most else ""
    print(f"  {what:<52}{figure:>8.2f}{unit:<31}{target}{', MISSED' if missed else ''}".rstrip(), flush=True)
