"""Gives each mutant the verdict that editing its file and running the suite would give.

The whole suite in a fresh interpreter is that very thing, and it alone can say that a mutant survived. The rest is a
short cut to a kill: one test that passes by itself, and fails by itself once the mutant is in.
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


def limit_s(baseline_s: float) -> float:
    return 1 + 5 * baseline_s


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
            raise TimingUsageError(
                f"{failed.test or 'the suite'} passed, and then failed when run again with no mutant, so a failure "
                f"would prove nothing ({failed.message})"
            )
        if not self._benches[0].survey.imported:
            self.notes.append("the tests imported none of these files: do they import an installed copy?")
        return [Judge(bench, outcome.elapsed_s) for bench, outcome in zip(self._benches, outcomes, strict=True)]

    def _survey(self, jobs: int, name: str) -> list[Outcome]:
        self._benches = [Bench(self._suite, self._groups, f"{name}{job}") for job in range(jobs)]
        return list(self._pool.map(lambda bench: bench.take_survey(self._probed), self._benches))


class Judge:
    def __init__(self, bench: Bench, suite_s: float) -> None:
        self._bench, self._survey, self._suite_s = bench, bench.survey, suite_s
        self._alone: dict[tuple[str, bool], Outcome] = {}

    def outcome(self, number: int, mutant: Mutant) -> Outcome | None:
        """`None` if nothing reaches the mutant."""
        if number not in self._survey.reached_on_import:
            if number not in self._survey.reached_by:
                return None
            if kill := self._quick_kill(mutant, self._survey.reached_by[number]):
                return kill
        return self._bench.run(mutant, None, limit_s=limit_s(self._suite_s), fork=False)

    def _quick_kill(self, mutant: Mutant, tests: Sequence[str]) -> Outcome | None:
        fork, durations_s = self._bench.forks, self._survey.durations_s
        start_up_s = 0 if fork else self._survey.start_up_s
        if self._suite_s < 6 * start_up_s:
            return None  # Up to three starts would take longer than the half of the suite that a kill needs on average.
        tests = sorted(tests, key=lambda test: max(durations_s[test], _SLOW_TEST_S))
        allowed_s = limit_s(start_up_s + sum(durations_s[test] for test in tests))
        outcome = self._bench.run(mutant, tests, limit_s=allowed_s, fork=fork)
        if outcome.test not in durations_s:
            return None
        control = self._control(outcome.test, fork)
        if control.result != "passed":
            return None
        # By itself a test may take longer than it did in the suite, where others had set up its fixtures.
        hurried = outcome.result == "timeout" and allowed_s < 5 * control.elapsed_s
        if outcome.test != tests[0] or hurried:
            outcome = self._bench.run(mutant, [outcome.test], limit_s=limit_s(control.elapsed_s), fork=fork)
        return outcome if outcome.test and fork == self._bench.forks else None

    def _control(self, test: str, fork: bool) -> Outcome:
        if (test, fork) not in self._alone:
            self._alone[test, fork] = self._bench.run(None, [test], limit_s=limit_s(self._suite_s), fork=fork)
        return self._alone[test, fork]


def _probed(mutants: Sequence[Mutant]) -> Mapping[str, CodeType]:
    sites = defaultdict(list)
    for number, mutant in enumerate(mutants):
        sites[mutant.source].append((mutant.site, number))
    return {source.path: probed(source, sites[source]) for source in sites}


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
