import copy
import datetime
import importlib
import itertools
import os
import pickle
import queue
import sys
import threading
import time
from unittest import mock

import freezegun
import pytest
import time_machine

from pytest_timing_contract.intercept import core, host, wall

WALL_NS = 1_700_000_000_123_456_789
REAL = {name: host.ORIGINALS[time, name] for name in host.REBOUND}


class Fixed(core.Interceptor):
    def __init__(self, monotonic_s=5):
        self.monotonic_s = monotonic_s
        self.slept = []

    def wall_ns(self, caller):
        return WALL_NS

    def monotonic_ns(self, caller, function):
        return self.monotonic_s * 10**9

    def sleep(self, caller, seconds):
        self.slept.append(seconds)
        return True


def assert_restored():
    assert all(getattr(time, name) is real for name, real in REAL.items())
    assert not time_machine.escape_hatch.is_travelling()
    assert time.time_ns() != WALL_NS


@pytest.fixture(autouse=True)
def _leaves_nothing_behind():
    methods = dict(vars(time_machine.travel))
    yield
    assert_restored()
    assert dict(vars(time_machine.travel)) == methods


@pytest.fixture
def load(pytester, write):
    pytester.syspathinsert()

    def load(source):
        write("holder.py", source)
        importlib.invalidate_caches()
        return importlib.import_module("holder")

    return load


def test_every_read_is_answered_exactly():
    with Fixed() as fixed:
        assert (time.time_ns(), time.time()) == (WALL_NS, WALL_NS / 10**9)
        assert datetime.datetime.now(datetime.UTC).isoformat() == "2023-11-14T22:13:20.123456+00:00"
        assert time.gmtime() == time.gmtime(1_700_000_000)
        assert datetime.date.today() == datetime.date.fromtimestamp(1_700_000_000)
        assert (time.monotonic(), time.perf_counter()) == (5.0, 5.0)
        assert (time.monotonic_ns(), time.perf_counter_ns()) == (5 * 10**9, 5 * 10**9)
        time.sleep(3600)
    assert fixed.slept == [3600]
    assert fixed.obstacles == ()


def test_the_last_nanosecond_of_a_day_is_in_that_day():
    class Late(core.Interceptor):
        def wall_ns(self, caller):
            return int(datetime.datetime(2030, 1, 2).timestamp()) * 10**9 - 1

    with Late():
        assert datetime.date.today() == datetime.date(2030, 1, 1)
        assert datetime.datetime.now() == datetime.datetime.today() == datetime.datetime(2030, 1, 1, 23, 59, 59, 999999)
        assert time.localtime()[:6] == (2030, 1, 1, 23, 59, 59)


def test_unanswered_reads_are_real():
    class Stamp(datetime.datetime):
        pass

    def read():
        return time.time_ns(), time.monotonic_ns(), time.perf_counter(), datetime.datetime.now(), time.localtime()

    before = read()
    with core.Interceptor():
        during = read()
        assert type(Stamp.now()) is Stamp
    assert all(a <= b <= c for a, b, c in zip(before, during, read(), strict=True))


def test_the_real_wall_can_be_read_patched_or_not():
    before = wall.host_time_ns()
    with Fixed():
        during = wall.host_time_ns()
    assert WALL_NS < before <= during <= time.time_ns()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="utcnow is not yet deprecated")
def test_utcnow_still_warns():
    with core.Interceptor(), pytest.deprecated_call():
        datetime.datetime.utcnow()


def test_a_decision_can_be_made_for_each_thread():
    class Mine(core.Interceptor):
        def monotonic_ns(self, caller, function):
            return -1 if threading.current_thread() is threading.main_thread() else None

    seen = []
    with Mine():
        thread = threading.Thread(target=lambda: seen.append(time.monotonic_ns()))
        thread.start()
        thread.join()
        assert time.monotonic_ns() == -1
    assert seen[0] > 0


def test_the_standard_librarys_waits_end():
    with Fixed(), pytest.raises(queue.Empty):
        queue.Queue().get(timeout=0.001)


