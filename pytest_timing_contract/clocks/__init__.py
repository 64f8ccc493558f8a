"""Clocks to inject: one that a turn can trust, and one that a test can move."""

from .fake import FakeClock
from .turn import Clock, TurnClock

__all__ = ["Clock", "FakeClock", "TurnClock"]
