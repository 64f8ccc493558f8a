"""Starts workers, each in a process group of its own, hears what they say, and sees that none is left."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..intercept.host import monotonic
from . import reaper

Event = dict[str, Any]
"""One line of JSON from a worker. "is" says what happened, and "at_s" is added on arrival, from the host's clock."""

_GRACE_S = 5


class Stopped(Exception):
    """The run is over, so there is no verdict to give."""


class Groups:
    """The process groups that we made and that may still have members, and the folder that they work in."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="mutate-")).resolve()
        self.stopped = False
        self._live: set[int] = set()
        self._lock = threading.Lock()
        command = [sys.executable, "-I", "-S", reaper.__file__, str(self.folder)]
        self._reaper = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)

    def add(self, group: int) -> None:
        with self._lock:
            self._live.add(group)
            _tell(self._reaper, f"+{group}")
        if self.stopped:
            self.kill(group)

    def kill(self, group: int) -> None:
        """Once only: afterwards the number may come to be someone else's."""
        with self._lock:
            if group in self._live:
                reaper.kill_group(group)
                self._live.remove(group)
                _tell(self._reaper, f"-{group}")

    def close(self) -> None:
        self._reaper.communicate()


class Worker:
    def __init__(self, groups: Groups, command: Sequence[str], *, cwd: Path, env: Mapping[str, str], log: Path) -> None:
        self._groups = groups
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._fork: int | None = None
        self.log = log
        pipe = subprocess.PIPE
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=output, start_new_session=True
            )
        groups.add(self._process.pid)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._waiter = threading.Thread(target=self._wait, daemon=True)
        self._listener.start()
        self._waiter.start()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                with suppress(
                    ValueError, TypeError, KeyError
                ):  # A blank line, one cut short, or a `.pth` file's print.
                    self._hear(json.loads(line))

    def _hear(self, event: Event) -> None:
        if event["is"] == "forked":
            self._fork = event["group"]
            self._groups.add(event["group"])
        elif event["is"] == "ended":
            self._kill_fork()
        self._events.put({**event, "at_s": monotonic()})

    def _wait(self) -> None:
        status = self._process.wait()
        self._groups.kill(self._process.pid)  # Whatever its tests started.
        self._kill_fork()
        self._listener.join(_GRACE_S)
        self._events.put({"is": "ended", "status": status, "at_s": monotonic()})

    def _kill_fork(self) -> None:
        if (fork := self._fork) is not None:
            self._groups.kill(fork)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def ask(self, request: object) -> None:
        _tell(self._process, json.dumps(request))

    def next_event(self, deadline_s: float) -> Event | None:
        """`None` if the deadline comes first."""
        while not self._groups.stopped:
            with suppress(Empty):
                return self._events.get(timeout=min(max(deadline_s - monotonic(), 0), 0.1))
            if monotonic() >= deadline_s:
                return None
        raise Stopped

    def end_fork(self) -> None:
        """Kill the fork that is running tests, and wait until it has gone."""
        while self.alive:
            self._kill_fork()
            if (event := self.next_event(monotonic() + 0.1)) and event["is"] == "ended":
                return

    def close(self, *, gently: bool = False) -> None:
        """Given the time, a worker that is waiting for requests ends its pytest session as usual."""
        self._kill_fork()
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        self._waiter.join(_GRACE_S if gently else 0)
        self._groups.kill(self._process.pid)
        self._waiter.join()


def _tell(process: "subprocess.Popen[bytes]", line: str) -> None:
    assert process.stdin is not None
    with suppress(OSError):  # It has died, and whoever waits for it will find that out.
        process.stdin.write(line.encode() + b"\n")
        process.stdin.flush()
