"""Turn accounting: head + generation + union(tools) + tail = wall."""

from .check import TurnCheck, assert_timing_captured, check_turn, decompose
from .intervals import busy_ms, union_ms
from .limits import Limits
from .recorder import TurnRecorder
from .records import Buckets, ToolCall, TurnRecord, Window, as_turn
from .script import ScriptEvent, TurnScript
from .timeline import Stretch, Timeline
from .windows import close_window, head_and_tail

__all__ = [
    "Buckets",
    "Limits",
    "ScriptEvent",
    "Stretch",
    "Timeline",
    "ToolCall",
    "TurnCheck",
    "TurnRecord",
    "TurnRecorder",
    "TurnScript",
    "Window",
    "as_turn",
    "assert_timing_captured",
    "busy_ms",
    "check_turn",
    "close_window",
    "decompose",
    "head_and_tail",
    "union_ms",
]
