import json
import sys

import pytest

# One read on each line that ends in "# <-".
SHAPES = """
    import dataclasses, datetime as dt, functools, threading, time, time as t
    from concurrent.futures import ThreadPoolExecutor
    from datetime import UTC, date, datetime
    from time import monotonic as tick, perf_counter, sleep, time as wall

    import attrs, pydantic
    from pytest_timing_contract import TurnClock

    now, bound = datetime.now, functools.partial(time.perf_counter)

    class Holder:
        wall, tick = time.time, time.monotonic

    @dataclasses.dataclass
    class Data:
        at: datetime = dataclasses.field(default_factory=datetime.now)
        tick: float = dataclasses.field(default_factory=time.monotonic)

    @attrs.define
    class Attr:
        at: float = attrs.Factory(time.time)

    class Model(pydantic.BaseModel):
        at: datetime = pydantic.Field(default_factory=datetime.now)

    def time_(): time.time()  # <-
    def time_ns(): time.time_ns()  # <-
    def monotonic(): time.monotonic()  # <-
    def monotonic_ns(): time.monotonic_ns()  # <-
    def perf(): time.perf_counter()  # <-
    def perf_ns(): time.perf_counter_ns()  # <-
    def sleeps(): time.sleep(0)  # <-
    def gmtime(): time.gmtime()  # <-
    def localtime(): time.localtime(None)  # <-
    def strftime(): time.strftime("%Y")  # <-
    def naive(): datetime.now()  # <-
    def aware(): dt.datetime.now(tz=UTC)  # <-
    def utcnow(): datetime.utcnow()  # <-
    def today(): date.today()  # <-
    def datetime_today(): datetime.today()  # <-
    def module_alias(): t.monotonic()  # <-
    def alias(): tick()  # <-
    def wall_alias(): wall()  # <-
    def imported(): perf_counter()  # <-
    def imported_sleep(): sleep(0)  # <-
    def method_alias(): now()  # <-
    def partial(): bound()  # <-
    def default(clock=time.monotonic): clock()  # <-
    def keyword(*, clock=time.time): clock()  # <-
    def class_wall(): Holder().wall()  # <-
    def class_tick(): Holder().tick()  # <-
    def dataclass(): Data()  # <-
    def attrs_factory(): Attr()  # <-
    def pydantic_factory(): Model()  # <-
    def pydantic_validate(): Model.model_validate({})  # <-
    def local_import(): from time import monotonic; monotonic()  # <-
    def in_thread(): thread = threading.Thread(target=lambda: tick()); thread.start(); thread.join()  # <-
    def in_pool(): ThreadPoolExecutor().submit(lambda: wall()).result()  # <-
    def many(): [time.time() for _ in range(100)]  # <-
    def turn_clock():
        clock = TurnClock()  # <-
        clock.now()
"""

APP = """
    import time

    def stamp():
        return time.time()
"""
CALLS = "import {0}\ndef test_it(fake_clock): {0}.stamp()"


def test_each_kind_of_read_is_reported_at_its_line(run, write, blamed):
    expected = {}
    for number, line in enumerate(write("shapes.py", SHAPES).read_text().splitlines(), 1):
        name = line[4:].partition("(")[0] if line.startswith("def ") else "turn_clock"
        if line.endswith("# <-"):
            expected[f"test_it[{name}]"] = [f"shapes.py:{number}"]
    source = f"""
        import shapes

        @pytest.mark.filterwarnings("ignore:.*utcnow")
        @pytest.mark.parametrize("name", {[name[8:-1] for name in expected]})
        def test_it(name, fake_clock):
            getattr(shapes, name)()
    """
    result = run(source, isolated=True)
    assert blamed(result) == expected
    assert result.counts == {"failed": 35}


def test_the_failure_names_the_place_the_function_and_the_way_out(run, write):
    write("app/jobs.py", APP)
    result = run(CALLS.format("app.jobs"))
    assert "host-clock-read: app/jobs.py:4: app.jobs.stamp read the host's wall clock: return time.time()" in result.out
    assert "# timing: host-clock" in result.out
    assert (result.exit, result.counts) == (1, {"failed": 1})


