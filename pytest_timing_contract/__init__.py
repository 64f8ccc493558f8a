"""Test time in Python: noise never fails a right test, and never erases a hard mismatch.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .clocks import Clock as Clock
    from .clocks import FakeClock as FakeClock
    from .clocks import TurnClock as TurnClock
    from .findings import Finding as Finding
    from .findings import TimingContractError as TimingContractError
    from .plugin.timing import Timing as Timing
    from .policy import Observation as Observation
    from .policy import Surface as Surface
    from .policy import Verdict as Verdict
    from .policy import assert_no_semantic_time_without_clock as assert_no_semantic_time_without_clock
    from .policy import classify as classify
    from .turns import Buckets as Buckets
    from .turns import ScriptEvent as ScriptEvent
    from .turns import ToolCall as ToolCall
    from .turns import TurnRecord as TurnRecord
    from .turns import TurnRecorder as TurnRecorder
    from .turns import TurnScript as TurnScript
    from .turns import Window as Window
    from .turns import assert_timing_captured as assert_timing_captured
    from .turns import busy_ms as busy_ms
    from .turns import close_window as close_window
    from .turns import decompose as decompose
    from .turns import head_and_tail as head_and_tail
    from .turns import union_ms as union_ms
    from .usage import TimingUsageError as TimingUsageError
else:
    # pytest imports this package at every start-up, so a name is loaded only when it is asked for.
    _EXPORTS = {
        "clocks": "Clock FakeClock TurnClock",
        "findings": "Finding TimingContractError",
        "plugin.timing": "Timing",
        "policy": "Observation Surface Verdict assert_no_semantic_time_without_clock classify",
        "turns": "Buckets ToolCall TurnRecord Window assert_timing_captured busy_ms decompose union_ms "
        "ScriptEvent TurnRecorder TurnScript close_window head_and_tail",
        "usage": "TimingUsageError",
    }
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
    __all__ = sorted(_HOMES.keys() - {"Timing"})  # It alone loads pytest.

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return value

    def __dir__():
        return list(_HOMES)
