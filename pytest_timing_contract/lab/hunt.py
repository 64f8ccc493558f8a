"""Which runs to make: every seed, then the stock loop; or, at the first failure, what it takes to explain it."""

from collections.abc import Callable, Iterable
from itertools import zip_longest

import attrs

from .clock import SECOND_NS
from .options import LabOptions
from .records import Plan, Result
from .schedule import OVERSHOOT_NS, plan
from .verdicts import Comparer, Comparison

PUNCTUAL = Plan(side="lab")


@attrs.frozen(kw_only=True)
class Find:
    """A run that failed, and what the stock loop had to say."""

    run: Result
    punctual: Result
    replay: Result | None = None
    reproduced: bool = False
    unconfirmed: str | None = None
    """Why there was no replay."""


class Hunt:
    """`comparison` and `find` are kept up to date, so that what was found survives a skip or Ctrl-C in a later run."""

    def __init__(self, execute: Callable[[Plan], Result], options: LabOptions, comparer: Comparer) -> None:
        self.comparison: Comparison | None = None
        self.find: Find | None = None
        self.not_live: str | None = None
        self._execute = execute
        self._options = options
        self._compare = comparer.compare

    def run(self, late_seeds: Iterable[int]) -> None:
        __tracebackhide__ = True
        punctual = self._execute(PUNCTUAL)
        if self._compare([punctual], 0).faults:
            return self._confirm(punctual, punctual)
        most_steps = 2_000_000 + 4 * punctual.survey.steps
        for seed in late_seeds:
            stalls = plan(seed, punctual.survey, self._options.window_ns)
            run = self._execute(Plan(side="lab", seed=seed, stalls=stalls, most_steps=most_steps))
            if self._compare([punctual, run], seed).faults:
                return self._confirm(punctual, run)
        if self._options.live and (reason := self._too_long(punctual)):
            self.not_live = f"not run live: {reason}"
        runs = [punctual]
        for _ in range(0 if self.not_live else self._options.live):
            runs.append(run := self._execute(Plan(side="live", most_steps=most_steps)))
            if self.find is None and self._compare([punctual, run], 0).faults:
                self.find = Find(run=run, punctual=punctual)
            if self.find:
                self.comparison = self._compare(runs, 0)
        self.comparison = self._compare(runs, 0, self.not_live)
        return None

    def _too_long(self, run: Result) -> str | None:
        if run.terminal_outcome == "livelock":
            return "the scenario does not end"
        elapsed_s, limit_s = run.elapsed_ns / SECOND_NS, self._options.live_limit_s
        # The microseconds that turns cost don't make a scenario of exactly the limit too long.
        if round(elapsed_s - sum(delay.late_ns for delay in run.delays) / SECOND_NS, 2) <= limit_s:
            return None
        return f"the scenario takes {elapsed_s:,.2f} virtual seconds, which is over live_limit_s={limit_s:g}"

    def _confirm(self, punctual: Result, run: Result) -> None:
        __tracebackhide__ = True
        self._leave_unconfirmed(punctual, run, "the test was stopped first")
        symptoms = self._symptoms(punctual, run)
        run = self._cut_down(punctual, run)
        if reason := self._too_long(run) if self._options.live else "the marker says live=0":
            return self._leave_unconfirmed(punctual, run, reason)
        replay = self._execute(attrs.evolve(run.plan, side="live", replay=True))
        reproduced = self._symptoms(punctual, replay) == symptoms
        self.find = Find(run=run, punctual=punctual, replay=replay, reproduced=reproduced)
        runs = [punctual, replay] if reproduced or run is punctual else [punctual, replay, run]
        self.comparison = self._compare(runs, run.plan.seed)
        return None

    def _cut_down(self, punctual: Result, run: Result) -> Result:
        """Drop each stall that doesn't matter, and end each of the rest at the first timer that does."""
        __tracebackhide__ = True
        symptoms = self._symptoms(punctual, run)
        for stall, delay in zip_longest(run.plan.stalls, run.delays):
            others = [other for other in run.plan.stalls if other != stall]
            lengths_ns = [gap_ns + OVERSHOOT_NS for gap_ns, _ in delay.overtaken] if delay else []
            shorter = [[attrs.evolve(stall, late_ns=late_ns)] for late_ns in lengths_ns if late_ns < stall.late_ns]
            for instead in ([], *shorter):
                trial = self._execute(attrs.evolve(run.plan, stalls=tuple(sorted(others + instead))))
                if self._symptoms(punctual, trial) == symptoms:
                    run = trial
                    break
        return run

    def _leave_unconfirmed(self, punctual: Result, run: Result, reason: str) -> None:
        self.find = Find(run=run, punctual=punctual, unconfirmed=reason)
        runs = [punctual] if run is punctual else [punctual, run]
        self.comparison = self._compare(runs, run.plan.seed, f"unconfirmed on the stock loop: {reason}")

    def _symptoms(self, punctual: Result, run: Result) -> object:
        """Equal for two runs that fail in the same way."""
        faults = self._compare([punctual, run] if run.plan.seed else [run], run.plan.seed).faults
        return faults, {failure.kind for failure in run.failures}, bool(run.leftovers), run.obligations
