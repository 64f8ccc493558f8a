"""The clock fixtures. Every pytest run imports this module, so it imports the clocks only when a test asks."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import pytest

from ..intercept import host  # noqa: F401  It must load before a conftest.py can patch `time`.
from . import internals
from .runtest import open_ledger

if TYPE_CHECKING:
    from ..clocks import FakeClock, TurnClock
    from .guard import Watch

_FIXTURES = frozenset({"fake_clock", "turn_clock", "ambient_clock"})
_OLDER_THREADS = pytest.StashKey[list[threading.Thread]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("timing_guard_packages", "more packages whose host clock reads are findings", type="args")
    parser.addini("timing_guard_ignore", "patterns over module.function that may read the host clock", type="args")


def _takes_a_clock(item: pytest.Item) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def _takes_one_of_ours(item: pytest.Item) -> bool:
    """A user's own fixture of the same name switches nothing on."""
    fixtures = internals.declared_fixtures(item) if _takes_a_clock(item) and isinstance(item, pytest.Function) else []
    return any(fixture.func.__module__ == __name__ for fixture in fixtures)


def pytest_collection_finish(session: pytest.Session) -> None:
    if not session.config.option.collectonly and any(map(_takes_one_of_ours, session.items)):
        from ..intercept.core import search_early

        search_early()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if _takes_a_clock(item):
        item.stash[_OLDER_THREADS] = threading.enumerate()  # What the test's fixtures start is the test's.


@pytest.fixture
def fake_clock(request: pytest.FixtureRequest) -> FakeClock:
    """A FakeClock: it moves only when told to. The test fails if the project's code reads the host clock instead."""
    from ..clocks import FakeClock

    clock = FakeClock()
    _run_on(clock, request)
    return clock


@pytest.fixture
def turn_clock(request: pytest.FixtureRequest) -> TurnClock:
    """A TurnClock on the test's fake_clock."""
    from ..clocks import FakeClock, TurnClock

    source = request.getfixturevalue("fake_clock")
    if isinstance(source, FakeClock):  # It may come from the user's own fixture of that name.
        _run_on(source, request)
    return TurnClock(source)


@pytest.fixture
def ambient_clock(request: pytest.FixtureRequest) -> FakeClock:
    """The test's fake_clock, put behind time.time(), time.monotonic(), time.sleep(), datetime.now() and the rest."""
    from ..clocks import FakeClock
    from ..usage import TimingUsageError, brief

    clock = request.getfixturevalue("fake_clock")
    if not isinstance(clock, FakeClock):
        raise TimingUsageError(f"ambient_clock needs a FakeClock, but your own fake_clock fixture gave {brief(clock)}")
    _run_on(clock, request).make_ambient(clock, request)
    return clock


def _run_on(clock: FakeClock, request: pytest.FixtureRequest) -> Watch:
    from .guard import watches_of

    attempt = open_ledger(request.node).attempt
    attempt.run_on(clock)
    older = request.node.stash.get(_OLDER_THREADS, None) or threading.enumerate()
    return watches_of(request.session).open(attempt, request, older)
