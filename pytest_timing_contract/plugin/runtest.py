"""The hooks around each test. For a test that doesn't use us they do nothing, and import nothing."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, cast

import pytest

from . import internals

if TYPE_CHECKING:
    from .ledger import Ledger

MARKERS = {
    "timing_phase": "(n): how far this test's time values are trusted, from 1 (not compared) to 4.",
    "timing_surface": "(family=None, **declarations): what kind of behaviour the test compares, on which clock, and "
    "what its fields mean.",
    "timing_exempt": "(*rules, reason): waive turn rules, clock rules or nothing-captured for this test.",
    "timing_lab": "(seeds=50, window_ms=20, live=1, live_limit_s=2, allow_tasks=()): run this async test under many "
    "schedules on virtual time, and then on the stock event loop.",
}

_LEDGER = pytest.StashKey["Ledger"]()


def open_ledger(item: pytest.Item) -> Ledger:
    if _LEDGER not in item.stash:
        from .ledger import Ledger
        from .markers import read_contract

        Scribe.of(item.config)
        item.stash[_LEDGER] = ledger = Ledger(item, read_contract(item))
        if getattr(item.config.pluginmanager.get_plugin(Referee.NAME), "in_plain_body", False):
            ledger.attempt.start_body()  # The body itself has asked for one of our fixtures.
            ledger.attempt.start_watching()
    return item.stash[_LEDGER]


class Referee:
    """Keeps a hard finding failed, in two layers; the exit status, in the collector, is the third.

    pytest-retry calls the three phases directly, so each phase raises for itself. `xfail` and unittest rewrite the
    report afterwards, so the `Scribe` then puts it right.
    """

    NAME = "timing_contract.referee"

    def __init__(self) -> None:
        self.in_plain_body = False
        """Whether a test is running that had not used us when it began."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            return (yield)
        except BaseException:
            if _LEDGER in item.stash:
                from .reporting import report_interrupted

                report_interrupted(item.stash[_LEDGER], Scribe.of(item.config).position(item))
            raise
        finally:
            if _LEDGER in item.stash:
                del item.stash[_LEDGER]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        if _LEDGER in item.stash:
            item.stash[_LEDGER].start_rerun()
        try:
            return (yield)
        except BaseException as error:
            _end_phase(item, "setup", error)
            raise

    @pytest.hookimpl(specname="pytest_runtest_setup")
    def pytest_runtest_setup_markers(self, item: pytest.Item) -> None:
        """After `skip` marks, and before any fixture: a wrong marker is an error of the test's set-up."""
        for node in item.iter_parents():
            for mark in node.own_markers:
                if mark.name in MARKERS:
                    open_ledger(item)
        if _LEDGER in item.stash and "timing_lab" in item.stash[_LEDGER].contract.markers:
            from .lab import take_over

            take_over(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            if _LEDGER in item.stash:
                from .phases import body

                with body(item.stash[_LEDGER]):
                    yield
            else:
                self.in_plain_body = True
                try:
                    yield
                finally:
                    self.in_plain_body = False
        except BaseException as error:
            _end_phase(item, "call", error)
            raise
        _end_phase(item, "call", None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            yield
        except BaseException as error:
            _end_phase(item, "teardown", error)
            raise
        _end_phase(item, "teardown", None)


class Scribe:
    """Puts each report right. Its hook runs three times a test, so it is registered only once there is a use for it."""

    NAME = "timing_contract.scribe"

    def __init__(self) -> None:
        self._positions: dict[pytest.Item, int] = {}

    @classmethod
    def of(cls, config: pytest.Config) -> Scribe:
        if not (scribe := config.pluginmanager.get_plugin(cls.NAME)):
            config.pluginmanager.register(scribe := cls(), cls.NAME)
        return cast(Scribe, scribe)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # A subtest's report. It is noted first, because pytest-retry reruns the whole test from within this hook.
        if of_subtest := _LEDGER in item.stash and item.stash[_LEDGER].attempt.in_body:
            item.stash[_LEDGER].attempt.end_subtest(call.excinfo.value if call.excinfo else None)
        report = yield
        if call.excinfo and _is_usage_error(call.excinfo.value):
            from .reporting import hide_our_frames

            hide_our_frames(item, call.excinfo, report)
        if _LEDGER in item.stash and not of_subtest:  # Records are the whole test's, so no subtest answers for them.
            from .reporting import settle

            settle(item.stash[_LEDGER], call, report, self.position(item))
        return report

    def position(self, item: pytest.Item) -> int:
        """Where the test stands in collection order, which is the same on every xdist worker."""
        self._positions = self._positions or {other: index for index, other in enumerate(item.session.items)}
        return self._positions.get(item, len(self._positions))


def _end_phase(item: pytest.Item, when: str, error: BaseException | None) -> None:
    __tracebackhide__ = True
    if _LEDGER in item.stash or ("pytest_timing_contract.findings" in sys.modules and _raised_hard(item, error)):
        from .phases import end_phase

        end_phase(open_ledger(item), when, error)
    elif error and _is_usage_error(error):
        Scribe.of(item.config)


def _is_usage_error(error: BaseException) -> bool:
    usage = sys.modules.get("pytest_timing_contract.usage")
    return usage is not None and isinstance(error, usage.TimingUsageError)


def _raised_hard(item: pytest.Item, error: BaseException | None) -> bool:
    """True of a test that has none of our fixtures or markers, but calls an assertion directly."""
    from ..findings import TimingContractError

    return any(
        isinstance(raised, TimingContractError) and any(finding.hard for finding in raised.findings)
        for raised in (error, *internals.unittest_errors(item))
    )