def test_libraries_and_conversions_are_not_reads(run, write):
    write(
        "app.py",
        """
        import asyncio, datetime, http.server, logging, queue, subprocess, sys, threading, time, uuid
        import cachetools, httpx, tenacity
        from hypothesis import find, strategies

        def work():
            logging.basicConfig(format="%(asctime)s %(message)s", force=True)
            logging.warning("hello")
            asyncio.run(asyncio.wait_for(asyncio.sleep(0.001), 600))
            jobs = queue.Queue()
            threading.Timer(0.001, jobs.put, [1]).start()
            jobs.get(timeout=600)
            subprocess.run([sys.executable, "-Sc", ""], timeout=600)
            with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
                threading.Thread(target=server.handle_request).start()
                assert httpx.get(f"http://127.0.0.1:{server.server_port}", trust_env=False, timeout=600).is_success
            assert find(strategies.integers(), lambda n: n > 3) == 4
            cachetools.TTLCache(1, 1)["a"] = tenacity.retry(uuid.uuid1)()
            time.gmtime(0), time.localtime(5), time.strftime("%Y", time.gmtime(0)), datetime.date.fromtimestamp(0)
        """,
    )
    source = """
        import app, time

        def test_it(fake_clock):
            app.work()
            assert time.time() > fake_clock.time() + 1e8
    """
    assert run(source, isolated=True).counts == {"passed": 1}


def test_only_the_body_is_watched_but_what_fixtures_store_is_seen(run, write, blamed):
    write(
        "app.py",
        """
        import time
        from pytest_timing_contract import TurnClock

        class Harness:
            def __init__(self):
                self.tick = time.monotonic
                self.clock = TurnClock()
            def read(self):
                return self.tick()
            def stamp(self):
                return self.clock.now()
        """,
    )
    source = """
        import app

        @pytest.fixture
        def harness(fake_clock):
            yield (harness := app.Harness())
            harness.read()

        def test_idle(harness): pass
        def test_read(harness): harness.read()
        def test_stamp(harness): harness.stamp()
        def test_late(request): request.getfixturevalue("turn_clock"); app.Harness()
        def test_no_clock(): app.Harness().read()
    """
    result = run(source)
    assert blamed(result) == {
        "test_idle": [],
        "test_read": ["app.py:9"],
        "test_stamp": ["app.py:7"],
        "test_late": ["app.py:7"],
    }
    assert result.counts == {"passed": 2, "failed": 3}


def test_a_users_own_fake_clock_switches_nothing_on(run, write):
    write("app.py", APP)
    source = """
        import app
        from pytest_timing_contract import FakeClock

        @pytest.fixture
        def fake_clock(): return FakeClock()

        def test_own(fake_clock): app.stamp(); fake_clock.advance(1)
        def test_ours(turn_clock): app.stamp()
    """
    result = run(source)
    assert (result.rules, result.counts) == ({"test_ours": ["host-clock-read"]}, {"passed": 1, "failed": 1})


SITE = ".venv/lib/python3/site-packages"


@pytest.mark.parametrize(
    ("file", "folder", "module", "others", "is_own"),
    [
        ("src/app/jobs.py", "src", "app.jobs", {}, True),
        ("app/test/client.py", ".", "app.test.client", {}, True),
        ("tests/helpers.py", "tests", "helpers", {}, False),
        ("app/tests/helpers.py", ".", "app.tests.helpers", {}, False),
        ("app/jobs_test.py", ".", "app.jobs_test", {}, False),
        ("app/conftest.py", ".", "app.conftest", {}, False),
        (f"{SITE}/lib/jobs.py", SITE, "lib.jobs", {}, False),
        ("env/src/lib/jobs.py", "env/src", "lib.jobs", {"env/pyvenv.cfg": ""}, False),
        (f"{SITE}/app/jobs.py", SITE, "app.jobs", {"src/app/jobs.py": ""}, True),
        (f"{SITE}/app/__init__.py", SITE, "app", {"src/app/__init__.py": ""}, True),
        (f"{SITE}/space/theirs.py", SITE, "space.theirs", {"src/space/ours.py": ""}, False),
        (
            f"{SITE}/app/jobs.py",
            SITE,
            "app.jobs",
            {
                "pyproject.toml": '[project]\nname = "My-App"',
                f"{SITE}/my_app-1.dist-info/METADATA": "Name: my-app\nVersion: 1",
                f"{SITE}/my_app-1.dist-info/RECORD": "app/jobs.py,,",
            },
            True,
        ),
    ],
)
def test_whose_code_it_is(run, write, blamed, file, folder, module, others, is_own):
    write(file, APP)
    for path, text in others.items():
        write(path, text)
    result = run(CALLS.format(module), "test_it.py", "-ctox.ini", ini=f"pythonpath = {folder}")
    assert blamed(result) == {"test_it": [f"{file}:4"] if is_own else []}
    assert result.exit == is_own


def test_a_package_elsewhere_is_guarded_if_it_is_named(run, tmp_path, blamed):
    (tmp_path / "other.py").write_text("import time\ndef stamp(): time.time()")
    ini = f"pythonpath = {tmp_path.as_posix()}\ntiming_guard_packages = "
    assert blamed(run(CALLS.format("other"), ini=ini + "oth")) == {"test_it": []}
    assert blamed(run(CALLS.format("other"), ini=ini + "a, other")) == {"test_it": [f"{tmp_path / 'other.py'}:2"]}


