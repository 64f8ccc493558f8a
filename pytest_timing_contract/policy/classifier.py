"""From observations to verdicts."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..findings import Finding, TimingContractError, explain
from ..usage import TimingUsageError, brief
from .equality import difference
from .fields import (
    NOISE,
    PROVENANCE,
    QUALIFIED_TIME,
    SEMANTIC_TIME,
    UNSUPPORTED,
    Declarations,
    FieldClassHook,
    shared_declarations,
)
from .observation import Observation
from .run import Field
from .surface import Surface
from .trial import Trial
from .verdict import Verdict

_DEFAULT_SURFACE = Surface()
_WHY_NOT_COMPARED = {
    PROVENANCE: "kept for the record only",
    NOISE: "scheduling noise",
    QUALIFIED_TIME: "time is not compared in phase 1",
}


def classify(
    observations: Iterable[Observation], surface: Surface | None = None, *, field_class: FieldClassHook | None = None
) -> list[Verdict]:
    """One verdict for each (scenario, seed), in order of first appearance.

    `field_class` is asked for the class of each name that is neither built in nor declared, and may answer None.
    """
    if surface is not None and not isinstance(surface, Surface):
        raise TimingUsageError(f"surface must be a Surface, not {brief(surface)}")
    surface = surface or _DEFAULT_SURFACE
    groups: dict[tuple[Any, Any], list[Observation]] = {}
    if not isinstance(observations, Iterable):
        raise TimingUsageError(f"observations must be a list of Observation objects, not {brief(observations)}")
    for observation in observations:
        if not isinstance(observation, Observation):
            raise TimingUsageError(f"each observation must be an Observation(side, fields), not {brief(observation)}")
        groups.setdefault((observation.scenario, observation.seed), []).append(observation)
    declared = surface.fields
    declarations = Declarations(declared, field_class) if field_class else shared_declarations(tuple(declared.items()))
    return [_verdict(Trial(group, surface, declarations)) for group in groups.values()]


def assert_no_semantic_time_without_clock(
    observations: Iterable[Observation], surface: Surface | None = None
) -> list[Verdict]:
    """Run the whole classifier. Return the verdicts, or raise `TimingContractError` with every finding."""
    __tracebackhide__ = True
    verdicts = classify(observations, surface)
    if not verdicts:
        raise TimingContractError([Finding(rule="nothing-captured", message="there is no observation to judge.")])
    if findings := [finding for verdict in verdicts for finding in verdict.findings]:
        raise TimingContractError(findings, "\n".join(line for verdict in verdicts for line in _failure(verdict)))
    return verdicts


def _failure(verdict: Verdict) -> Iterator[str]:
    if verdict.findings:
        yield from explain((finding.rule, finding.message) for finding in verdict.findings)
        yield f"  verdict: {verdict.policy_class} (scenario {brief(verdict.scenario)}, seed {brief(verdict.seed)})"


def _verdict(trial: Trial) -> Verdict:
    reference, runs = trial.reference, trial.runs
    findings = trial.findings()
    differing = _differing_advisory(trial)
    noise_differs = NOISE in differing.values()
    notes = tuple(note for run in runs for value in run.notes for note in _flat(value))
    claims = {path: field for run in runs for path, field in run.claims.items()}
    return Verdict(
        policy_class=_policy_class(trial, findings, noise_differs),
        passed=not findings,
        findings=findings,
        scenario=reference.observation.scenario,
        seed=reference.observation.seed,
        phase=trial.surface.phase_in_force,
        family=trial.surface.family,
        semantically_equal=None if len(runs) == 1 else not trial.mismatching,
        time_policy_class=_time_policy_class(trial, claims, set(differing.values())),
        scheduler_noise_class=NOISE if noise_differs or notes else None,
        scenario_clock_id=reference.gates["scenario_clock_id"],
        clock_source=reference.gates["clock_source"],
        normalization_window=reference.gates["normalization_window"],
        suppression_reason="; ".join(_suppressions(trial, differing)) or None,
        rerun_decision=trial.rerun_decision(),
        nondeterminism_notes=notes or None,
        claims=_claim_reports(trial, claims) or None,
        attempts=tuple([run.observation for run in runs]),
        classes=tuple([run.classes for run in runs]),
    )


def _policy_class(trial: Trial, findings: tuple[Finding, ...], noise_differs: bool) -> str:
    if not findings:
        return "not_compared" if len(trial.runs) == 1 else "scheduler_noise_suspected" if noise_differs else "equal"
    lab, live = trial.sides["lab"], trial.sides["live"]
    if any(run.observation.breaks for run in live or lab):
        return "runtime_semantic_bug"
    if any(run.observation.breaks or run in trial.mismatching for run in lab):
        return "lab_model_or_mapping_bug"
    if trial.live_always_mismatches:
        return "runtime_semantic_bug"
    if trial.mismatching:
        return "irreproducible_divergence"
    if any(finding.hard for finding in findings):
        return "policy_violation"
    if any(finding.rule == "unsupported-claim" for finding in findings):
        return UNSUPPORTED
    return "insufficient_observability"


def _time_policy_class(trial: Trial, claims: dict[str, Field], differing: set[str]) -> str | None:
    if trial.rejected_claims and not trial.mismatched_claims:
        return UNSUPPORTED
    if classes := {claims[path].field_class for path in trial.mismatched_claims or claims}:
        return SEMANTIC_TIME if SEMANTIC_TIME in classes else QUALIFIED_TIME
    return PROVENANCE if differing - {NOISE} else NOISE if differing else None


def _differing_advisory(trial: Trial) -> dict[str, str]:
    """The class of each field that is never compared, and that is not the same in every run."""
    differing = {}
    ours = trial.reference.advisory
    for run in trial.runs:
        if run is not trial.reference:
            for path, field in {**ours, **run.advisory}.items():
                if path not in ours or path not in run.advisory or _differ(ours[path].value, field.value):
                    differing[path] = field.field_class
    return differing


def _differ(a: object, b: object) -> bool:
    if type(a) is type(b) in (str, int):
        return a != b
    return difference(a, b) is not None  # pragma: no mutate (a difference is never empty)


def _suppressions(trial: Trial, differing: dict[str, str]) -> Iterator[str]:
    for path, field_class in differing.items():
        yield f"{path} differs ({field_class}: {_WHY_NOT_COMPARED[field_class]})"
    for path in sorted(trial.rejected_claims):
        if _varies([run.claims[path].value if path in run.claims else None for run in trial.runs]):
            yield f"{path} differs (not admitted: see the findings)"
    for name in {name: None for run in trial.runs for name in run.unclassified}:
        if _varies([run.unclassified.get(name) for run in trial.runs]):
            yield f"{name} differs (it looks like time, and has no class)"


def _varies(values: list[Any]) -> bool:
    return any(difference(values[0], value) for value in values)


def _claim_reports(trial: Trial, claims: dict[str, Field]) -> tuple[dict[str, Any], ...]:
    runs = trial.runs
    suppressed = {path: f for run in runs for path, f in run.advisory.items() if f.field_class == QUALIFIED_TIME}
    reports = []
    for path, field in {**claims, **suppressed}.items():
        held = [run.claims.get(path) or run.advisory.get(path) for run in runs]
        decided = path in trial.mismatched_claims or path not in trial.rejected_claims
        reports.append(
            {
                "field": path,
                "class": field.field_class,
                "logical_deadline_id": trial.reference.gates["logical_deadline_id"],
                "values": [one and one.value for one in held],
                "capture_status": [one and run.capture_status(path, one) for run, one in zip(runs, held, strict=True)],
                "compared": path in claims and decided and len(runs) > 1,
            }
        )
    return tuple(reports)


def _flat(notes: Any) -> Iterator[Any]:
    if isinstance(notes, list | tuple | frozenset):
        for note in sorted(notes, key=repr) if isinstance(notes, frozenset) else notes:
            yield from _flat(note)
    elif notes not in (None, ""):
        yield notes
