"""Gives each mutant the verdict that editing its file and running the suite would give.

The whole suite in a fresh interpreter is that very thing, and settles whatever the two short cuts leave in doubt.
One is to a kill: a few tests that pass without the mutant and fail with it. The other is the whole suite in a fork.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from types import CodeType, TracebackType

from ..report.model import MutantReport
from ..usage import TimingUsageError
from .bench import Bench, Outcome, Suite
from .mutants import Mutant, probed
from .processes import Groups

_SLOW_TEST_S = 0.1


class Runner:
    def __init__(self, mutants: Sequence[Mutant], suite: Suite, *, jobs: int) -> None:
        self._mutants, self._suite = mutants, suite
        self._jobs = min(jobs, len(mutants))
        self._probed = _probed(mutants)
        self._benches: list[Bench] = []
        self.notes: list[str] = []

    def __enter__(self) -> "Runner":
        self._groups = Groups()
        self._pool = ThreadPoolExecutor(self._jobs, thread_name_prefix="timing-mutate")
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._groups.stopped = True
        try:
            self._pool.shutdown(cancel_futures=True)
            self._close_benches()
        finally:
            self._groups.close()

    def _close_benches(self) -> None:
        closing = [threading.Thread(target=bench.close) for bench in self._benches]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join()

    def verdicts(self) -> Iterator[tuple[int, MutantReport]]:
        """Each mutant's number and verdict, as they come."""
        idle: SimpleQueue[Judge] = SimpleQueue()
        for judge in self._judges():
            idle.put(judge)

        def verdict(number: int) -> tuple[int, MutantReport]:
            judge = idle.get()
            try:
                return number, _report(self._mutants[number], judge.outcome(number, self._mutants[number]))
            finally:
                idle.put(judge)

        for done in as_completed([self._pool.submit(verdict, number) for number in range(len(self._mutants))]):
            yield done.result()

    def _judges(self) -> list["Judge"]:
        """Every job takes the survey at once, which shows whether the tests can run beside copies of themselves."""
        outcomes = self._survey(self._jobs, "job")
        if self._jobs > 1 and (failed := _first_failure(outcomes)):
            self._close_benches()
            outcomes = self._survey(1, "alone")
            if not _first_failure(outcomes):
                self.notes.append(
                    f"{failed.test or 'the suite'} fails beside a copy of itself, so one job ran at a time"
                )
        if failed := _first_failure(outcomes):
            raise _unsteady(failed)
        if not self._benches[0].survey.imported:
            self.notes.append("the tests imported none of these files: do they import an installed copy?")
        return list(map(Judge, self._benches))

    def _survey(self, jobs: int, name: str) -> list[Outcome]:
        self._benches = [Bench(self._suite, self._groups, f"{name}{job}") for job in range(jobs)]
        return list(self._pool.map(lambda bench: bench.take_survey(self._probed), self._benches))


class Judge:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._survey = bench, bench.survey
        self._order = {test: place for place, test in enumerate(self._survey.durations_s)}
        self._controls: dict[tuple[tuple[str, ...] | None, bool], Outcome] = {}

    def outcome(self, number: int, mutant: Mutant) -> Outcome | None:
        """`None` if nothing reaches the mutant."""
        if number not in self._survey.reached_outside_tests:
            if number not in self._survey.reached_by:
                return None
            for tests in self._rounds(self._survey.reached_by[number]):
                if kill := self._quick_kill(number, mutant, tests):
                    return kill
            if outcome := self._whole_suite_forked(number, mutant):
                return outcome
        return self._whole_suite_fresh(mutant)

    def _rounds(self, reaching: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """The quick tests that reach a mutant, then all that do, each time with those that set the scene for them."""
        survey = self._survey
        start_up_s = 0 if self._bench.forks else survey.overhead_s
        if start_up_s > survey.tests_s / 2:
            return  # A kill would take two starts, or else one and half of the suite on average.
        quick = [test for test in reaching if survey.durations_s[test] < _SLOW_TEST_S]
        for chosen in [quick, reaching] if 0 < len(quick) < len(reaching) else [reaching]:
            scene = {test for test in survey.leave_state if self._order[test] < self._order[chosen[-1]]}
            yield tuple(sorted(scene.union(chosen), key=self._order.__getitem__))

    def _quick_kill(self, number: int, mutant: Mutant, tests: tuple[str, ...]) -> Outcome | None:
        fork = self._bench.forks
        outcome = (self._bench.run_forked if fork else self._bench.run_fresh)(mutant, tests)
        if outcome.test not in tests or number in outcome.reached or fork != self._bench.forks:
            return None
        control = self._control(tests[: tests.index(outcome.test) + 1], fork)
        return outcome if control.result == "passed" else None

    def _whole_suite_forked(self, number: int, mutant: Mutant) -> Outcome | None:
        if not self._bench.forks:
            return None
        control = self._control(None, fork=True)  # Forks share files, so an earlier one may have changed the suite.
        if control.result != "passed" or control.loose_ends or number not in control.reached:
            return None
        outcome = self._bench.run_forked(mutant, None)
        sure = outcome.test or (outcome.result == "passed" and not outcome.loose_ends)
        return outcome if sure and number not in outcome.reached and self._bench.forks else None

    def _whole_suite_fresh(self, mutant: Mutant) -> Outcome:
        outcome = self._bench.run_fresh(mutant, None)
        if outcome.result == "passed" or (control := self._control(None, fork=False)).result == "passed":
            return outcome
        if not self._bench.close_nursery():
            raise _unsteady(control)
        del self._controls[None, False]
        return self._whole_suite_fresh(mutant)

    def _control(self, tests: tuple[str, ...] | None, fork: bool) -> Outcome:
        if (tests, fork) not in self._controls:
            self._controls[tests, fork] = (self._bench.run_forked if fork else self._bench.run_fresh)(None, tests)
        return self._controls[tests, fork]


def _probed(mutants: Sequence[Mutant]) -> Mapping[str, CodeType]:
    sites = defaultdict(list)
    for number, mutant in enumerate(mutants):
        sites[mutant.source].append((mutant.site, number))
    return {source.path: probed(source, sites[source]) for source in sites}


def _unsteady(failed: Outcome) -> TimingUsageError:
    return TimingUsageError(
        f"{failed.test or 'the suite'} passed, and then failed when run again with no mutant, so a failure would "
        f"prove nothing ({failed.message or 'it timed out'})"
    )


def _first_failure(outcomes: Sequence[Outcome]) -> Outcome | None:
    return next((outcome for outcome in outcomes if outcome.result != "passed"), None)


def _report(mutant: Mutant, outcome: Outcome | None) -> MutantReport:
    status = (
        {"passed": "survived", "failed": "killed", "timeout": "timeout"}[outcome.result] if outcome else "uncovered"
    )
    killed_by = None
    if outcome and outcome.result != "passed":
        killed_by = (outcome.test or "the session") + (f" ({', '.join(outcome.rules)})" if outcome.rules else "")
    return {
        "file": mutant.source.name,
        "line": mutant.edit.line,
        "operator": mutant.operator,
        "status": status,
        "killed_by": killed_by,
        "rules": list(outcome.rules) if outcome else [],
        "diff": mutant.source.diff(mutant.edit),
    }
