"""Puts a test's findings on pytest's own reports: the outcome, the failure text, JUnit properties and our entry."""

import json
from types import TracebackType
from typing import Any, cast

import pytest

from ..findings import Finding, TimingContractError, printable
from ..report.model import CaseReport
from ..report.text import VERDICT_FIELDS, failure_text, plain
from ..usage import TimingUsageError
from . import internals
from .attempt import leaves
from .collector import ENTRY, collector_of, wants_full_entries
from .ledger import Ledger
from .phases import EXPECTED_FAILURE, expects_failure

_NOT_THE_USERS = ("pytest_timing_contract", "_pytest", "pluggy", "attr", "contextlib")


def settle(ledger: Ledger, call: pytest.CallInfo[None], report: pytest.TestReport, position: int) -> None:
    error = call.excinfo.value if call.excinfo else None
    owed = ledger.owed.pop(call.when, [])
    collector = collector_of(ledger.item.config)
    if collector.in_worker and call.when == "setup" and ledger.takes_records:
        collector.receive_in_case(ledger.item.nodeid, _encoded(ledger.report(full=False), position))
    if ledger.blank and not wants_full_entries(ledger.item.config):
        return
    _honour_known_bug(ledger, report, owed)
    if not report.failed and ledger.known_bug is None and any(finding.hard for finding in owed):
        owed += _keep_failed(ledger, report)
    if owed:
        _show(ledger, report, owed, error)
    _note_outcome(ledger, report)
    if call.when == "teardown" or owed:
        entry = ledger.report(full=wants_full_entries(ledger.item.config))
        setattr(report, ENTRY, _encoded(entry, position))
        if collector.in_worker and owed:
            collector.receive_in_case(ledger.item.nodeid, getattr(report, ENTRY))
        if call.when == "teardown" and ledger.item.config.getoption("xmlpath", None):
            report.user_properties += _junit_properties(entry)


def report_interrupted(ledger: Ledger, position: int) -> None:
    """No report will come for this test, but what it found must not be lost."""
    config = ledger.item.config
    ledger.outcome = "failed" if ledger.findings else "interrupted"
    entry = ledger.report(full=wants_full_entries(config))
    collector_of(config).receive_in_case(ledger.item.nodeid, _encoded(entry, position))


def _encoded(entry: CaseReport, position: int) -> str:
    """One string: xdist can carry only primitives, and no lone surrogates."""
    return json.dumps([position, entry])


def _honour_known_bug(ledger: Ledger, report: pytest.TestReport, owed: list[Finding]) -> None:
    """A strict `xfail` and `expectedFailure` say "it always fails", and hold for as long as it does."""
    if ledger.erasures or not (owed or (ledger.attempt.assertion and ledger.contract.markers)):
        return
    if hasattr(report, "wasxfail"):
        by_unittest = expects_failure(ledger.item) and report.when == "call"
        ledger.known_bug = EXPECTED_FAILURE if by_unittest else internals.strict_xfail_reason(ledger.item)


def _keep_failed(ledger: Ledger, report: pytest.TestReport) -> list[Finding]:
    """Undo whatever turned a failure into something else. Returns the finding that says what did."""
    before, xfailed = ledger.erasures, hasattr(report, "wasxfail")
    if not ledger.attempt.skipped and internals.strict_xfail_reason(ledger.item) is None:
        ledger.attempt.excuse = "xfail without strict=True" if xfailed else "another plugin"
    report.outcome = "failed"
    if xfailed:
        del report.wasxfail
    return [finding for finding in ledger.erasures if finding not in before]


def _show(ledger: Ledger, report: pytest.TestReport, owed: list[Finding], error: BaseException | None) -> None:
    attempt = ledger.attempt
    entry = ledger.report(full=False)
    own_traceback = error is not attempt.raised and (attempt.body_failed or not attempt.raised)
    if own_traceback and error and hasattr(report.longrepr, "addsection"):
        in_traceback = {
            (finding.rule, finding.message)
            for leaf in leaves(error)
            if isinstance(leaf, TimingContractError)
            for finding in leaf.findings
        }
        if rest := [finding for finding in owed if (finding.rule, finding.message) not in in_traceback]:
            report.longrepr.addsection("timing contract", failure_text(entry, rest))  # type: ignore[union-attr]
        return
    text = failure_text(entry, owed)
    if error and error is not attempt.raised and attempt.body_failed and not isinstance(error, TimingContractError):
        text += f"\n\nThe test also failed with {printable(repr(error))}"
    notes = getattr(error, "__notes__", []) if isinstance(error, TimingContractError) else []  # Hypothesis's example.
    gravest = max(owed, key=lambda finding: finding.hard)
    headline = printable(f"{gravest.rule}: {gravest.message}")
    report.longrepr = _without_traceback(ledger.item, "\n\n".join([text, *notes]), headline)


def hide_our_frames(item: pytest.Item, excinfo: pytest.ExceptionInfo[BaseException], report: pytest.TestReport) -> None:
    """A usage error is about the user's line, so the traceback ends there. For a marker there is no such line."""
    if not report.failed or item.config.getoption("fulltrace", False):
        return
    users_last, entry = None, cast("TracebackType | None", excinfo.tb)
    while entry:
        if entry.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USERS:
            users_last = entry
        entry = entry.tb_next
    message = str(excinfo.value)
    if users_last is None:
        report.longrepr = _without_traceback(item, message, message)
        return
    users_last.tb_next = None
    error = TimingUsageError(message).with_traceback(excinfo.tb)
    error.__notes__ = getattr(excinfo.value, "__notes__", [])
    report.longrepr = item.repr_failure(pytest.ExceptionInfo.from_exception(error))


def _without_traceback(item: pytest.Item, text: str, headline: str) -> Any:
    try:
        raise AssertionError(text)
    except AssertionError:
        longrepr = pytest.ExceptionInfo.from_current().getrepr(style="value", chain=False)
    assert longrepr.reprcrash is not None
    longrepr.reprcrash.path = str(item.path)
    longrepr.reprcrash.lineno = (item.location[1] or 0) + 1
    longrepr.reprcrash.message = headline
    return longrepr


def _note_outcome(ledger: Ledger, report: pytest.TestReport) -> None:
    if report.failed:
        failed = report.when == "call" or ledger.findings or (report.when == "teardown" and ledger.outcome == "failed")
        ledger.outcome = "failed" if failed else "error"
    elif report.when == "call" or (report.when == "setup" and report.skipped):
        if hasattr(report, "wasxfail"):
            ledger.outcome = "xfailed" if report.skipped else "xpassed"
        else:  # pytest fails a test for its subtests only later.
            ledger.outcome = "failed" if report.passed and ledger.attempt.body_failed else report.outcome


def _junit_properties(entry: CaseReport) -> list[tuple[str, object]]:
    names = ("policy_class", *VERDICT_FIELDS)
    values = ((name, plain(verdict[name])) for verdict in entry["verdicts"] for name in names)
    return [(name, value.encode(errors="backslashreplace").decode()) for name, value in values]  # For xdist.
