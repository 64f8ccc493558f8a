"""Gathers each test's entry, from this process or from xdist's workers, for the summary, the files and the exit."""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

from .wills import Wills, channel_to_controller

if TYPE_CHECKING:
    from ..report.model import MutationReport
    from ..report.summary import Tally

ENTRY = "timing_contract_entry"
"""The attribute of a pytest report that carries an entry."""


def wants_full_entries(config: pytest.Config) -> bool:
    return config.option.timing_report is not None or config.option.timing_html is not None


def collector_of(config: pytest.Config) -> Collector:
    return cast(Collector, config.pluginmanager.get_plugin(Collector.NAME))


class Collector:
    NAME = "timing_contract.collector"

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.in_worker = hasattr(config, "workerinput")
        self._to_controller = channel_to_controller(config)
        self._wills = Wills()
        self._json_path = _report_path(config, "--timing-report")
        self._html_path = _report_path(config, "--timing-html")
        self._tallies: dict[tuple[int, str], Tally] = {}
        self._entries: dict[tuple[int, str], str] = {}
        self._shown_failed: set[str] = set()
        self._lines: list[str] = []
        self._ctrl_c = False
        self.mutation: MutationReport | None = None

    def receive(self, text: str) -> None:
        from ..report.summary import tally

        position, entry = json.loads(text)
        key = position, entry["nodeid"]
        new, old = tally(entry, verbose=self._config.get_verbosity() > 0), self._tallies.get(key)
        if old and old.hard and not new.hard:
            return  # The test ran again in another process, which has no ledger of this one.
        self._tallies[key] = new
        if wants_full_entries(self._config):
            self._entries[key] = json.dumps(entry, allow_nan=False)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self._wills.revoke(report)
        if ENTRY in vars(report) and not self.in_worker:
            self.receive(vars(report).pop(ENTRY))  # pytest keeps every report until the end.
            if report.failed:
                self._shown_failed.add(report.nodeid)

    def receive_in_case(self, nodeid: str, text: str) -> None:
        """An entry that stands if the test's own reports never come."""
        if not self.in_worker:
            self.receive(text)
        elif self._to_controller:
            self._to_controller.send((nodeid, text))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._wills.listen_to(node)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        if entry := self._wills.execute(report):
            setattr(report, ENTRY, entry)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._ctrl_c = excinfo.type is KeyboardInterrupt

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for will in self._wills.unclaimed():
            self.receive(will)
        for path, write in ((self._json_path, self._write_json), (self._html_path, self._write_html)):
            if path is None or self.in_worker:
                continue
            from ..usage import TimingUsageError

            try:
                write(path, [self._entries[key] for key in sorted(self._entries)])
            except TimingUsageError as error:
                self._lines.append(f"ERROR: {error}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
            else:
                self._lines.append(f"report: {path}")

    def _write_json(self, path: Path, entries: list[str]) -> None:
        from ..report.files import write_atomically
        from ..report.json_file import json_parts

        write_atomically(path, json_parts(entries, self.mutation))

    def _write_html(self, path: Path, entries: list[str]) -> None:
        from ..report.html import write_test_page
        from ..report.summary import count_lines

        write_test_page(path, map(json.loads, entries), count_lines(list(self._tallies.values())), self.mutation)

    @pytest.hookimpl(specname="pytest_sessionfinish", wrapper=True, tryfirst=True)
    def pytest_sessionfinish_exit_status(self, session: pytest.Session) -> Generator[None]:
        """The last layer: whatever became of the reports, a hard finding exits 1."""
        try:
            return (yield)
        except pytest.exit.Exception as stop:
            stop.returncode = pytest.ExitCode.TESTS_FAILED if self.must_fail() else stop.returncode
            raise
        finally:
            if self.must_fail():
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def must_fail(self) -> bool:
        return not self._ctrl_c and any(tally.hard for tally in self._tallies.values())

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = self._lines
        if self._tallies:
            from ..report.summary import summary_lines

            lines = summary_lines([self._tallies[key] for key in sorted(self._tallies)], self._shown_failed) + lines
        if lines:
            terminalreporter.section("timing contract")
            for line in lines:
                terminalreporter.line(line)


def _report_path(config: pytest.Config, option: str) -> Path | None:
    given = config.getoption(option)
    if given is None:
        return None
    from ..report.files import check_writable
    from ..usage import TimingUsageError

    path: Path = config.invocation_params.dir / os.path.expanduser(given)
    try:
        check_writable(path)
    except TimingUsageError as error:
        raise pytest.UsageError(f"{option}: {error}") from None
    return path