@pytest.mark.parametrize("argument", [-1, float("nan"), float("inf"), 1e30, "1", None, datetime.timedelta(1)])
def test_a_wrong_sleep_fails_as_it_would_have(argument):
    with pytest.raises((TypeError, ValueError, OverflowError)) as real:
        time.sleep(argument)
    with Fixed() as fixed, pytest.raises(real.type):
        time.sleep(argument)
    assert fixed.slept == []


HOLDERS = {
    "alias": "from time import monotonic as read",
    "default": "def read(clock=time.monotonic): return clock()",
    "keyword default": "def read(*, clock=time.monotonic): return clock()",
    "class attribute": "class C: clock = time.monotonic\ndef read(): return C().clock()",
    "nested class": "class A:\n  class C: clock = time.monotonic\ndef read(): return A.C().clock()",
    "static method": "class C: clock = staticmethod(time.monotonic)\ndef read(): return C().clock()",
    "method default": "class C:\n  @classmethod\n  def m(cls, c=time.monotonic): return c()\nread = C.m",
    "decorated": "@functools.lru_cache(0)\ndef read(clock=time.monotonic): return clock()",
    "dispatched": "@functools.singledispatch\ndef f(x, c=time.monotonic): return c()\ndef read(): return f(1)",
    "registered": "TOOLS = {'a': lambda c=time.monotonic: c()}\ndef read(): return TOOLS['a']()",
    "class of an instance": "o = type('C', (), {'clock': time.monotonic})()\ndef read(): return o.clock()",
    "closure": "read = (lambda clock: lambda: clock())(time.monotonic)",
    "partial": "read = functools.partial(time.monotonic)",
    "partial argument": "read = functools.partial(lambda c: c(), time.monotonic)",
    "partial keyword": "read = functools.partial(lambda c: c(), c=time.monotonic)",
    "instance": "o = types.SimpleNamespace(clock=time.monotonic)\ndef read(): return o.clock()",
    "slot": "class C: __slots__ = 'a', 'b'\no = C()\no.a = time.monotonic\ndef read(): return o.a()",
    "dataclass": "@dataclass\nclass C: t: float = field(default_factory=time.monotonic)\ndef read(): return C().t",
    "attrs": "@attrs.define\nclass C: t: float = attrs.Factory(time.monotonic)\ndef read(): return C().t",
    "cache": "@cachetools.func.ttl_cache()\ndef f(): pass\nc = cachetools.TTLCache(1, 1)\ndef read(): return c.timer()",
}
IMPORTS = "import attrs, cachetools.func, functools, time, types\nfrom dataclasses import dataclass, field\n"


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("imported", ["before", "during"])
def test_a_held_reference_is_caught_and_put_back(load, holder, imported):
    def is_the_builtin():
        calls = []
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_filename))
        try:
            reading = module.read()
        finally:
            sys.setprofile(None)
        return reading > 0 and core.__file__ not in calls

    module = load(IMPORTS + HOLDERS[holder]) if imported == "before" else None
    for _ in range(2):
        with Fixed(-7):
            module = module or load(IMPORTS + HOLDERS[holder])
            assert module.read() == -7
        assert is_the_builtin()


def test_a_reloaded_module_is_searched_again(load):
    module = load(IMPORTS + HOLDERS["default"])
    for _ in range(3):
        with Fixed(-7):
            assert module.read() == -7
        importlib.reload(module)


def test_an_alias_that_is_mocked_at_the_first_search_is_found(load):
    module = load("from time import monotonic")
    with mock.patch.object(module, "monotonic", return_value=1), Fixed(-7):
        assert module.monotonic() == 1
    with Fixed(-7):
        assert module.monotonic() == -7


def test_the_search_runs_none_of_the_users_code(load):
    module = load("""
        woken = []
        class Meta(type):
            def __getattribute__(cls, name): woken.append(name); return super().__getattribute__(name)
            def __hash__(cls): woken.append("hash"); return 0
        class Proxy(metaclass=Meta):
            def __getattribute__(self, name): woken.append(name)
            def __eq__(self, other): woken.append("eq")
            __dict__ = property(lambda self: woken.append("dict"))
        proxy = Proxy()
        def __getattr__(name): woken.append(name); raise AttributeError(name)
    """)
    module.woken.clear()
    with Fixed():
        pass
    assert module.woken == []


