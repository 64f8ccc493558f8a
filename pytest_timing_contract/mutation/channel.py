"""A worker's end of the pipes to the run that started it, and the forks that it makes on request."""

import json
import os
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_SAFE_TO_IMPORT_EARLY = sys.stdlib_module_names | {"_pytest", "hypothesis", "pytest_timing_contract"}


class Channel:
    def __init__(self) -> None:
        # The two pipes move aside, so that tests can neither read nor write them.
        self._requests, self._events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def say(self, what: str, **details: object) -> None:
        self._events.write(b"\n" + json.dumps({"is": what, **details}).encode() + b"\n")
        self._events.flush()

    def requests(self) -> Iterator[Any]:
        return map(json.loads, self._requests)

    def fork(self) -> bool:
        """True in the fork, and false in this process once the fork has ended."""
        seeded = random.getstate()
        if pid := os.fork():
            self.say("ended", status=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            return False
        try:
            os.setpgid(0, 0)
            self.say("forked", group=os.getpid())
        except OSError:  # Nobody is listening, so nobody would end this process.
            os._exit(1)
        random.setstate(seeded)  # A fork seeds it afresh.
        return True


def shared_modules() -> list[tuple[str, str | None]]:
    """The imported modules, and their files, that are safe to import before a fork. The user's own never are."""
    return [
        (name, getattr(vars(module).get("__spec__"), "origin", None))
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] in _SAFE_TO_IMPORT_EARLY
        and not name.endswith("__main__")
        and type(module) is type(sys)
    ]


def import_early(modules: Iterable[tuple[str, str | None]]) -> None:
    """Import once what each fork would, but not in place of a module of the user's that has the same name."""
    for name, origin in modules:
        with suppress(Exception):
            if name not in sys.modules and (spec := find_spec(name)) and spec.origin == origin:
                import_module(name)
