"""Fixtures of a `timing_lab` test: async ones go on the run's loop, and wider ones stay off its clock."""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import attrs
import pytest

from ..clocks import TurnClock
from ..intercept.modules import within
from ..lab.clock import ClockSource
from ..lab.outside import Elders
from ..lab.run import Run
from ..usage import TimingUsageError, brief
from . import clock_fixtures, internals


@attrs.frozen(kw_only=True)
class Current:
    run: Run
    elders: Elders


CURRENT = pytest.StashKey[Current]()


def current_run(item: pytest.Item, caller: str) -> Run:
    if CURRENT not in item.stash:
        raise TimingUsageError(f"{caller} works only while an async test with @pytest.mark.timing_lab is running")
    return item.stash[CURRENT].run


def register_fixture_hook(config: pytest.Config) -> None:
    """Registered this late, the hook is outside those of pytest-asyncio and anyio, which then see a sync fixture."""
    if not config.pluginmanager.has_plugin(__name__):
        config.pluginmanager.register(sys.modules[__name__])


def refuse_unsuitable_fixtures(item: pytest.Function) -> None:
    """One that an earlier test has set up would get past the hook."""
    for fixture in internals.declared_fixtures(item):
        _refuse_if_unsuitable(fixture)


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _as_written(fixture: pytest.FixtureDef[Any]) -> Any:
    """pytest-asyncio 1.0 and anyio 4.4 swap an async fixture for good, for a sync one on a loop of their own."""
    function: Any = fixture.func
    if getattr(function, "__globals__", {}).get("__name__") in ("pytest_asyncio.plugin", "anyio.pytest_plugin"):
        return next(filter(_is_async, inspect.getclosurevars(function).nonlocals.values()), function)
    return function


def _is_ours(fixture: pytest.FixtureDef[Any], name: str) -> bool:
    return fixture.argname == name and fixture.func.__module__ == clock_fixtures.__name__


def _refuse_if_unsuitable(fixture: pytest.FixtureDef[Any]) -> None:
    if _is_ours(fixture, "fake_clock") or _is_ours(fixture, "ambient_clock"):
        raise TimingUsageError(
            f"{fixture.argname} can't be used with timing_lab, whose event loop is the clock: time.monotonic(), "
            "time.time(), datetime.now() and turn_clock all follow it"
        )
    if fixture.scope != "function" and _is_async(_as_written(fixture)):
        raise TimingUsageError(
            f"the async fixture {fixture.argname!r} has {fixture.scope} scope, but timing_lab gives each run a new "
            "event loop: make it function-scoped"
        )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    __tracebackhide__ = True
    current = internals.requesting_item(request).stash.get(CURRENT, None)
    if current is None:
        return (yield)
    run = current.run
    _refuse_if_unsuitable(fixturedef)
    if fixturedef.scope != "function":
        with run.clock.stepping_aside(), current.elders.adopting():
            return (yield)
    with pytest.MonkeyPatch.context() as patch:
        if _is_ours(fixturedef, "turn_clock"):
            patch.setattr(fixturedef, "func", lambda **_: TurnClock(ClockSource(run.clock)))
        elif fixturedef.argname == "subtests" and within(fixturedef.func.__module__, ("_pytest", "pytest_subtests")):
            patch.setattr(fixturedef, "func", lambda **_: _Subtests(run))
        elif _is_async(function := _as_written(fixturedef)):
            if function is not fixturedef.func:  # The swap added an argument.
                taken = inspect.signature(function).parameters
                patch.setattr(fixturedef, "argnames", tuple(name for name in fixturedef.argnames if name in taken))
            patch.setattr(fixturedef, "func", function)
            patch.setattr(fixturedef, "func", _on_loop(run, fixturedef.argname, internals.bound(fixturedef, request)))
        return (yield)


@attrs.frozen
class _Subtests:
    """pytest's own would report each subtest once a run, and keep its failure from the hunt."""

    _run: Run

    @contextmanager
    def test(self, msg: str | None = None, **values: object) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except (pytest.skip.Exception, pytest.xfail.Exception):
            pass
        except (Exception, pytest.fail.Exception) as error:
            names = [*([str(msg)] if msg else []), *(f"{name}={brief(value)}" for name, value in values.items())]
            self._run.fail(error, f"the subtest [{', '.join(names)}] raised ")


def _on_loop(run: Run, name: str, function: Callable[..., Any]) -> Callable[..., Iterator[Any]]:
    async def as_generator(**arguments: Any) -> AsyncGenerator[Any]:
        __tracebackhide__ = True
        yield await function(**arguments)

    def synchronous(**arguments: Any) -> Iterator[Any]:
        __tracebackhide__ = True
        if run.loop.is_running():
            raise TimingUsageError(
                f"the async fixture {name!r} can't be set up from a running loop: make it an argument"
            )
        yield from run.fixture(name, (function if inspect.isasyncgenfunction(function) else as_generator)(**arguments))

    return synchronous
