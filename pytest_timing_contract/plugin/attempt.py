"""One run of a test, from set-up to teardown. A rerun plugin makes several."""

import sys
from collections.abc import Iterator
from typing import Protocol

import pytest

from ..clocks import FakeClock
from ..findings import Finding, TimingContractError
from . import internals
from .judge import Judgement, judge
from .markers import Contract
from .timing import Records, Timing

_WAIT_FOR_TEARDOWN = ("unpaired", "nothing-captured")


class Watcher(Protocol):
    """Watches a test's body as it runs, or each of its examples."""

    def start(self) -> None: ...

    def stop(self, *, completed: bool) -> list[Finding]:
        """`completed` is false if the body was cut short, by a failure or a skip."""


class Attempt:
    def __init__(self, item: pytest.Item, contract: Contract, number: int) -> None:
        self.item = item
        self.contract = contract
        self.number = number
        self.records = Records()
        self.clock: FakeClock | None = None
        self.judgements: list[Judgement] = []
        """Of the records. Under Hypothesis, of the few examples that matter."""
        self.own = self.new_judgement()
        """Findings about the test as a whole."""
        self.lent = False
        """Whether the test has the `timing` fixture."""
        self.in_body = False
        self.torn_down = False
        self.by_example = False
        self.emitted = False
        self.body_failed = False
        self.skipped = False
        self.assertion: str | None = None
        self.excuse: str | None = None
        """What tried to end the test without a failure."""
        self.failed_in_teardown = False
        self.raised: TimingContractError | None = None
        """The last error that we raised ourselves, as opposed to one from the test."""
        self.notes: list[str] = []
        """For the summary: what could not be checked, and why."""
        self.story: list[str] = []
        """The lab's account of how the test failed."""
        self._watchers: list[Watcher] = []
        self._watching = False
        self._held = False
        self._records_seen = 0

    def lend_timing(self, request: pytest.FixtureRequest) -> Timing:
        self.lent = True
        self._held = internals.requested_by_fixture(request)
        return Timing(self.item, self.contract.surface, self.records)

    def run_on(self, clock: FakeClock) -> None:
        self.clock = clock
        self.own.on_fake_clock = True

    def watch(self, watcher: Watcher) -> None:
        self._watchers.append(watcher)
        if self._watching:  # The body itself asked for the fixture.
            watcher.start()

    def start_watching(self) -> None:
        self._watching = True
        for watcher in self._watchers:
            watcher.start()

    def stop_watching(self, *, completed: bool) -> list[Finding]:
        watchers, self._watching = self._watchers if self._watching else [], False
        return [finding for watcher in watchers for finding in watcher.stop(completed=completed)]

    def new_judgement(self) -> Judgement:
        return Judgement(contract=self.contract, on_fake_clock=self.clock is not None)

    def judge_records(self, judgement: Judgement) -> None:
        self.emitted |= bool(self.records)
        self._records_seen = len(self.records)
        judge(self.item, self.records, judgement)

    def due(self, judgement: Judgement) -> list[Finding]:
        """The findings that count now. A fixture that holds `timing` may yet supply what is missing."""
        if self.skipped and not self.hard:
            return []
        if self._held and not self.torn_down:
            return [finding for finding in judgement.findings if finding.rule not in _WAIT_FOR_TEARDOWN]
        return judgement.findings

    @property
    def findings(self) -> list[Finding]:
        return [finding for judgement in (*self.judgements, self.own) for finding in self.due(judgement)]

    @property
    def hard(self) -> bool:
        return self.own.hard or any(judgement.hard for judgement in self.judgements)

    def start_body(self) -> None:
        self.in_body = True
        if self.lent:
            fixtures = internals.active_fixtures(self.item).values()
            self._held |= any("timing" in fixture.argnames and fixture.argname != "timing" for fixture in fixtures)

    def end_subtest(self, error: BaseException | None) -> None:
        emitted_here, self._records_seen = len(self.records) > self._records_seen, len(self.records)
        if excuse := error and excuse_in(error):
            if emitted_here:
                self.judge_records(so_far := self.new_judgement())
                self.excuse = f"{excuse} in a subtest" if so_far.hard else self.excuse
        elif error:
            self._note_failure(error)

    def end_body(self, errors: list[BaseException]) -> None:
        """Also called when set-up fails or skips, since a fixture may have emitted records first."""
        self.in_body = False
        self.own.add(self.stop_watching(completed=not errors))
        for error in errors:
            if excuse := excuse_in(error):
                self.skipped, self.excuse = True, excuse
            else:
                self._note_failure(error)
        if self.records and not self.by_example:
            self._judge_all()
        if not self._held:
            self._require_records()

    def end_teardown(self, error: BaseException | None) -> None:
        if self.in_body:  # pytest-retry is about to run the test again, from within a subtest.
            self.end_body([])
        self.torn_down = self.records.closed = True
        if not (error or self.lent or self.records):
            return
        was_hard = self.hard
        if len(self.records) != self._records_seen:
            self._judge_all()
        if self._held:
            self._require_records()
        if error and (excuse := excuse_in(error)):
            self.excuse = excuse if self.hard and not was_hard else self.excuse
        elif error:
            self._adopt(error)
        self.failed_in_teardown = self.hard and not was_hard

    def _judge_all(self) -> None:
        # Hard findings only grow with the records, so judging again loses none; but an example's records are gone.
        kept = [judgement for judgement in self.judgements if self.by_example and judgement.hard]
        self.judgements = [*kept, self.new_judgement()]
        self.judge_records(self.judgements[-1])

    def _require_records(self) -> None:
        if not self.lent or self.emitted or self.body_failed or self.skipped:
            return
        if "timing" in internals.fixture_arguments(self.item) or "timing_surface" in self.contract.markers:
            message = "this test takes the timing fixture but gave it no record, so nothing was checked"
            self.own.add([Finding(rule="nothing-captured", message=message)])

    def _note_failure(self, error: BaseException) -> None:
        self.body_failed = True
        self._adopt(error)
        for leaf in leaves(error):
            if isinstance(leaf, AssertionError) and not isinstance(leaf, TimingContractError):
                self.assertion = self.assertion or str(leaf).partition("\n")[0] or "AssertionError"

    def _adopt(self, error: BaseException) -> None:
        """A direct call to an assertion just raises. If that ends the test, its findings are the test's."""
        known = {id(finding) for judgement in self.judgements for finding in judgement.findings}
        for leaf in leaves(error):
            if isinstance(leaf, TimingContractError):
                self.own.findings += [self.own.harden(f) for f in leaf.findings if id(f) not in known]


def leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


def excuse_in(error: BaseException) -> str | None:
    """Names the call behind `error`, if it is one that ends a test without failing it."""
    unittest = sys.modules.get("unittest")
    if isinstance(error, pytest.xfail.Exception):
        return "pytest.xfail()"
    if isinstance(error, pytest.exit.Exception):
        return "pytest.exit()"
    if isinstance(error, pytest.skip.Exception):
        # pytest turns skipTest() into its own exception while it handles unittest's.
        return "skipTest()" if unittest and isinstance(error.__context__, unittest.SkipTest) else "pytest.skip()"
    if unittest and isinstance(error, unittest.SkipTest):
        return "skipTest()"
    return None
