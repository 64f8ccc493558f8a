"""The pytest session inside a worker of `--timing-mutate`. It runs what it is told to, and says what happens."""

import gc
import json
import os
import sys
import threading
import warnings
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import pytest

from ..mutation.channel import Channel, import_early, shared_modules
from ..mutation.leftovers import Leftovers
from ..mutation.loader import MUTANT_FILE, Loader
from ..mutation.swap import Functions, can_fork
from . import internals
from .collector import ENTRY, collector_of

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


def main(plan: dict[str, Any], loader: Loader, reached: set[int]) -> int:
    channel = Channel()
    if plan["role"] == "nursery" and not _serve_unstarted(plan, loader, channel):
        return 0
    internals.load_unrewritten(loader.code)
    sys.argv[1:] = plan["args"]
    return pytest.main(plan["args"], plugins=[Worker(plan, loader, reached, channel)])


def _serve_unstarted(plan: dict[str, Any], loader: Loader, channel: Channel) -> bool:
    """Returns true in each fork, which is a fresh interpreter but for having imported pytest and the like."""
    _warm_up(plan["modules"])
    gc.freeze()
    channel.say("ready", forks=can_fork() and not loader.loaded)
    for request in channel.requests():
        if channel.fork():
            plan.update(request)
            loader.read(MUTANT_FILE)
            return True
    return False


class Worker:
    def __init__(self, plan: dict[str, Any], loader: Loader, reached: set[int], channel: Channel) -> None:
        self._plan, self._loader, self._reached, self._channel = plan, loader, reached, channel
        self._leftovers = Leftovers() if plan["role"] == "survey" else None
        self._items: dict[str, pytest.Item] = {}
        self._shared: list[object] = []
        self._rules: list[str] = []

    def _say_reached(self, what: str, **details: object) -> None:
        reached = [self._reached.pop() for _ in range(len(self._reached))]  # Threads may be adding to it.
        self._channel.say(what, reached=reached, imported=bool(self._loader.loaded), **details)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update({name: value for name, value in _OVERRIDES.items() if name in config.option})
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        for item in session.items:
            _stop_at_first_failing_example(item)
            self._items[item.nodeid] = item
        forks = self._plan["role"] == "survey" and self._plan["fork"] and can_fork()
        self._say_reached("collected")
        if not forks:
            self._select(session)
            try:
                return (yield)
            finally:
                self._say_ran(serves=False)
        if not self._serve(session):
            session.items = []
            return (yield)
        status = 1
        try:
            with suppress(session.Failed):
                yield
            internals.tear_down_session(session)
            whole = self._plan["tests"] is None and not session.testsfailed
            self._say_ran(serves=True, loose_ends=whole and _has_loose_ends(session.config))
            status = int(bool(session.testsfailed))
        finally:
            os._exit(status)  # What the session set up before the fork is not the fork's to tear down.

    def _select(self, session: pytest.Session) -> None:
        if (tests := self._plan["tests"]) is not None:
            session.items = [self._items[test] for test in tests if test in self._items]

    def _say_ran(self, **details: object) -> None:
        self._say_reached("ran", modules=shared_modules() if self._leftovers else [], **details)

    def _serve(self, session: pytest.Session) -> bool:
        """Returns true in each fork, whose tests it has selected, and then false once no more are wanted."""
        if self._channel.fork():
            return True
        self._leftovers = None
        requests = self._channel.requests()
        _warm_up(next(requests, ()))
        for item in session.items:
            item.location  # noqa: B018  # It is cached.
        self._functions = Functions(self._loader)  # Were it a local, each fork would touch every function to free it.
        gc.freeze()  # Or each fork's first collection would touch, and so copy, every page.
        self._say_reached("ready", forks=can_fork())
        for request in requests:
            if self._channel.fork():
                self._plan.update(request)
                if request["mutated"]:
                    self._functions.swap(request["lines"])
                self._select(session)
                return True
        return False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._channel.say("started", test=item.nodeid)
        if not self._leftovers:
            return (yield)
        self._shared = [getattr(item, "module", None), *self._loader.modules()]
        self._leftovers.watch(self._shared)
        result = yield
        self._say_reached("finished", test=item.nodeid, leaves_state=self._leftovers.changed(self._shared))
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if self._leftovers:
            fixtures = [each for each in internals.active_fixtures(item).values() if each.scope != "function"]
            values = [each.cached_result[0] for each in fixtures if each.cached_result]
            self._leftovers.watch(values)
            self._shared += values

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, object, object]:
        vars(item).pop("_hypothesis_failing_examples", None)  # Hypothesis would take a second to write a patch.
        # Nobody reads the traceback, and filtering it takes longer than most tests. But pytest places a skip by it.
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            call.excinfo.traceback = call.excinfo.traceback[-1:]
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
            self._channel.say("failed", test=report.nodeid, rules=rules, message=message)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.pytest_runtest_logreport(report)


def _warm_up(modules: Sequence[tuple[str, str | None]]) -> None:
    """Do once what each fork would."""
    import_early(modules)
    if core := sys.modules.get("pytest_timing_contract.intercept.core"):
        with core.Interceptor():  # The first one searches every module for references to the host's clock.
            pass


def _has_loose_ends(config: pytest.Config) -> bool:
    """Whether the end of the session, which a fork leaves out, might yet fail or hang."""
    unraisable: list[object] = []
    sys.unraisablehook = unraisable.append
    with warnings.catch_warnings(action="error"):
        gc.collect()
    hooks = config.hook.pytest_sessionfinish, config.hook.pytest_unconfigure
    installed = [getattr(plugin, "__name__", "") for plugin, _ in config.pluginmanager.list_plugin_distinfo()]
    known = {name.partition(".")[0] for name in ("_pytest", __name__, *installed)}
    return (
        bool(unraisable)
        or any(not thread.daemon for thread in threading.enumerate() if thread is not threading.current_thread())
        or not {each.function.__module__.partition(".")[0] for hook in hooks for each in hook.get_hookimpls()} <= known
        or collector_of(config).must_fail()
    )


def _stop_at_first_failing_example(item: pytest.Item) -> None:
    """Shrinking would make a kill look like a hang, and a mutant's examples don't belong in the user's database."""
    test = getattr(item, "function", None)
    if given := getattr(test, "_hypothesis_internal_use_settings", None):
        vars(test)["_hypothesis_internal_use_settings"] = _without_shrinking(given)
    elif hasattr(test, "_hypothesis_state_machine_class") and (case := getattr(item, "cls", None)):
        case.settings = _without_shrinking(case.settings)


def _without_shrinking(given: Any) -> object:
    from hypothesis import Phase, settings
    from hypothesis.database import ReadOnlyDatabase

    return settings(
        given,
        phases=set(given.phases) - {Phase.shrink, Phase.explain},
        report_multiple_bugs=False,
        database=given.database and ReadOnlyDatabase(given.database),
    )