def test_a_librarys_own_field_is_the_librarys_read(run, write):
    write(
        f"{SITE}/lib.py",
        """
        import dataclasses, time

        @dataclasses.dataclass
        class Event:
            at: float = dataclasses.field(default_factory=time.time)
        """,
    )
    write("app.py", "import lib\ndef stamp(): return lib.Event()")
    assert run(CALLS.format("app"), ini=f"pythonpath = {SITE}").counts == {"passed": 1}


def test_deliberate_reads_are_spared(run, write, blamed):
    write(
        "app.py",
        """
        import datetime, time
        from pytest_timing_contract import TurnClock

        def stamp():
            time.time()  # noqa  # timing: host-clock
            datetime.datetime.now(
                datetime.UTC
            )  # timing: host-clock
            clock = TurnClock()  # timing: host-clock
            clock.now(), log_line(), Meter().read(), Meter().other()
            time.time()  # timing: host-clocks

        def log_line(): return [time.time() for _ in "a"], (lambda: time.time())()

        class Meter:
            def read(self): time.monotonic()
            def other(self): time.monotonic()
        """,
    )
    result = run(CALLS.format("app"), ini="timing_guard_ignore =\n  app.log_*\n  app.Meter.read")
    assert blamed(result) == {"test_it": ["app.py:11", "app.py:17"]}


def test_both_rules_can_be_waived(run, write):
    write("app.py", APP)
    source = """
        import app

        @pytest.mark.timing_exempt("host-clock-read", "clock-unused", reason="legacy")
        def test_it(fake_clock): fake_clock.advance(1); app.stamp()
    """
    result = run(source)
    assert result.exit == 0
    assert [waiver["used"] for waiver in result.tests["test_it"]["waivers"]] == [True, True]


def test_clock_unused(run):
    source = """
        def test_unused(fake_clock): fake_clock.time(); fake_clock.advance(1)
        def test_read(fake_clock): fake_clock.advance(1); fake_clock.now(); fake_clock.advance(1)
        def test_slept(fake_clock): fake_clock.advance(1); fake_clock.sleep(1)
        def test_through_turn_clock(fake_clock, turn_clock): fake_clock.advance(1); turn_clock.now()
        def test_never_moved(fake_clock): pass
        def test_cut_short(fake_clock): fake_clock.advance(1); assert False
        def test_ambient(ambient_clock): ambient_clock.advance(1)
    """
    assert {name: rules for name, rules in run(source).rules.items() if rules} == {"test_unused": ["clock-unused"]}


def test_under_hypothesis(run, write):
    write("app.py", APP)
    source = """
        import app
        from hypothesis import given, strategies as st

        @given(st.integers(0, 100))
        def test_shrinks(fake_clock, n):
            if n >= 17:
                app.stamp()

        @given(st.booleans())
        def test_sometimes_read(fake_clock, read):
            fake_clock.advance(1)
            if read:
                fake_clock.time()

        @given(st.integers(0, 5))
        def test_never_read(fake_clock, n):
            fake_clock.advance(n)
    """
    result = run(source, plugins=["hypothesispytest"])
    assert result.rules == {
        "test_shrinks": ["host-clock-read"],
        "test_sometimes_read": [],
        "test_never_read": ["clock-unused"],
    }
    assert result.counts == {"passed": 1, "failed": 2}
    assert "n=17" in result.out


def test_an_older_thread_counts_only_if_it_works_for_the_test(run, write, blamed):
    write(
        "app.py",
        """
        import threading, time

        def heartbeat(beats, stop=threading.Event()):
            while not stop.wait(0.001):
                beats.put(time.time())

        def poller(beats):
            while True:
                beats.put(time.sleep(0.001))

        def stamp():
            return time.time()
        """,
    )
    source = """
        import app, queue, sys, threading, time
        from concurrent.futures import ThreadPoolExecutor

        pool, go = ThreadPoolExecutor(1), threading.Event()
        heartbeats, polls, jobs, done = (queue.SimpleQueue() for _ in range(4))

        def start(target, *args):
            threading.Thread(target=target, args=args, daemon=True).start()

        def outlast(beats):
            for _ in range(beats.qsize() + 3):
                beats.get()

        def worker():
            job = jobs.get()
            done.put(job())

        def test_leaves_threads():
            pool.submit(int).result()
            start(worker)
            start(lambda: go.wait(600) and done.put(app.stamp()))
            start(app.heartbeat, heartbeats)
            start(app.poller, polls)
            while not {"worker", "_worker"} <= {frame.f_code.co_name for frame in sys._current_frames().values()}:
                outlast(polls)

        def test_innocent(fake_clock): outlast(heartbeats), outlast(polls)
        def test_pool(fake_clock): pool.submit(app.stamp).result()
        def test_worker(fake_clock): jobs.put(app.stamp), done.get()
        def test_signalled(fake_clock): go.set(), done.get()

        @pytest.fixture
        def service():
            start(app.poller, beats := queue.SimpleQueue())
            return beats

        def test_own_thread(service, fake_clock): outlast(service)
    """
    assert blamed(run(source, isolated=True)) == {
        "test_innocent": [],
        **{name: ["app.py:12"] for name in ("test_pool", "test_worker", "test_signalled")},
        "test_own_thread": ["app.py:9"],
    }


