"""`--timing-mutate`. The session's own run is the baseline, and the mutants are tried when its last test is over."""

import os
import sys
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pytest

from ..findings import printable
from ..mutation.bench import Suite
from ..mutation.mutants import find_mutants
from ..mutation.operators import OPERATORS, Operator
from ..mutation.runner import Runner
from ..mutation.source import read_sources
from ..report.model import MutantReport, MutationReport
from ..report.mutants import count_line, diff_lines, is_missed, survivors_first, title
from ..report.totals import plural
from ..usage import TimingUsageError, brief
from .collector import collector_of

_LETTERS = {"killed": ".", "timeout": "T", "survived": "S", "uncovered": "U"}
_LETTERS_A_LINE = 60
_RED = "the baseline is not green, so no mutant was tried: make the tests pass first"


class Mutation:
    NAME = "timing_contract.mutation"

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._collector = collector_of(config)
        self._report: MutationReport = {"mutants": [], "error": _RED}
        self._notes: list[str] = []
        start = config.invocation_params.dir
        try:
            self._sources = read_sources(
                config.option.timing_mutate, base=start, test_files=config.getini("python_files")
            )
        except TimingUsageError as error:
            raise pytest.UsageError(printable(f"--timing-mutate: {error}")) from None
        self._suite = Suite(
            worker=f"{__package__}.mutate_worker",
            args=self._worker_args,
            cwd=start,
            env=dict(os.environ),  # Before any test has changed them.
            sys_path=list(map(str, sys.path)),
            fork=not config.option.timing_mutate_no_fork,
        )
        if not any(config.getoption(option, False) for option in ("collectonly", "setuponly", "setupplan")):
            self._collector.mutation = self._report

    def _worker_args(self, folder: Path) -> list[str]:
        """The user's own, and then those that pytest acts on before a plugin could override them."""
        ours = [f"--basetemp={folder / 'tmp'}", "-Wignore::pytest.PytestAssertRewriteWarning"]
        ours += ["--no-cov"] if "no_cov" in self._config.option else []
        ours += ["-o", f"cache_dir={folder / 'cache'}"] if "cacheclear" in self._config.option else []
        args = list(map(str, self._config.invocation_params.args))
        end = args.index("--") if "--" in args else len(args)
        return [*args[:end], *ours, *args[end:]]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        with self._noting_ctrl_c():
            result = yield
            if self._collector.mutation is None or session.testsfailed or self._collector.must_fail():
                return result
            if not session.testscollected:
                self._report["error"] = "no test was selected, so no mutant was tried"
                return result
            try:
                self._try_mutants()
            except TimingUsageError as error:
                self._report["error"] = str(error)
        if missed := sum(map(is_missed, self._report["mutants"])):
            session.shouldfail = f"the tests missed {plural(missed, 'timing mutant')}"
        return result

    @contextmanager
    def _noting_ctrl_c(self) -> Generator[None]:
        try:
            yield
        except KeyboardInterrupt as stop:
            if type(stop) is KeyboardInterrupt:  # pytest stops for collection errors with a subclass.
                self._report["error"] = "the run was interrupted, so not every mutant was tried"
            raise

    def _try_mutants(self) -> None:
        operators = self._operators()
        mutants = [mutant for source in self._sources for mutant in find_mutants(source, operators)]
        if not mutants:
            paths = ", ".join(self._config.option.timing_mutate)
            raise TimingUsageError(
                f"no mutants: there is nothing to mutate in {paths} ({plural(len(self._sources), 'Python file')}), "
                "so name the source that handles time"
            )
        verdicts: dict[int, MutantReport] = {}
        self._write(f"\n\ntrying {plural(len(mutants), 'timing mutant')}\n")
        try:
            with Runner(mutants, self._suite, jobs=self._config.option.timing_mutate_jobs or _cores()) as runner:
                self._notes = runner.notes
                for number, verdict in runner.verdicts():
                    verdicts[number] = verdict
                    self._show_progress(verdict, len(verdicts), len(mutants))
        finally:
            self._report["mutants"] = survivors_first(verdicts[number] for number in sorted(verdicts))
        self._report["error"] = None

    def _operators(self) -> dict[str, Operator]:
        operators = dict(OPERATORS)
        for added in self._config.hook.pytest_timing_contract_operators():
            if not isinstance(added, Mapping) or not all(type(k) is str and callable(v) for k, v in added.items()):
                raise TimingUsageError(
                    f"pytest_timing_contract_operators must return a dict of functions by name, not {brief(added)}"
                )
            if taken := operators.keys() & added.keys():
                raise TimingUsageError(f"there is already an operator named {min(taken)!r}: choose another name")
            operators.update(added)
        return operators

    def _show_progress(self, verdict: MutantReport, done: int, total: int) -> None:
        verbose = self._config.get_verbosity() > 0
        ends_line = verbose or done == total or done % _LETTERS_A_LINE == 0
        self._write(title(verdict) if verbose else _LETTERS[verdict["status"]])
        self._write(f" [{done}/{total}]\n" if ends_line else "")

    def _write(self, text: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write(text, flush=True)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._collector.mutation and (self._report["error"] or any(map(is_missed, self._report["mutants"]))):
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._collector.mutation is None:
            return
        terminalreporter.section("timing mutants")
        mutants = self._report["mutants"]
        for mutant in mutants:
            if mutant["status"] != "killed":
                terminalreporter.line(title(mutant), bold=True)
            if mutant["status"] == "survived":
                for line in diff_lines(mutant):
                    terminalreporter.line(line, green=line.startswith("+"), red=line.startswith("-"))
                terminalreporter.line("")
        for note in self._notes:
            terminalreporter.line(printable(note))
        if missed := any(map(is_missed, mutants)):
            terminalreporter.line(
                "fix: add a test that fails with each change. If one can make no difference, end its line with: "
                "# pragma: no mutate"
            )
        if mutants:
            terminalreporter.line(count_line(mutants), red=missed, green=not missed)
        if error := self._report["error"]:
            terminalreporter.line(printable(f"ERROR: --timing-mutate: {error}"), red=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
