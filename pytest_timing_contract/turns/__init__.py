"""Turn accounting: head + generation + union(tools) + tail = wall."""

from .check import TurnCheck, assert_timing_captured, check_turn, decompose
from .intervals import busy_ms, union_ms
from .limits import Limits
from .records import Buckets, ToolCall, TurnRecord, Window, as_turn
from .timeline import Stretch, Timeline

__all__ = [
    "Buckets",
    "Limits",
    "Stretch",
    "Timeline",
    "ToolCall",
    "TurnCheck",
    "TurnRecord",
    "Window",
    "as_turn",
    "assert_timing_captured",
    "busy_ms",
    "check_turn",
    "decompose",
    "union_ms",
]