def test_the_report_says_when_the_guard_cannot_work(run):
    source = """
        import time

        @pytest.fixture
        def frozen():
            import freezegun
            with freezegun.freeze_time("2020-01-01"):
                yield

        # First, so that the guard is loaded while the clock is frozen.
        def test_frozen(frozen, fake_clock): assert time.time() == 1577836800
        def test_displaced(fake_clock, monkeypatch): monkeypatch.setattr(time, "monotonic", lambda: 0)
        def test_clear(fake_clock): pass

        def test_travel(fake_clock):
            import time_machine
            with time_machine.travel(5, tick=False):
                assert time.time() == 5
    """
    result = run(source, isolated=True)
    notes = {name: [note.partition(": ")[2] for note in test["notes"]] for name, test in result.tests.items()}
    assert notes == {
        "test_frozen": ["freezegun's freeze_time() had the clocks"],
        "test_displaced": ["something else had replaced time.monotonic"],
        "test_clear": [],
        "test_travel": ["time_machine.travel() had the wall clock"],
    }
    assert "test_it.py::test_travel: the host-clock guard could not see every read" in result.out
    assert result.counts == {"passed": 4}


RESTORED = """
    import os, sys, time
    REAL = {name: getattr(time, name) for name in ("monotonic", "perf_counter_ns", "sleep")}
    ZONE = os.environ.get("TZ"), time.tzname

    def report():
        import late, time_machine
        same = all(getattr(time, name) is real for name, real in REAL.items()) and late.sleep is REAL["sleep"]
        real = time.time() > 1.6e9 and not time_machine.escape_hatch.is_travelling()
        print("\\nrestored:", same and real and ZONE == (os.environ.get("TZ"), time.tzname))

    def pytest_configure(config):
        config.add_cleanup(report)
"""


@pytest.mark.parametrize("fixture", ["fake_clock", "ambient_clock"])
@pytest.mark.parametrize(
    ("ending", "exit_code"), [("assert False", 1), ("threading.Event().wait()", 1), ("raise KeyboardInterrupt", 2)]
)
def test_all_is_restored_however_the_test_ends(run, write, fixture, ending, exit_code):
    write("late.py", "from time import sleep")
    source = f"""
        import threading, time

        @pytest.mark.timeout({1 if "wait" in ending else 0}, func_only=True)
        def test_it(monkeypatch, {fixture}):
            import late
            monkeypatch.setattr(time, "monotonic", lambda: 0)  # Both are undone after our teardown.
            monkeypatch.setenv("TZ", "XYZ-3")
            {ending}
    """
    if sys.platform == "win32" and "wait" in ending:
        pytest.skip("pytest-timeout ends the process there")
    result = run(source, conftest=RESTORED, plugins=["timeout"])
    assert (result.exit, "restored: True" in result.out) == (exit_code, True)


def test_coverage_is_the_same(pytester, write, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write("shapes.py", SHAPES)
    pytester.makeini("[pytest]\npythonpath = .")
    pytester.makepyfile(test_it="import shapes\ndef test_it(): shapes.in_thread(); shapes.dataclass(); shapes.many()")

    def measure(*options):
        coverage = sys.executable, "-m", "coverage"
        pytest_ = "-m", "pytest", "-ptiming_contract", *options
        exit_code = pytester.run(*coverage, "run", "--branch", "--include=shapes.py", *pytest_).ret
        pytester.run(*coverage, "json")
        return exit_code, json.loads((pytester.path / "coverage.json").read_text())["files"]["shapes.py"]

    (passed, without), (failed, guarded) = measure(), measure("-o", "usefixtures=fake_clock")
    assert (passed, failed) == (0, 1)
    assert guarded == without
    assert without["executed_lines"]


def test_what_is_seen_does_not_depend_on_earlier_tests(run, write, blamed):
    write(
        "app.py",
        """
        import time
        from time import monotonic as now

        def configure():
            global late
            late = time.perf_counter

        def read():
            now()
            late()
        """,
    )
    source = """
        import app

        @pytest.fixture
        def mocked(monkeypatch): monkeypatch.setattr(app, "now", int)

        def test_first(mocked, fake_clock): pass
        def test_configure(): app.configure()
        def test_read(fake_clock): app.read()
        """
    assert blamed(run(source, isolated=True))["test_read"] == ["app.py:9", "app.py:10"]
