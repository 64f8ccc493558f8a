"""One job's means of running tests: forks of a process that has collected them, and fresh interpreters."""

import marshal
import math
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import CodeType
from typing import Literal

import attrs

from ..intercept.host import monotonic
from . import loader
from .mutants import Mutant
from .processes import Event, Groups, Worker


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
    elapsed_s: float
    test: str | None = None
    """The one that failed, or was running at the end."""
    rules: Sequence[str] = ()
    message: str = ""


@attrs.define(kw_only=True)
class Survey:
    """What a run with no mutant shows. Mutants go by their numbers."""

    start_up_s: float = 0
    durations_s: dict[str, float] = attrs.Factory(dict)
    reached_by: dict[int, list[str]] = attrs.Factory(lambda: defaultdict(list))
    reached_on_import: set[int] = attrs.Factory(set)
    imported: bool = False
    forks: bool = False

    def note(self, event: Event, elapsed_s: float) -> None:
        self.imported |= event.get("imported", False)
        if event["is"] == "collected":
            self.start_up_s = self.start_up_s or elapsed_s
            self.reached_on_import.update(event["reached"])
            self.forks = event["forks"]
        elif event["is"] == "finished":
            self.durations_s[event["test"]] = elapsed_s
            for number in event["reached"]:
                self.reached_by[number].append(event["test"])


class Bench:
    def __init__(self, suite: Suite, groups: Groups, name: str) -> None:
        self._suite, self._groups = suite, groups
        self._folder = groups.folder / name
        self._site = self._folder / "site"
        self._site.mkdir(parents=True)
        self._script = shutil.copyfile(loader.__file__, self._site / "sitecustomize.py")
        self._server: Worker | None = None
        self.survey = Survey()

    def take_survey(self, probed: Mapping[str, CodeType]) -> Outcome:
        """Run every test once on the probed code. Where it can fork, the process stays on to serve."""
        (self._site / "probed").write_bytes(marshal.dumps(dict(probed)))
        self._lay_out(None)
        started_s = monotonic()
        self._server = self._start("survey", files="probed", tests=None)
        outcome = self._follow(self._server, started_s, math.inf, self.survey)
        if self.survey.forks and outcome.result == "passed":
            event = self._server.next_event(math.inf)
            assert event is not None
            self.survey.forks = False
            self.survey.note(event, 0)
        return outcome

    @property
    def forks(self) -> bool:
        return self.survey.forks and self._server is not None and self._server.alive

    def run(self, mutant: Mutant | None, tests: Sequence[str] | None, *, limit_s: float, fork: bool) -> Outcome:
        """Run `tests` in that order, or else the whole suite, as far as the first failure."""
        self._lay_out(mutant)
        started_s = monotonic()
        if fork:
            assert self._server is not None
            self._server.ask(tests)
            return self._follow(self._server, started_s, limit_s)
        worker = self._start("fresh", files=loader.MUTANT_FILE, tests=tests)
        try:
            return self._follow(worker, started_s, limit_s)
        finally:
            worker.close()

    def close(self) -> None:
        if self._server is not None:
            self._server.close(gently=self.survey.forks)
            self._server = None

    def _lay_out(self, mutant: Mutant | None) -> None:
        files = {mutant.source.path: mutant.source.edited(mutant.edit)} if mutant else {}
        (self._site / loader.MUTANT_FILE).write_bytes(marshal.dumps(files))

    def _start(self, role: str, *, files: str, tests: Sequence[str] | None) -> Worker:
        suite, folder = self._suite, self._folder / role
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        plan = {
            "worker": suite.worker,
            "args": suite.args(folder),
            "sys_path": list(suite.sys_path),
            "folder": str(folder),
            "files": files,
            "tests": tests and list(tests),
            "survey": role == "survey",
            "fork": suite.fork,
        }
        (folder / "plan").write_bytes(marshal.dumps(plan))
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]  # As multiprocessing does.
        command = [sys.executable, *flags, str(self._script), str(folder / "plan")]
        return Worker(self._groups, command, cwd=suite.cwd, env=suite.env, log=folder / "log")

    def _follow(self, worker: Worker, started_s: float, limit_s: float, survey: Survey | None = None) -> Outcome:
        failure: Event | None = None
        test, last_s = None, started_s
        while (event := worker.next_event(started_s + limit_s)) and event["is"] != "ended":
            if survey:
                survey.note(event, event["at_s"] - last_s)
            if event["is"] == "failed":
                failure = failure or event
            else:
                test, last_s = event["test"] if event["is"] == "started" else None, event["at_s"]
        elapsed_s = monotonic() - started_s
        if event is None and worker is self._server:
            worker.end_fork()
        if failure:
            test, rules, message = failure["test"], failure["rules"], failure["message"]
            return Outcome(result="failed", elapsed_s=elapsed_s, test=test, rules=rules, message=message)
        if event is None:
            return Outcome(result="timeout", elapsed_s=elapsed_s, test=test)
        if event["status"] == 0:
            return Outcome(result="passed", elapsed_s=elapsed_s)
        last_words = worker.log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        message = f"pytest ended with status {event['status']}: {last_words}"
        return Outcome(result="failed", elapsed_s=elapsed_s, test=test, message=message)
