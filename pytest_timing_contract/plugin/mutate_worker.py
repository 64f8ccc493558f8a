"""The pytest session inside a worker of `--timing-mutate`. It runs what it is told to, and says what happens."""

import gc
import json
import os
import random
import sys
from collections.abc import Generator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from ..mutation.loader import Loader
from ..mutation.swap import Functions, can_fork
from . import internals
from .collector import ENTRY

# No worker may write the user's reports, wait at a prompt, or start workers of its own.
_OVERRIDES = {
    **dict.fromkeys(("timing_mutate", "timing_report", "timing_html", "xmlpath", "pastebin"), None),
    **dict.fromkeys(("htmlpath", "report_log", "allure_report_dir"), None),
    **dict.fromkeys(("usepdb", "trace", "json_report", "distload", "showlocals", "fulltrace"), False),
    "log_file": os.devnull,
    "numprocesses": 0,
    "maxfail": 1,
    "tbstyle": "no",
    "no_summary": True,
}
_SAFE_TO_IMPORT_EARLY = sys.stdlib_module_names | {"_pytest", "hypothesis", "pytest_timing_contract"}


def main(plan: dict[str, Any], loader: Loader, reached: set[int]) -> int:
    internals.load_unrewritten(loader.code)
    sys.argv[1:] = plan["args"]
    return pytest.main(plan["args"], plugins=[Worker(plan, loader, reached)])


class Worker:
    def __init__(self, plan: dict[str, Any], loader: Loader, reached: set[int]) -> None:
        self._plan, self._loader, self._reached = plan, loader, reached
        self._modules_file = Path(plan["folder"], "modules")
        self._rules: list[str] = []
        # The two pipes move aside, so that tests can neither read nor write them.
        self._requests, self._events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def _say(self, what: str, **details: object) -> None:
        self._events.write(b"\n" + json.dumps({"is": what, **details}).encode() + b"\n")
        self._events.flush()

    def _say_reached(self, what: str, **details: object) -> None:
        reached = [self._reached.pop() for _ in range(len(self._reached))]  # Threads may be adding to it.
        self._say(what, reached=reached, imported=bool(self._loader.loaded), **details)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update({name: value for name, value in _OVERRIDES.items() if name in config.option})
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        for item in session.items:
            _stop_at_first_failing_example(item)
        forks = self._plan["survey"] and self._plan["fork"] and can_fork()
        self._say_reached("collected", forks=forks)
        if not forks:
            _select(session, self._plan["tests"])
            return (yield)
        already_imported = set(sys.modules)
        if not self._serve(session):
            session.items = []
            return (yield)
        status = 1
        try:
            with suppress(session.Failed):
                yield
            internals.tear_down_session(session)
            if self._plan["survey"]:
                self._modules_file.write_text(
                    json.dumps([name for name in sys.modules if name not in already_imported])
                )
            status = int(bool(session.testsfailed))
        finally:
            os._exit(status)  # What the session set up before the fork is not the fork's to tear down.

    def _serve(self, session: pytest.Session) -> bool:
        """Returns true in each fork, whose tests it has selected, and then false once no more are wanted."""
        if self._fork():
            return True
        self._plan["survey"] = False
        self._warm_up()
        functions = Functions(self._loader)
        gc.freeze()  # Or each fork's first collection would touch, and so copy, every page.
        self._say_reached("collected", forks=can_fork())
        for request in self._requests:
            if self._fork():
                functions.swap()
                _select(session, json.loads(request))
                return True
        return False

    def _fork(self) -> bool:
        seeded = random.getstate()
        if pid := os.fork():
            self._say("ended", status=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            return False
        try:
            os.setpgid(0, 0)
            self._say("forked", group=os.getpid())
        except OSError:  # Nobody is listening, so nobody would end this process.
            os._exit(1)
        random.setstate(seeded)  # A fork seeds it afresh.
        return True

    def _warm_up(self) -> None:
        """Import once what each fork would. The user's own modules are left for their tests to import."""
        with suppress(FileNotFoundError):
            for name in json.loads(self._modules_file.read_text()):
                if name.partition(".")[0] in _SAFE_TO_IMPORT_EARLY and not name.endswith("__main__"):
                    with suppress(Exception):
                        import_module(name)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._say("started", test=item.nodeid)
        result = yield
        self._say_reached("finished", test=item.nodeid)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, object, object]:
        vars(item).pop("_hypothesis_failing_examples", None)  # Hypothesis would take a second to write a patch.
        findings = sys.modules.get("pytest_timing_contract.findings")
        raised = [call.excinfo.value] if call.excinfo else internals.unittest_errors(item)
        self._rules = [
            finding.rule
            for error in raised
            if findings and isinstance(error, findings.TimingContractError)
            for finding in error.findings
        ]
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.failed:
            findings = json.loads(getattr(report, ENTRY))[1]["findings"] if hasattr(report, ENTRY) else []
            rules = list(dict.fromkeys([finding["rule"] for finding in findings] + self._rules))
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message.partition("\n")[0] if crash else report.longreprtext.strip().rpartition("\n")[2]
            self._say("failed", test=report.nodeid, rules=rules, message=message)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.pytest_runtest_logreport(report)


def _select(session: pytest.Session, tests: Sequence[str] | None) -> None:
    if tests is not None:
        items = {item.nodeid: item for item in session.items}
        session.items = [items[test] for test in tests if test in items]


def _stop_at_first_failing_example(item: pytest.Item) -> None:
    """Shrinking would make a kill look like a hang, and a mutant's examples don't belong in the user's database."""
    test = getattr(item, "function", None)
    if given := getattr(test, "_hypothesis_internal_use_settings", None):
        from hypothesis import Phase, settings
        from hypothesis.database import ReadOnlyDatabase

        vars(test)["_hypothesis_internal_use_settings"] = settings(
            given,
            phases=set(given.phases) - {Phase.shrink, Phase.explain},
            report_multiple_bugs=False,
            database=given.database and ReadOnlyDatabase(given.database),
        )
