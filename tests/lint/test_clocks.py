import pytest

PRELUDE = """\
import asyncio, time
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pytest_timing_contract import TurnClock
"""
WALL_READS = [
    ("import time", "time.time()"),
    ("import time as t", "t.time_ns()"),
    ("from time import time", "time()"),
    ("from time import time as now", "now()"),
    ("from time import *", "time()"),
    ("import time; now = time.time", "now()"),
    ("import time; t = time; now, tick = t.time, t.monotonic", "now()"),
    ("import datetime", "datetime.datetime.now()"),
    ("import datetime as dt", "dt.datetime.utcnow()"),
    ("from datetime import datetime as D, UTC", "D.now(UTC)"),
    ("from datetime import *", "datetime.today()"),
    ("try:\n    from time import time as now\nexcept ImportError:\n    now = None", "now()"),
    ("import datetime\nfrom datetime import datetime", "datetime.now()"),
]
OTHER_READS = [
    ("from . import time", "time.time()"),
    ("from .time import time", "time()"),
    ("from fakes import time", "time.time()"),
    ("import fakes as time", "time.time()"),
    ("from datetime import time", "time()"),
    ("from time import *\nfrom datetime import *", "time()"),
    ("from time import time\ndef time(): pass", "time()"),
    ("def other():\n    global time\n    time = Fake()\nimport time", "time.time()"),
    ("def other():\n    from time import time as now", "now()"),
    ("class Other:\n    from time import time as now", "now()"),
    ("a = b\nb = a", "a()"),
]


@pytest.mark.parametrize(
    ("imports", "read", "mark"), [(*case, "  # !") for case in WALL_READS] + [(*case, "") for case in OTHER_READS]
)
def test_aliases(check, imports, read, mark):
    source = f"{imports}\ndef run(clock):\n    start = {read}"
    check("TIM005", f"{source}\n    return {read} - start{mark}")
    check("TIM006", source + mark)


def test_local_imports_shadows_and_members(check):
    source = """
    def local(clock):
        from time import monotonic as tick
        tick()  # !
        tick = clock.monotonic
        tick()

    def shadowed(clock, time):
        time.time()
        [datetime.now() for datetime in fakes]
        datetime.now()  # !

    class Runner:
        tick = staticmethod(time.monotonic)

        def __init__(self, clock):
            self.wall = time.time
            self.now = clock.time if clock else time.time

        def run(self):
            self.tick()  # !
            self.wall()  # !
            self.now()
    """
    check("TIM006", source, PRELUDE)


@pytest.mark.parametrize(
    "body",
    [
        "a = time.time()\nb = time.time()\nreturn (b - a) * 1000  # !",
        "a = int(time.time() * 1000)\nreturn int(time.time() * 1000) - a  # !",
        "a = datetime.now(UTC)\nreturn (datetime.now(UTC) - a).total_seconds()  # !",
        "a = datetime.now().timestamp()\nreturn time.time() - a  # !",
        "a = time.time()\nreturn time.monotonic() - a  # !",
        "a = time.perf_counter()\nreturn time.time() - a  # !",
        "loop = asyncio.get_running_loop()\na = time.time()\nreturn loop.time() - a  # !",
        "a = time.clock_gettime(time.CLOCK_REALTIME)\nreturn time.time() - a  # !",
        "deadline = time.time() + given\nreturn deadline - time.time()  # !",
        "a = time.time()\nb = time.time()\nb -= a  # !",
        "self.a = time.time()\nreturn time.time() - self.a  # !",
        "given['a'] = time.time()\nreturn time.time() - given['a']  # !",
        "a, n = time.time(), 0\nreturn time.time() - a  # !",
        "if (a := time.time()):\n    return time.time() - a  # !",
        "a = time.monotonic()\na = time.time()\nreturn time.time() - a  # !",
        "a = None\nif given:\n    a = time.time()\nreturn time.time() - a  # !",
        "a = None\nfor x in given:\n    b = time.time()\n    if a:\n        yield b - a  # !\n    a = b",
        "a = time.time()\ntry:\n    work()\nfinally:\n    log(time.time() - a)  # !",
        "with given:\n    a = time.time()\nreturn [time.time() - a for _ in given]  # !",
        "a = time.time()\nif given:\n    a = given\nelse:\n    return time.time() - a  # !",
        "a = time.time()\ndef elapsed():\n    return time.time() - a  # !",
        "a = time.monotonic()\nreturn time.monotonic() - a",
        "a = time.time()\na = time.monotonic()\nreturn time.monotonic() - a",
        "a = time.monotonic()\nlog(time.monotonic() - a)\na = time.time()",
        "if given:\n    a = time.time()\nelse:\n    a = time.monotonic()\n    return time.monotonic() - a",
        "a = time.time()\nfor a in given:\n    log(time.time() - a)",
        "a = time.time()\nwhile given:\n    log(time.time() - a)\n    a = given.pop()",
        "if given is None:\n    given = time.time()\nreturn time.time() - given",
        "if given:\n    self.a = time.time()\nreturn time.time() - self.a",
        "return time.time() - given, time.time() - self.a, time.time() - os.path.getmtime(given)",
        "return time.time() - 3600, datetime.now() - timedelta(days=1)",
        "age = time.time() - given\nreturn time.time() - age",
        "now = datetime.now()\nreturn now - now.replace(hour=0), (now + timedelta(days=given)) - now",
        "offset = time.time() - time.monotonic()",
        "utc_offset = (datetime.now() - datetime.utcnow()).total_seconds()",
        "wall, m = time.time(), time.monotonic()\nb = wall + (time.monotonic() - m)\nreturn b - time.time()",
        "a = given.time()\nreturn given.time() - a",
    ],
)
def test_durations(check, body):
    check("TIM005", "def run(self, given):\n    " + body.replace("\n", "\n    "), PRELUDE)


