"""The report model. It is made of JSON primitives alone, so it crosses processes and goes into files as it is."""

import math
from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from ..findings import Finding
from ..turns import Timeline, TurnCheck

FORMAT_VERSION = 1


class FindingReport(TypedDict):
    rule: str
    hard: bool
    message: str
    stretch_ms: NotRequired[list[float]]


class TurnReport(TypedDict):
    wall_ms: float | None
    head_ms: float | None
    generation_ms: float | None
    tool_union_ms: float | None
    tail_ms: float | None
    residual_ms: float | None
    findings: list[FindingReport]
    timeline: NotRequired[Timeline]
    source: NotRequired[str]
    index: NotRequired[int]
    test_attempt: NotRequired[int]
    harness: NotRequired[str]
    gated: NotRequired[bool]


VerdictReport = dict[str, Any]
"""What `Verdict.to_json` returns."""


class WaiverReport(TypedDict):
    rule: str
    reason: str
    used: bool


class CaseReport(TypedDict):
    """One test."""

    nodeid: str
    outcome: str
    attempts: int
    known_bug: str | None
    notes: list[str]
    story: list[str]
    findings: list[FindingReport]
    verdicts: list[VerdictReport]
    turns: list[TurnReport]
    waivers: list[WaiverReport]


class MutantReport(TypedDict):
    file: str
    line: int
    operator: str
    status: str
    killed_by: str | None
    rules: list[str]
    diff: str


class MutationReport(TypedDict):
    mutants: list[MutantReport]
    """Survivors first."""
    error: str | None
    """Why some or all were not tried."""


def finding_report(finding: Finding) -> FindingReport:
    report: FindingReport = {"rule": finding.rule, "hard": finding.hard, "message": finding.message}
    if finding.stretch_ms and all(map(math.isfinite, finding.stretch_ms)):
        report["stretch_ms"] = list(finding.stretch_ms)
    return report


def turn_report(check: TurnCheck, findings: Iterable[Finding], *, full: bool) -> TurnReport:
    """`findings` are those of `check` that count. A turn that has any gets its timeline, as all do with `full`."""
    buckets = check.buckets
    report: TurnReport = {
        "wall_ms": _finite(buckets.wall_ms),
        "head_ms": _finite(buckets.head_ms),
        "generation_ms": _finite(buckets.generation_ms),
        "tool_union_ms": _finite(buckets.tool_union_ms),
        "tail_ms": _finite(buckets.tail_ms),
        "residual_ms": _finite(buckets.residual_ms),
        "findings": [finding_report(finding) for finding in findings],
    }
    if full or report["findings"]:
        report["timeline"] = check.timeline()
    return report


def turn_marks(turn: TurnReport) -> list[tuple[str, float, float]]:
    """The rule, start and end of each finding that has a place."""
    return [(f["rule"], f["stretch_ms"][0], f["stretch_ms"][1]) for f in turn["findings"] if "stretch_ms" in f]


def _finite(ms: float | None) -> float | None:
    return ms if ms is not None and math.isfinite(ms) else None
