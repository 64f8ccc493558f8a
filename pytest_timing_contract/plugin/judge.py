"""Runs the check hook on a test's records. This module is also the plugin with its two built-in implementations."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import cast

import attrs
import pytest

from ..findings import RULES, Finding
from ..policy import Observation, Surface, Verdict, classify
from ..policy.fields import CLASSES, PROVENANCE
from ..turns import Limits, TurnCheck, check_turn
from ..turns.trace_rules import TRACE_RESIDUAL_PCT, check_trace_turn
from ..turns.traces import TraceTurn
from ..usage import TimingUsageError, brief
from .markers import Contract
from .settings import settings_of
from .timing import Records, SubmittedTurn, classify_for

_FAKE_CLOCK_FLOOR_MS = 0.1
_TURN_RESIDUAL_PCT = Limits().max_residual_pct


@attrs.frozen(kw_only=True)
class JudgedTurn:
    check: TurnCheck
    findings: tuple[Finding, ...]
    source: str


@attrs.define(kw_only=True)
class Judgement:
    """The outcome for one set of records. It is filled in step by step, so a hook that raises loses nothing."""

    contract: Contract
    on_fake_clock: bool
    verdicts: list[Verdict] = attrs.Factory(list)
    turns: list[JudgedTurn] = attrs.Factory(list)
    findings: list[Finding] = attrs.Factory(list)
    waived: set[str] = attrs.Factory(set)

    @property
    def hard(self) -> bool:
        return any(finding.hard for finding in self.findings)

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.rule in self.contract.waivers:
                self.waived.add(finding.rule)
            else:
                self.findings.append(self.harden(finding))

    def harden(self, finding: Finding) -> Finding:
        """On the fake clock nothing is noise, so no turn finding can be."""
        rule = RULES.get(finding.rule)
        return attrs.evolve(finding, hard=True) if self.on_fake_clock and rule and rule.subject == "turn" else finding


_IN_PROGRESS = pytest.StashKey[tuple[Records, Judgement]]()


def judge(item: pytest.Item, records: Records, judgement: Judgement) -> None:
    if not records:
        return
    judgement.add(records.findings)
    if not item.config.pluginmanager.has_plugin(__name__):
        item.config.pluginmanager.register(sys.modules[__name__])
    item.stash[_IN_PROGRESS] = records, judgement
    try:
        from_lab = [observation for comparison in records.classified for observation in comparison.observations]
        results = item.ihook.pytest_timing_contract_check(
            item=item, records=[*from_lab, *records.observations, *(submitted.turn for submitted in records.turns)]
        )
        findings = [finding for result in results for finding in _checked(result)]
    except BaseException:
        judgement.add(finding for part in judgement.verdicts for finding in part.findings)
        judgement.add(finding for part in judgement.turns for finding in part.findings)
        raise
    finally:
        del item.stash[_IN_PROGRESS]
    judgement.add(findings)


def _checked(result: object) -> Iterable[Finding]:
    if isinstance(result, list | tuple) and all(isinstance(finding, Finding) for finding in result):
        return result
    raise TimingUsageError(f"pytest_timing_contract_check must return a list of Finding objects, not {brief(result)}")


@pytest.hookimpl(specname="pytest_timing_contract_check", tryfirst=True)
def pytest_timing_contract_check_observations(item: pytest.Item) -> list[Finding]:
    records, judgement = item.stash[_IN_PROGRESS]
    judgement.verdicts += [verdict for comparison in records.classified for verdict in comparison.verdicts]
    try:
        verdicts = classify_for(item, list(records.observations), judgement.contract.surface)
    except Exception:
        judgement.verdicts += _salvage(item, list(records.observations), judgement.contract.surface)
        raise
    for verdict in verdicts:
        trigger = records.rerun_triggers.get((verdict.scenario, verdict.seed))
        judgement.verdicts.append(attrs.evolve(verdict, rerun_trigger=trigger) if trigger else verdict)
    return [finding for verdict in judgement.verdicts for finding in verdict.findings]


def _salvage(item: pytest.Item, observations: list[Observation], surface: Surface) -> Iterator[Verdict]:
    """The hard failures that stand whatever a failing field-class hook would have said, or a wrong record meant."""

    def field_class(name: str) -> str | None:
        with suppress(Exception):
            if (answer := item.ihook.pytest_timing_contract_field_class(name=name)) in (None, *CLASSES):
                return cast("str | None", answer)
        return PROVENANCE

    groups = defaultdict(list)
    for observation in observations:
        groups[observation.scenario, observation.seed].append(observation)
    for group in groups.values():
        with suppress(TimingUsageError):
            [verdict] = classify(group, surface, field_class=field_class)
            if any(finding.hard for finding in verdict.findings):
                yield verdict


@pytest.hookimpl(specname="pytest_timing_contract_check", tryfirst=True)
def pytest_timing_contract_check_turns(item: pytest.Item) -> list[Finding]:
    records, judgement = item.stash[_IN_PROGRESS]
    first_schedules: dict[tuple[str, str], str] = {}
    for submitted in records.turns:
        check = _check(submitted, settings_of(item.config).max_residual_pct, judgement.on_fake_clock)
        findings = tuple(map(judgement.harden, check.findings))
        firsts = {first_schedules.setdefault((submitted.source, f.rule), submitted.schedule) for f in findings}
        if not findings or submitted.schedule in firsts:  # The lab would tell of the same fault once for each seed.
            source = submitted.source + submitted.schedule
            judgement.turns.append(JudgedTurn(check=check, findings=findings, source=source))
    return [finding for turn in judgement.turns for finding in turn.findings]


def _check(submitted: SubmittedTurn, ini_pct: float | None, on_fake_clock: bool) -> TurnCheck:
    turn, limits = submitted.turn, submitted.limits
    if submitted.default_percentage and not on_fake_clock:
        default_pct = TRACE_RESIDUAL_PCT if isinstance(turn, TraceTurn) else _TURN_RESIDUAL_PCT
        limits = attrs.evolve(limits, max_residual_pct=default_pct if ini_pct is None else ini_pct)
    if isinstance(turn, TraceTurn):
        return check_trace_turn(turn, limits)
    if limits.floor_ms is None and on_fake_clock:
        limits = attrs.evolve(limits, floor_ms=_FAKE_CLOCK_FLOOR_MS)
    return check_turn(turn, limits)
