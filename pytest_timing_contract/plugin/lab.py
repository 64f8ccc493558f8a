"""The `timing_lab` marker: takes over a test's set-up and call, and runs both once for each run of the hunt.

The item's own `setup` and `runtest` are replaced, rather than a hook implemented. That way the marker may be added at
any stage of collection, and no other async plugin gets to put the test on its loop.
"""

import bdb
import inspect
import os
import shlex
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType

import attrs
import pytest

from ..findings import printable
from ..lab.hunt import PUNCTUAL, Hunt
from ..lab.options import LabOptions
from ..lab.outside import Elders
from ..lab.records import Plan, Result
from ..lab.run import Run
from ..lab.story import tell
from ..lab.verdicts import Comparer
from ..usage import TimingUsageError, brief
from . import internals
from .attempt import excuse_in, leaves
from .lab_fixtures import CURRENT, Current, refuse_unsuitable_fixtures, register_fixture_hook
from .markers import check_keywords, nearest_first
from .runtest import open_ledger
from .timing import classify_for


def take_over(item: pytest.Item) -> None:
    """Called before each attempt's set-up."""
    options = _read_options(item)
    function = getattr(item, "obj", None)
    inner = getattr(getattr(function, "hypothesis", None), "inner_test", None)
    if not (function and any(map(inspect.iscoroutinefunction, (function, inner, inspect.unwrap(function))))):
        if any(mark.name == "timing_lab" for mark in item.own_markers):
            raise TimingUsageError(f"timing_lab needs an `async def` test, and {item.name} is not one")
        return  # The marker is on a module or a class, for the async tests in it.
    if inner:
        raise TimingUsageError(f"timing_lab can't run {item.name} under @given: use parametrize instead")
    if type(item).__module__ == "_pytest.unittest" or not isinstance(item, pytest.Function):
        raise TimingUsageError(f"timing_lab can't run the unittest method {item.name}: make it a plain pytest test")
    backend = getattr(getattr(item, "callspec", None), "params", {}).get("anyio_backend", "asyncio")
    if (backend := backend if isinstance(backend, str) else backend[0]) != "asyncio":
        pytest.skip(f"timing_lab runs on asyncio only, not on {backend}")
    refuse_unsuitable_fixtures(item)
    register_fixture_hook(item.config)
    test = LabTest(item, options)
    vars(item).update(setup=test.setup, runtest=test.runtest)


def _read_options(item: pytest.Item) -> LabOptions:
    arguments: dict[str, object] = {}
    for mark in nearest_first(item):
        if mark.name == "timing_lab":
            if mark.args:
                raise TimingUsageError(f"timing_lab takes only keywords, such as seeds=50, but got {brief(mark.args)}")
            check_keywords(mark, list(attrs.fields_dict(LabOptions)))
            arguments = {**mark.kwargs, **arguments}
    return LabOptions(**arguments)  # type: ignore[arg-type]


def _late_seeds(config: pytest.Config, options: LabOptions) -> Sequence[int]:
    if (seed := config.getoption("timing_seed")) is not None:
        return [seed] if seed else []
    return range(1, config.getoption("timing_seeds") or options.seeds)


def _command(item: pytest.Item) -> str:
    path = os.path.relpath(item.path, item.config.invocation_params.dir)
    names = [node.name for node in item.listchain() if isinstance(node, pytest.Class | pytest.Item)]
    return f"pytest {shlex.quote('::'.join([path, *names]))}"


def _ends_test(plan: Plan, error: BaseException) -> bool:
    if isinstance(error, pytest.xfail.Exception) and plan is not PUNCTUAL:
        return False  # Seed 0 got past it, so this is "it sometimes fails".
    return all(excuse_in(leaf) or isinstance(leaf, TimingUsageError | bdb.BdbQuit) for leaf in leaves(error))


class LabTest:
    """pytest's set-up phase sets up the first run. Every other set-up, and every teardown, is part of the call."""

    def __init__(self, item: pytest.Function, options: LabOptions) -> None:
        self._item = item
        self._options = options
        self._elders = Elders()
        self._plan = PUNCTUAL
        self._run: Run | None = None

    def setup(self) -> None:
        __tracebackhide__ = True
        item = self._item
        run = self._run = Run(self._plan, self._options, self._elders, ends_test=partial(_ends_test, self._plan))
        open_ledger(item).attempt.records.lab_run = run
        item.stash[CURRENT] = Current(run=run, elders=self._elders)
        item.addfinalizer(partial(self._close, run))  # The first in, so it follows every fixture's teardown.
        run.open()
        try:
            internals.set_up_fixtures(item)
        finally:
            if self._plan is PUNCTUAL:
                run.clock.stop()  # Until the call: other plugins make their reports meanwhile.

    def _close(self, run: Run) -> None:
        if CURRENT in self._item.stash:
            del self._item.stash[CURRENT]
        run.close()

    def runtest(self) -> None:
        __tracebackhide__ = True
        item, options = self._item, self._options
        attempt = open_ledger(item).attempt
        comparer = Comparer(attempt.contract.surface, partial(classify_for, item), options.window_ms)
        hunt = Hunt(self._execute, options, comparer)
        try:
            with self._hearing_alarms():
                hunt.run(_late_seeds(item.config, options))
        finally:
            if self._run:  # It was cut short. pytest tears it down, after it has made its report.
                self._run.clock.stop()
            self._plan, self._run = PUNCTUAL, None
            if hunt.comparison:
                attempt.records.classified.append(hunt.comparison)
            if hunt.not_live and item.config.get_verbosity() > 0:
                attempt.notes.append(hunt.not_live)
            if hunt.find:
                attempt.story = list(map(printable, tell(hunt.find, _command(item))))
        for failure in hunt.find.run.failures if hunt.find else ():
            if failure.error:
                raise failure.error

    def _execute(self, plan: Plan) -> Result:
        __tracebackhide__ = True
        item = self._item
        if self._run:
            self._run.clock.start()
        else:
            self._plan = plan
            internals.set_up_again(item)
        run = self._run
        assert run is not None
        arguments = {name: item.funcargs[name] for name in internals.fixture_arguments(item)}
        run.body(partial(item.obj, **arguments), item.originalname)
        try:
            internals.tear_down_fixtures(item)
        except BaseException as error:
            self._close(run)  # Ctrl-C makes pytest drop the finalizers that are left.
            run.fail(error, "a fixture's teardown raised ")
        self._run = None
        return run.result

    @contextmanager
    def _hearing_alarms(self) -> Iterator[None]:
        """pytest-timeout raises from a signal handler, into whichever task is running, which may swallow it."""
        alarm = getattr(signal, "SIGALRM", None)
        handler = alarm and signal.getsignal(alarm)
        if not (alarm and callable(handler) and threading.current_thread() is threading.main_thread()):
            yield
            return

        def on_alarm(number: int, frame: FrameType | None) -> None:
            __tracebackhide__ = True
            try:
                handler(number, frame)
            except BaseException as error:
                if self._run:
                    self._run.abort(error)
                raise

        signal.signal(alarm, on_alarm)
        try:
            yield
        finally:
            if signal.getsignal(alarm) is on_alarm:
                signal.signal(alarm, handler)
