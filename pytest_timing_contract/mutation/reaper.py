"""Ends the workers' process groups if the run dies with no chance to, as it does on SIGKILL.

It is run as a script, and is told "+group" and "-group" on its standard input. When that closes, the run is over.
"""

import os
import signal
import sys
from contextlib import suppress


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a group of zombies.
        if sys.platform == "win32":
            import subprocess

            subprocess.run(["taskkill", "/F", "/T", "/PID", str(group)], capture_output=True)
        else:
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(int(line[1:]))
    for group in groups:
        kill_group(group)
    import shutil

    shutil.rmtree(sys.argv[1], ignore_errors=True)
