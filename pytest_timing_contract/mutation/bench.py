"""One job's means of running tests: forks of a process that has collected them, and fresh interpreters."""

import marshal
import math
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType
from typing import Any, Literal

import attrs

from ..intercept.host import monotonic
from . import loader
from .mutants import Mutant
from .processes import Event, Groups, Worker

_PROBED = "probed"


@attrs.frozen(kw_only=True)
class Suite:
    """How to start the user's tests again."""

    worker: str
    """The module whose `main` runs them."""
    args: Callable[[Path], list[str]]
    """pytest's arguments, given a folder for the worker's own files."""
    cwd: Path
    env: Mapping[str, str]
    sys_path: Sequence[str]
    fork: bool


@attrs.frozen(kw_only=True)
class Outcome:
    result: Literal["passed", "failed", "timeout"]
    test: str | None = None
    """The one that failed, or was running at the end."""
    rules: Sequence[str] = ()
    message: str = ""
    reached: frozenset[int] = frozenset()
    """The mutants whose probes ran."""
    loose_ends: bool = False
    """A fork's tests passed, but the end of the session might not have."""


@attrs.frozen(kw_only=True)
class Survey:
    """What a run with no mutant shows. Mutants go by their numbers, and tests are in the order that they ran."""

    overhead_s: float
    """Starting, collecting and ending."""
    durations_s: Mapping[str, float]
    leave_state: frozenset[str]
    reached_by: Mapping[int, Sequence[str]]
    reached_outside_tests: frozenset[int]
    imported: bool
    modules: Sequence[tuple[str, str | None]]

    @property
    def tests_s(self) -> float:
        return sum(self.durations_s.values())


def limit_s(baseline_s: float) -> float:
    return 1 + 5 * baseline_s


class Bench:
    survey: Survey

    def __init__(self, suite: Suite, groups: Groups, name: str) -> None:
        self._suite, self._groups = suite, groups
        self._folder = groups.folder / name
        self._site = self._folder / "site"
        self._site.mkdir(parents=True)
        self._script = shutil.copyfile(loader.__file__, self._site / "sitecustomize.py")
        self._server: Worker | None = None
        """Has collected the tests."""
        self._nursery: Worker | None = None
        """Has imported pytest, and none of the user's code."""
        self._wants_nursery = suite.fork and hasattr(os, "fork")

    def take_survey(self, probed: Mapping[str, CodeType]) -> Outcome:
        """Run every test once on the probed code. Where it can fork, the process stays on to serve."""
        (self._site / _PROBED).write_bytes(marshal.dumps(dict(probed)))
        self._lay_out(None)
        started_s = monotonic()
        worker = self._server = self._start("survey", files=_PROBED)
        events = list(_events(worker, math.inf, math.inf))
        outcome = _outcome(events, worker)
        if outcome.result != "passed":
            return outcome
        elapsed_s = monotonic() - started_s
        self.survey = _survey(events, elapsed_s)
        if any(event.get("serves") for event in events):
            worker.ask(self.survey.modules)
            if ready := _ready(worker):  # What it has imported meanwhile may be under mutation.
                self.survey = _survey([*events, ready], elapsed_s)
                return outcome
        worker.close(gently=True)
        self._server = None
        return outcome

    @property
    def forks(self) -> bool:
        return self._server is not None and self._server.alive

    def run_forked(self, mutant: Mutant | None, tests: Sequence[str] | None) -> Outcome:
        """Run `tests`, or else the whole suite, as far as the first failure, in a fork that has collected them."""
        assert self._server is not None
        self._lay_out(mutant)
        lines = mutant and mutant.source.definition_around(mutant.edit)
        request = {"tests": tests, "mutated": mutant is not None, "lines": lines}
        return self._ask(self._server, request, limit_s(self.survey.tests_s))

    def run_fresh(self, mutant: Mutant | None, tests: Sequence[str] | None) -> Outcome:
        """The same, in an interpreter that imports the mutant as if its file had been edited."""
        self._lay_out(mutant)
        if self._wants_nursery:
            self._wants_nursery = False
            self._nursery = self._start("nursery", files=_PROBED, modules=self.survey.modules)
            if not _ready(self._nursery):
                self.close_nursery()
        if self._nursery and self._nursery.alive:
            return self._ask(self._nursery, {"tests": tests}, limit_s(self.survey.overhead_s))
        worker = self._start("fresh", files=loader.MUTANT_FILE, tests=tests and list(tests))
        try:
            return _outcome(
                list(_events(worker, limit_s(self.survey.overhead_s), limit_s(self.survey.tests_s))), worker
            )
        finally:
            worker.close()

    def close_nursery(self) -> bool:
        """From now on each fresh interpreter really is one. False if that was so already."""
        nursery, self._nursery = self._nursery, None
        if nursery is not None:
            nursery.close()
        return nursery is not None

    def close(self) -> None:
        self.close_nursery()
        if self._server is not None:
            self._server.close(gently=True)
        self._server = None

    def _ask(self, worker: Worker, request: object, overhead_limit_s: float) -> Outcome:
        worker.ask(request)
        events = list(_events(worker, overhead_limit_s, limit_s(self.survey.tests_s)))
        if not events or events[-1]["is"] != "ended":
            worker.end_fork()
        return _outcome(events, worker)

    def _lay_out(self, mutant: Mutant | None) -> None:
        files = {mutant.source.path: mutant.source.edited(mutant.edit)} if mutant else {}
        (self._site / loader.MUTANT_FILE).write_bytes(marshal.dumps(files))

    def _start(self, role: str, **details: Any) -> Worker:
        suite, folder = self._suite, self._folder / role
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        plan = {
            "worker": suite.worker,
            "args": suite.args(folder),
            "sys_path": list(suite.sys_path),
            "role": role,
            "fork": suite.fork,
            "tests": None,
            **details,
        }
        (folder / "plan").write_bytes(marshal.dumps(plan))
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]  # As multiprocessing does.
        command = [sys.executable, *flags, str(self._script), str(folder / "plan")]
        return Worker(self._groups, command, cwd=suite.cwd, env=suite.env, log=folder / "log")