def test_a_part_of_one_reading_is_no_duration(check):
    source = """
    def stamp(last=None):
        now, today = time.time(), datetime.now()
        return int((now - int(now)) * 1000), today - today.replace(microsecond=0)

    def laps():
        last = None
        while True:
            now = time.time()
            yield last and now - last  # !
            last = now
    """
    check("TIM005", source, PRELUDE)


def test_values_are_traced_within_one_function(check):
    source = """
    START = time.time()
    took = time.time() - START  # !

    def uptime():
        return time.time() - START

    class Timer:
        def __init__(self):
            self.start = time.time()

        def elapsed(self):
            return time.time() - self.start
    """
    check("TIM005", source, PRELUDE)


def test_host_reads(check):
    source = """
    async def run(*, turn_clock, stamp):
        time.monotonic_ns()  # !
        time.perf_counter()  # !
        time.sleep(1)  # !
        time.gmtime()  # !
        time.strftime("%H")  # !
        date.today()  # !
        TurnClock()  # !
        TurnClock(time)  # !
        later = lambda: time.time()  # !
        if turn_clock.now() > stamp:
            time.time()  # !

        time.gmtime(stamp), time.strftime("%H", stamp), datetime.fromtimestamp(stamp)
        TurnClock(turn_clock), TurnClock(source=turn_clock), turn_clock.time()
        await asyncio.sleep(1)

    class Given:
        def __init__(self, clock):
            self.start = time.time()  # !

        def stop(self):
            return datetime.now()  # !

        @classmethod
        def on_the_host(cls):
            return cls(TurnClock())

    class Inherits(Given):
        def stop(self):
            return time.time()  # !

    class Overrides(Given):
        def __init__(self):
            time.time()

    @dataclass
    class Record:
        clock: TurnClock = field(default_factory=lambda: TurnClock())
        made: float = field(default_factory=time.time)  # !

    class OneMethod:
        def given(self, clock):
            time.time()  # !

        def other(self):
            time.time()
    """
    check("TIM006", source, PRELUDE)


@pytest.mark.parametrize(
    "source",
    [
        "def f(clockwise, o_clock_tower): time.time()",
        "def f(show_clock=False): time.time()",
        "def f(wall_clock: float | None): time.time()",
        "def test(ambient_clock, fake_clock): time.time()",
        "def f(clock=time.monotonic): clock()",
        "def f(clock=None): (clock or time).time()",
        "def f(clock=None): return clock or TurnClock()",
        "def f(clock=None): return clock or (lambda: datetime.now(UTC))",
        "def f(clock=None): return clock.time() if clock else time.time()",
        "def f(clock=None): return time.time() if clock is None else clock.time()",
        "def f(clock=None): return clock.time() if clock else 0, time.time()  # !",
        "def f(clock=None):\n    if not clock:\n        clock = TurnClock()\n    else:\n        time.time()  # !",
        "def f(clock=None):\n    if clock is not None:\n        return clock.time()\n    return time.time()",
        "class A:\n    def __init__(self, clock=lambda: time.time()): pass",
    ],
)
def test_what_is_no_clock_and_what_stands_in_for_one(check, source):
    check("TIM006", source, PRELUDE)
