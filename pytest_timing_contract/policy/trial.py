"""Judges all the attempts at one scenario and seed."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

from ..findings import Finding
from ..usage import brief
from .admission import admit
from .comparison import MISMATCHES, compare
from .equality import difference
from .fields import BUILT_IN, Declarations, is_demotion
from .observation import Observation
from .run import Run
from .surface import SIDES, Surface

_PASSING_CLASSES = ("equal", "scheduler_noise_suspected", "not_compared")
_BREAK_MEANINGS = {
    "loser_drain": "a task was cancelled, and had not finished when the run ended",
    "leaked_obligations": "something was taken, and never released",
    "quiescent": "work was still running when the run ended",
    "unexpected_failure": "the run failed",
}
_PROVISIONAL = " The verdict is provisional: one live run can't tell a steady bug from a race."
_MOST_PAIRED = 50


class Trial:
    """Every attempt is compared with the reference: the first lab attempt, or else the first live one."""

    def __init__(self, observations: list[Observation], surface: Surface, declarations: Declarations) -> None:
        self.surface = surface
        self.sides: dict[str, list[Run]] = {"lab": [], "live": []}
        self.runs: list[Run] = []
        several = len(observations) > len({observation.side for observation in observations})
        for observation in observations:
            side = self.sides[observation.side]
            name = f"{observation.side} run {len(side) + 1}" if several else f"the {observation.side} run"
            side.append(Run(observation, name, surface, declarations))
            self.runs.append(side[-1])
        self.reference = (self.sides["lab"] or self.sides["live"])[0]

        self.mismatching: set[Run] = set()
        self.mismatched_claims: set[str] = set()
        self.rejected_claims: set[str] = set()
        # Runs that break a rule in the same words share one finding, whose message has their names in the middle.
        self._faults: dict[tuple[str, str, str], list[Run]] = {}
        self._check_declarations()
        for side in self.sides.values():
            self._hold_window(side)
        for run in self.runs:
            self._check_alone(run)
        for run in self.runs:
            if run is not self.reference:
                self._compare(run)
        self._check_excuses()
        self._check_measured()

    @property
    def live_always_mismatches(self) -> bool:
        return all(self.sides.values()) and self.mismatching.issuperset(self.sides["live"])

    def findings(self) -> tuple[Finding, ...]:
        unconfirmed = len(self.runs) == 2 and self.live_always_mismatches
        provisional = unconfirmed and not any(run.observation.breaks for run in self.runs)
        return tuple(
            Finding(
                rule=rule, message=before + _names(runs) + after + _PROVISIONAL * (provisional and rule in MISMATCHES)
            )
            for (rule, before, after), runs in self._faults.items()
        )

    def rerun_decision(self) -> str:
        if all(len(side) < 2 for side in self.sides.values()):
            return "not_rerun"
        found = (fault for side in self.sides.values() for pair in _pairs(side) for fault in compare(*pair))
        return "rerun_disagreed" if any(fault.rule in MISMATCHES for fault in found) else "rerun_agreed"

    def _add(self, rule: str, before: str, run: Run | None = None, after: str = "") -> None:
        self._faults.setdefault((rule, before, after), []).extend([run] if run else [])

    def _check_declarations(self) -> None:
        for declared, field_class in self.surface.fields.items():
            if is_demotion(name := declared.rpartition(".")[2], field_class):
                self._add(
                    "illegal-demotion",
                    f"{declared} is declared {field_class}, which would weaken its built-in class, {BUILT_IN[name]}. "
                    "The declaration is ignored.",
                )

    def _hold_window(self, side: list[Run]) -> None:
        in_force, origin = self.surface.normalization_window, "was declared before the run"
        for run in side:
            window = run.gates["normalization_window"]
            if in_force is None:
                in_force, origin = window, f"was used in {run.name}"
            elif window is not None and difference(in_force, window):
                run.gates["normalization_window"] = in_force
                after = f", but {brief(in_force)} {origin}, and stays in force."
                self._add("window-changed", f"normalization_window is {brief(window)} in ", run, after)

    def _check_alone(self, run: Run) -> None:
        for name, path, value in run.observation.breaks:
            self._add("hard-break", f"{path} is {brief(value)} in ", run, f": {_BREAK_MEANINGS[name]}.")
        for name in run.unclassified:
            self._add(
                "unclassified-time",
                f"{name} looks like time, and nothing says if it should be compared. To keep it for the record, add "
                f'@pytest.mark.timing_surface(fields={{"{name}": "provenance_only_time"}}); for a configured value '
                'use "setting", and for a measurement to compare, "qualified_time".',
            )
        if run.claims:
            for path, (rule, reason) in admit(run, self.surface):
                self.rejected_claims.add(path)
                self._add(rule, f"{path}, in ", run, f", can't be compared: {reason}.")

    def _compare(self, run: Run) -> None:
        for fault in compare(self.reference, run):
            self._add(fault.rule, fault.before, run, fault.after)
            if fault.rule in MISMATCHES:
                self.mismatching.add(run)
            if fault.claim is not None:
                (self.mismatched_claims if fault.rule in MISMATCHES else self.rejected_claims).add(fault.claim)

    def _check_excuses(self) -> None:
        if not (self.mismatching or any(run.observation.breaks for run in self.runs)):
            return
        for run in self.runs:
            for name, value in _excuses(run.observation.fields):
                after = ", as if that excused this failure. Only the classifier decides what is noise."
                self._add("noise-erases-mismatch", f"{name} is {brief(value)} in ", run, after)

    def _check_measured(self) -> None:
        for side in self.surface.sides:
            if not self.sides[side]:
                other = SIDES[side == "lab"]
                self._add("unpaired", f"there is a {other} record, but no {side} one for the same scenario and seed.")
        if self._faults or any(run.admitted for run in self.runs):
            return
        if not any(run.has_semantic_value for run in self.runs):
            names = brief(list(self.reference.observation.fields))
            self._add("nothing-captured", f"none of the recorded fields, {names}, is compared, so nothing could fail.")
        elif self.surface.phase_in_force > 1 and self.surface.clock_gates:
            self._add(
                "nothing-captured",
                "the test declares a clock, but no record has a time value to compare on it, such as "
                "timeout_outcome_class or logical_elapsed_ticks.",
            )


def _excuses(fields: dict[Any, Any]) -> Iterator[tuple[str, object]]:
    if fields.get("suppression_reason") not in (None, ""):
        yield "suppression_reason", fields["suppression_reason"]
    if fields.get("policy_class") in _PASSING_CLASSES:
        yield "policy_class", fields["policy_class"]


def _pairs(side: list[Run]) -> Iterator[tuple[Run, Run]]:
    """Matching through a window is not transitive, so all pairs count. Past a point, that costs more than it tells."""
    yield from combinations(side[:_MOST_PAIRED], 2)
    for before, run in pairwise(side[_MOST_PAIRED - 1 :]):
        yield from ((side[0], run), (before, run))


def _names(runs: list[Run]) -> str:
    names = [run.name for run in runs[:3]] + [f"{len(runs) - 3} more"] * (len(runs) > 3)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
