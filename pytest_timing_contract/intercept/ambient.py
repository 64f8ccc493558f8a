"""Puts a FakeClock behind the host's clock functions."""

import threading
from types import FrameType

from ..clocks import FakeClock
from . import host
from .core import Interceptor
from .spinning import SpinDetector
from .threads import Bystanders
from .zone import LocalZone


class Ambient(Interceptor):
    def __init__(self, clock: FakeClock, *, bystanders: Bystanders) -> None:
        self._clock = clock
        self._bystanders = bystanders
        self._zone = LocalZone(clock.zone)
        self._spinning = SpinDetector(threading.get_ident())

    def start(self) -> None:
        restore = self._clock.checkpoint()  # Looking at the clock may move it.
        self._zone.follow(self._clock.time_ns())
        restore()
        super().start()

    def stop(self) -> None:
        super().stop()
        self._zone.restore()

    def wall_ns(self, caller: FrameType) -> int:
        __tracebackhide__ = True
        reading_ns = self._clock.time_ns()
        self._zone.follow(reading_ns)
        # A log record's stamp is no sign of waiting.
        if caller.f_globals.get("__name__") != "logging" and not self._bystanders.include_this_thread():
            self._spinning.note(caller, "wall", reading_ns)
        return reading_ns

    def monotonic_ns(self, caller: FrameType, function: str) -> int:
        __tracebackhide__ = True
        reading_ns = self._clock.monotonic_ns()
        if not self._bystanders.include_this_thread():
            self._spinning.note(caller, "monotonic", reading_ns)
        return reading_ns

    def sleep(self, caller: FrameType, seconds: float) -> bool:
        if self._bystanders.include_this_thread():
            return False  # A heartbeat whose sleeps were free would race the test's clock away.
        self._clock.sleep(seconds)
        if threading.active_count() > 1:
            host.sleep(0)  # The sleeper may be polling for what another thread does.
        return True