def test_a_stand_in_passes_for_the_function_and_outlives_the_interception():
    with Fixed(-7):
        kept = time.monotonic
        assert kept is not REAL["monotonic"]
        assert kept in {REAL["monotonic"]}
        assert (kept.__name__, kept.__module__, repr(kept)) == ("monotonic", "time", repr(REAL["monotonic"]))
        assert copy.deepcopy(kept) is copy.copy(kept) is kept
        pickles = [pickle.dumps(kept), pickle.dumps(REAL["monotonic"])]
        assert [pickle.loads(data)() for data in pickles] == [-7, -7]
        assert pickle.loads(pickle.dumps(len)) is len
        with mock.patch("time.sleep", autospec=True) as sleep:
            time.sleep(1)
        sleep.assert_called_once_with(1)
    assert host.monotonic() <= kept() <= host.monotonic()
    assert all(pickle.loads(data) is time.monotonic for data in [*pickles, pickle.dumps(kept)])


RIVALS = {
    "mock": lambda: mock.patch("time.monotonic", return_value=1.0),
    "wall mock": lambda: mock.patch("time.time", return_value=1.0),
    "travel": lambda: time_machine.travel(1.0, tick=False),
    "freezegun": lambda: freezegun.freeze_time("1970-01-01 00:00:01"),
}
ORDERS = [o for o in itertools.permutations("AaBb") if o.index("A") < o.index("a") and o.index("B") < o.index("b")]


@pytest.mark.parametrize("order", ORDERS, ids="".join)
@pytest.mark.parametrize("name", RIVALS)
def test_another_patch_wins_and_all_is_undone_in_any_order(name, order):
    ours, theirs = Fixed(-7), RIVALS[name]()
    steps = {"A": ours.start, "a": ours.stop, "B": lambda: theirs.start(), "b": lambda: theirs.stop()}
    for done, step in enumerate(order, 1):
        steps[step]()
        if "B" in order[:done] and "b" not in order[:done]:
            assert (time.monotonic() if name == "mock" else time.time()) == 1.0
        elif "A" in order[:done] and "a" not in order[:done]:
            assert time.time_ns() == WALL_NS
    core.tidy()


@pytest.mark.parametrize(("name", "said"), [("travel", "travel()"), ("freezegun", "freeze_time()")])
def test_a_rival_that_came_and_went_is_an_obstacle(name, said):
    with Fixed(-7) as fixed:
        with RIVALS[name]():
            pass
        assert (time.monotonic(), time.time_ns()) == (-7, WALL_NS)
    assert [said in obstacle for obstacle in fixed.obstacles] == [True]


def test_freezegun_finds_aliases_during_and_after(load):
    module = load("from time import monotonic as read")
    with Fixed(-7):
        with RIVALS["freezegun"]():
            assert module.read() == 1.0
        assert module.read() == -7
    with RIVALS["freezegun"]():
        assert module.read() == 1.0
    assert module.read is REAL["monotonic"]


def test_interceptors_stop_in_any_order():
    first, second, third = Fixed(1), Fixed(2), Fixed(3)
    with first, second, third:
        second.stop()
        assert time.monotonic() == 3
        third.stop()
        assert time.monotonic() == 1


def test_a_thread_that_reads_across_starts_and_stops_never_fails():
    done, errors = threading.Event(), []

    def read():
        try:
            while not done.is_set():
                time.time(), time.monotonic(), datetime.datetime.now()
        except Exception as error:
            errors.append(error)

    interval, thread = sys.getswitchinterval(), threading.Thread(target=read)
    sys.setswitchinterval(1e-6)
    thread.start()
    try:
        for _ in range(1000):
            with core.Interceptor():
                pass
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert errors == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_on_real_time():
    with Fixed(-7):
        if (child := os.fork()) == 0:
            os._exit(0 if time.monotonic() > 0 and time.time_ns() != WALL_NS else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert time.monotonic() == -7


def test_the_self_test_notices_a_time_machine_that_does_not_ask(monkeypatch):
    assert wall.answers()
    monkeypatch.setattr(wall._patcher, "patch", lambda: None)
    monkeypatch.setattr(wall._patcher, "unpatch", lambda: None)
    assert not wall.answers()
