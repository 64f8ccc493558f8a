"""Everything that we need from time-machine, most of which is not its public interface.

It patches the wall-clock functions in C, so it reaches every reference to them. Each then calls `time_ns()` on the
last of `traveller_stack`.
"""

import time
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

from . import host


class Traveller(Protocol):
    def time_ns(self) -> int: ...


def _import_unmocked(name: str) -> Any:
    """These libraries note the host's functions when they load, and time-machine would write into a mock's memory."""
    current = {(module, attribute): getattr(module, attribute) for module, attribute in host.ORIGINALS}
    try:
        for (module, attribute), original in host.ORIGINALS.items():
            setattr(module, attribute, original)
        return import_module(name)
    finally:
        for (module, attribute), value in current.items():
            setattr(module, attribute, value)


time_machine = _import_unmocked("time_machine")
# Loaded now, or a test that imports it would teach it our stand-ins for good.
freezegun = _import_unmocked("freezegun.api") if find_spec("freezegun") else None

_patcher = time_machine._time_machine
_stack: list[Traveller] = time_machine.traveller_stack
_time_ns = host.ORIGINALS[time, "time_ns"]


def host_time_ns() -> int:
    """The real wall clock, whoever has patched it."""
    try:
        wall_ns: int = _patcher.original_time_ns()
    except ValueError:  # Not patched.
        wall_ns = _time_ns()
    return wall_ns


def apply(traveller: Traveller) -> None:
    """Does nothing inside a user's own `travel()`."""
    if not _stack:
        _stack.append(traveller)
        _patcher.patch()


def undo(traveller: Traveller) -> None:
    if traveller in _stack:
        if len(_stack) == 1:
            _patcher.unpatch()
        _stack.remove(traveller)


def is_applied(traveller: Traveller) -> bool:
    return bool(_stack) and _stack[-1] is traveller


def answers() -> bool:
    """Whether this time-machine works as we expect: it asks its traveller for the time."""

    class Probe:
        asked = False

        def time_ns(self) -> int:
            self.asked = True
            return host_time_ns()

    if _stack:
        return True  # It can't be tried just now.
    apply(probe := Probe())
    try:
        _time_ns()
    except AttributeError:
        return False
    finally:
        undo(probe)
    return probe.asked
