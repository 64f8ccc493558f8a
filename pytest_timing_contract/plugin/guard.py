"""Runs the host-clock guard, or the ambient clock, for one test."""

import re
import threading
from collections.abc import Generator, Iterable
from functools import cache
from pathlib import Path

import pytest

from ..clocks import FakeClock
from ..findings import Finding
from ..intercept import core
from ..intercept.ambient import Ambient
from ..intercept.guard import Guard
from ..intercept.project import Project
from ..intercept.threads import Bystanders
from .attempt import Attempt

_UNUSED = Finding(
    rule="clock-unused", message="the test advanced its fake clock, but nothing read it or slept on it afterwards"
)


class Watch:
    """One attempt's interception, from the first clock fixture's set-up to its teardown."""

    def __init__(self, attempt: Attempt, guard: Guard, bystanders: Bystanders) -> None:
        self.attempt = attempt
        self._guard = guard
        self._bystanders = bystanders
        self._ambient: Ambient | None = None
        self._moved_in_vain = self._moved_and_read = False

    def make_ambient(self, clock: FakeClock, request: pytest.FixtureRequest) -> None:
        self._ambient = Ambient(clock, bystanders=self._bystanders)
        request.addfinalizer(self._ambient.stop)
        self._ambient.start()

    def start(self) -> None:
        self._guard.watch()

    def stop(self, *, completed: bool) -> list[Finding]:
        findings = self._guard.findings()
        interceptor = self._ambient or self._guard
        interceptor.look_for_obstacles()
        who = "ambient_clock could not answer" if self._ambient else "the host-clock guard could not see"
        for note in (f"{who} every read: {obstacle}" for obstacle in interceptor.obstacles):
            if note not in self.attempt.notes:
                self.attempt.notes.append(note)
        if self._ambient:
            return []
        if clock := self.attempt.clock:
            self._moved_in_vain |= completed and clock.unused
            self._moved_and_read |= clock.advanced and not clock.unused
        return findings if self.attempt.by_example else findings + self.unused()

    def tidy(self) -> None:
        """After every fixture's teardown: undoing a patch that was made on top of ours brings ours back."""
        if self._ambient:
            self._ambient.stop()
        self._guard.stop()
        core.tidy()

    def unused(self) -> list[Finding]:
        """Some of a property's examples may well only advance the clock. One that also reads it shows it is in use."""
        return [_UNUSED] if self._moved_in_vain and not self._moved_and_read else []


class Watches:
    """A plugin that is registered when a test first asks for a clock."""

    NAME = "timing_contract.watches"

    def __init__(self, session: pytest.Session) -> None:
        config = session.config
        self._session = session
        self._ignore = _words(config.getini("timing_guard_ignore"))
        self._project = Project(
            config.rootpath,
            packages=[name.replace("-", "_") for name in _words(config.getini("timing_guard_packages"))],
            is_test_module=self._is_test_module,
        )
        self._collected = cache(lambda: {item.path for item in session.items if isinstance(item, pytest.Function)})
        self._open: dict[pytest.Item, Watch] = {}
        self._untidy: list[Watch] = []

    def open(self, attempt: Attempt, request: pytest.FixtureRequest, older: Iterable[threading.Thread]) -> Watch:
        item = attempt.item
        if item not in self._open:
            bystanders = Bystanders(older)
            guard = Guard(self._project, ignore=self._ignore, bystanders=bystanders)
            self._open[item] = Watch(attempt, guard, bystanders)
            self._untidy.append(self._open[item])

            def close() -> None:
                del self._open[item]
                guard.stop()

            request.addfinalizer(close)
            guard.start()
            attempt.watch(self._open[item])
        return self._open[item]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield
        if (watch := self._open.get(item)) and watch.attempt.by_example:
            watch.attempt.own.add(watch.unused())

    def pytest_runtest_logfinish(self) -> None:
        while self._untidy:
            self._untidy.pop().tidy()

    def pytest_unconfigure(self) -> None:
        self.pytest_runtest_logfinish()  # An interrupted test has none of its own.

    def _is_test_module(self, path: Path) -> bool:
        patterns = self._session.config.getini("python_files")
        # With `python_files = *.py` every module matches, and only those with tests in them are test modules.
        named = any(path.match(pattern) for pattern in patterns if pattern not in ("*", "*.py"))
        return named or path in self._collected()


def watches_of(session: pytest.Session) -> Watches:
    plugins = session.config.pluginmanager
    if not plugins.has_plugin(Watches.NAME):
        plugins.register(Watches(session), Watches.NAME)
    watches = plugins.get_plugin(Watches.NAME)
    assert isinstance(watches, Watches)
    return watches


def _words(entries: list[str]) -> list[str]:
    return re.findall(r"[^\s,]+", " ".join(entries))
