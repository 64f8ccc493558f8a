"""Turns runs into observations, for the one classifier."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from ..findings import Finding
from ..policy import Observation, Surface, Verdict
from .records import Result

Classify = Callable[[list[Observation], Surface], list[Verdict]]

_GATES = {
    "scenario_clock_id": "timing_lab",
    "clock_source": "virtualized",
    "logical_deadline_id": "scenario",
    "normalization_window": 0,
}
_SCHEDULE_RULES = ("hard-break", "semantic-mismatch", "time-mismatch")
_MOST_LISTED = 3


@attrs.frozen(kw_only=True)
class Comparison:
    observations: tuple[Observation, ...]
    verdicts: tuple[Verdict, ...]
    """The test's own, and then one for each deadline."""

    @property
    def faults(self) -> frozenset[tuple[object, str]]:
        """The findings that a schedule can cause. A wrong declaration is the same under every seed."""
        return frozenset(
            (verdict.scenario, finding.rule)
            for verdict in self.verdicts
            for finding in verdict.findings
            if finding.rule in _SCHEDULE_RULES
        )


class Comparer:
    def __init__(self, surface: Surface, classify: Classify, window_ms: float) -> None:
        self._surface = surface
        self._classify = classify
        self._window_ms = window_ms
        self._gates = {
            gate: ours if (given := getattr(surface, gate)) is None else given for gate, ours in _GATES.items()
        }

    def compare(self, runs: Sequence[Result], seed: int, note: str | None = None) -> Comparison:
        """The first of `runs` is the reference."""
        names = dict.fromkeys(name for run in runs for name, record in run.deadlines.items() if record.outcomes)
        notes = [note] if note else []
        parts = [self._whole(runs, seed, notes, has_deadlines=bool(names))]
        parts += [self._deadline(name, runs, seed, notes) for name in names]
        return Comparison(
            observations=tuple(observation for observations, _ in parts for observation in observations),
            verdicts=tuple(verdict for _, verdict in parts),
        )

    def _surface_for(self, runs: Sequence[Result], *, bare: bool, unsupported: bool = False) -> Surface:
        """A `bare` one leaves the gates to the records, so that it doesn't demand a claim of each."""
        changes: dict[str, Any] = dict.fromkeys(_GATES if bare else ())
        if unsupported:
            changes["fields"] = {**self._surface.fields, "timeout_outcome_class": "unsupported_time_surface"}
        return attrs.evolve(self._surface, sides=sorted({run.plan.side for run in runs}), **changes)

    def _whole(
        self, runs: Sequence[Result], seed: int, notes: list[str], *, has_deadlines: bool
    ) -> tuple[list[Observation], Verdict]:
        unobserved = dict.fromkeys((name for run in runs for name in run.facts), "(not observed)")
        gates = self._gates if unobserved and self._surface.phase_in_force > 1 else {}
        observations = [
            Observation(
                run.plan.side,
                {**_facts(run), **gates, **unobserved, **run.facts, **_noise(run, notes if run is runs[0] else [])},
                seed=seed,
            )
            for run in runs
        ]
        [verdict] = self._classify(observations, self._surface_for(runs, bare=has_deadlines))
        leftovers = [leftover for run in runs for leftover in run.leftovers]

        def reword(finding: Finding) -> str:
            field = finding.message.partition(" ")[0]
            if finding.rule != "hard-break" or field not in ("quiescent", "loser_drain"):
                return finding.message
            tasks = _listed(each.summary for each in leftovers if each.cancelled or field == "quiescent")
            return f"{finding.message} When the body ended, {tasks}."

        return observations, _reworded(verdict, reword)

    def _deadline(
        self, name: str, runs: Sequence[Result], seed: int, notes: list[str]
    ) -> tuple[list[Observation], Verdict]:
        runs = [run for run in runs if name in run.deadlines and run.deadlines[name].outcomes]
        unsupported = any(run.deadlines[name].met_outside_work for run in runs)
        observations = []
        for run in runs:
            record = run.deadlines[name]
            fields = {**self._gates, "logical_deadline_id": name, "timeout_outcome_class": record.outcome}
            if record.outcomes["pending"]:
                fields["unexpected_failure"] = f"the deadline {name!r} expired, and the work went on"
            elif runs[0].deadlines[name].unexpected and not unsupported:  # Otherwise it is a mismatch.
                fields["unexpected_failure"] = record.unexpected
            fields = {"unexpected_failure": None, **fields, **_noise(run, notes if run is runs[0] else [])}
            observations.append(Observation(run.plan.side, fields, scenario=name, seed=seed))
        [verdict] = self._classify(observations, self._surface_for(runs, bare=True, unsupported=unsupported))

        def reword(finding: Finding) -> str:
            if finding.rule == "time-mismatch":
                return (
                    f"the deadline {name!r} does not end alike in every run, so its margin is thinner than the window "
                    f"of {self._window_ms:g} ms. Widen it, or list each right outcome with expect={{...}}. "
                    + finding.message
                )
            if finding.rule == "unsupported-claim" and unsupported:
                work = _listed(kind for run in runs for kind in run.outside_work)
                return f"the deadline {name!r} was open during outside work ({work}), which only the host can time."
            if finding.rule == "unsupported-claim" and verdict.phase == 1:
                return f'the deadline {name!r} is a time claim, which needs phase 2: add timing_surface("timer").'
            return finding.message

        return observations, _reworded(verdict, reword)


def _facts(run: Result) -> dict[str, object]:
    return {
        "terminal_outcome": run.terminal_outcome,
        "unexpected_failure": _listed(failure.summary for failure in run.failures) or None,
        "quiescent": not run.leftovers,
        "loser_drain": "incomplete" if any(leftover.cancelled for leftover in run.leftovers) else "complete",
        "leaked_obligations": list(run.obligations),
    }


def _noise(run: Result, notes: list[str]) -> dict[str, object]:
    return {
        "schedule_hash": run.schedule_hash,
        "event_count": run.event_count,
        "wall_elapsed_ns": run.wall_elapsed_ns,
        "nondeterminism_notes": [*run.notes, *notes],
    }


def _listed(items: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(items))
    more = [f"and {len(distinct) - _MOST_LISTED:,} more"] if len(distinct) > _MOST_LISTED else []
    return "; ".join(distinct[:_MOST_LISTED] + more)


def _reworded(verdict: Verdict, reword: Callable[[Finding], str]) -> Verdict:
    """Adds what only the lab knows to the classifier's messages."""
    findings = tuple(attrs.evolve(finding, message=reword(finding)) for finding in verdict.findings)
    return attrs.evolve(verdict, findings=findings) if findings else verdict
