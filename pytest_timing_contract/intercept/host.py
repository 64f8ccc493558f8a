"""The host's own clock functions, taken when the plugin loads, before a test can have replaced them.

The five that are named here stay real under our interception. For the wall, use `wall.host_time_ns`.
"""

import datetime
import sys
import time
from functools import partial

__all__ = ["ORIGINALS", "REBOUND", "WALL", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "sleep"]

# Wrapped, since freezegun replaces the functions themselves in every module that holds them.
monotonic = partial(time.monotonic)
monotonic_ns = partial(time.monotonic_ns)
perf_counter = partial(time.perf_counter)
perf_counter_ns = partial(time.perf_counter_ns)
sleep = partial(time.sleep)

REBOUND = ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "sleep")
WALL = ("time", "time_ns", "gmtime", "localtime", "strftime")
_UNIX = ("clock_gettime", "clock_gettime_ns") if sys.platform != "win32" else ()

ORIGINALS = {
    (module, name): getattr(module, name)
    for module, names in ((time, REBOUND + WALL + _UNIX), (datetime, ("date", "datetime")))
    for name in names
    if hasattr(module, name)
}