def _ready(worker: Worker) -> Event | None:
    """Its word that it can fork, if it can."""
    event = worker.next_event(math.inf)
    return event if event and event.get("forks") else None


def _events(worker: Worker, overhead_limit_s: float, tests_limit_s: float) -> Iterator[Event]:
    """Up to the end of a run or of its time. The tests are timed apart, so that a fork and a fresh start agree."""
    deadline_s = monotonic() + overhead_limit_s
    while event := worker.next_event(deadline_s):
        yield event
        if event["is"] == "ended":
            return
        if event["is"] in ("collected", "ran"):
            deadline_s = event["at_s"] + (tests_limit_s if event["is"] == "collected" else overhead_limit_s)


def _outcome(events: Sequence[Event], worker: Worker) -> Outcome:
    last = {event["is"]: event for event in events}
    reached = frozenset(number for event in events for number in event.get("reached", ()))
    if failure := next((event for event in events if event["is"] == "failed"), None):
        test, rules, message = failure["test"], failure["rules"], failure["message"]
        return Outcome(result="failed", test=test, rules=rules, message=message, reached=reached)
    running = last["started"]["test"] if "started" in last and "ran" not in last else None
    if "ended" not in last:
        return Outcome(result="timeout", test=running, reached=reached)
    if last["ended"]["status"] == 0:
        return Outcome(result="passed", reached=reached, loose_ends=last.get("ran", {}).get("loose_ends", False))
    last_words = worker.log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    message = f"pytest ended with status {last['ended']['status']}: {last_words}"
    return Outcome(result="failed", test=running, message=message, reached=reached)


def _survey(events: Sequence[Event], elapsed_s: float) -> Survey:
    finished = [event for event in events if event["is"] == "finished"]
    others = [event for event in events if event["is"] != "finished"]
    started_s = {event["test"]: event["at_s"] for event in events if event["is"] == "started"}
    durations_s = {event["test"]: event["at_s"] - started_s[event["test"]] for event in finished}
    reached_by = defaultdict(list)
    for event in finished:
        for number in event["reached"]:
            reached_by[number].append(event["test"])
    return Survey(
        overhead_s=elapsed_s - sum(durations_s.values()),
        durations_s=durations_s,
        leave_state=frozenset(event["test"] for event in finished if event["leaves_state"]),
        reached_by=dict(reached_by),
        reached_outside_tests=frozenset(number for event in others for number in event.get("reached", ())),
        imported=any(event.get("imported") for event in events),
        modules=[module for event in others for module in event.get("modules", ())],
    )
