"""A test's attempts, and the findings that stand after them. A rerun adds to the ledger and never clears it."""

import pytest

from ..findings import Finding
from ..report.model import CaseReport, finding_report, turn_report
from .attempt import Attempt
from .markers import Contract


def erasure(what_tried: str) -> Finding:
    return Finding(rule="noise-erases-mismatch", message=f"{what_tried}, but that can't clear this failure")


class Ledger:
    def __init__(self, item: pytest.Item, contract: Contract) -> None:
        self.item = item
        self.contract = contract
        self.attempts = [Attempt(item, contract, 1)]
        self.known_bug: str | None = None
        """The reason, if the test is declared always to fail, and did."""
        self.outcome = "interrupted"
        self.owed: dict[str, list[Finding]] = {}
        """By phase, the findings that its report must show."""

    @property
    def attempt(self) -> Attempt:
        return self.attempts[-1]

    def start_rerun(self) -> None:
        self.known_bug = None
        self.attempts.append(Attempt(self.item, self.contract, len(self.attempts) + 1))

    @property
    def takes_records(self) -> bool:
        return self.attempt.lent or "timing_lab" in self.contract.markers

    @property
    def blank(self) -> bool:
        """Whether there is nothing to judge or to tell, as is usual for a test that only takes a clock."""
        attempt = self.attempts[0]
        return not (
            self.contract.markers
            or len(self.attempts) > 1
            or attempt.emitted
            or attempt.by_example
            or attempt.own.findings
            or attempt.notes
        )

    @property
    def findings(self) -> list[Finding]:
        """Those of the latest attempt, and of each earlier one that can't be cleared."""
        findings: list[Finding] = []
        if self.blank:
            return findings
        for attempt in self._standing():
            earlier = set(findings)
            findings += [finding for finding in attempt.findings if finding not in earlier]
        return findings + self.erasures

    @property
    def erasures(self) -> list[Finding]:
        """A finding for each thing that tried to clear a hard failure."""
        failed = next(filter(self._failed_hard, self.attempts), None)
        if failed is None:
            return []
        tried = [
            f"{attempt.excuse} tried to excuse this test"
            for attempt in self.attempts
            # A failed `assert` is hard only as far as reruns go.
            if attempt.excuse and (attempt.hard or attempt.number > failed.number)
        ]
        if passed := next(filter(self._passed, self.attempts), None):
            how = "" if failed.hard else f" with {failed.assertion!r}"
            tried.append(f"attempt {failed.number} failed{how} and a rerun plugin got attempt {passed.number} to pass")
        return [erasure(what) for what in dict.fromkeys(tried)]

    def _failed_hard(self, attempt: Attempt) -> bool:
        return attempt.hard or bool(attempt.assertion and self.contract.markers)

    def _passed(self, attempt: Attempt) -> bool:
        if attempt.body_failed or attempt.skipped or attempt.findings:
            return False
        return attempt.torn_down or not any(other.failed_in_teardown for other in self.attempts)

    def _standing(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt is self.attempt or self._failed_hard(attempt)]

    def report(self, *, full: bool) -> CaseReport:
        """With `full`, it holds every observation and timeline as well as the outcomes."""
        findings = self.findings
        judged = [(attempt, judgement) for attempt in self._standing() for judgement in attempt.judgements]
        waived = {
            rule for attempt in self.attempts for part in (*attempt.judgements, attempt.own) for rule in part.waived
        }
        waivers = self.contract.waivers
        return {
            "nodeid": self.item.nodeid,
            "outcome": self.outcome,
            "attempts": len(self.attempts),
            "known_bug": self.known_bug,
            "notes": list(dict.fromkeys(self.attempt.notes)),
            "story": next((attempt.story for attempt in self._standing() if attempt.story), []),
            "findings": [finding_report(finding) for finding in findings],
            "verdicts": [
                {**verdict.to_json(full=full), "test_attempt": attempt.number}
                for attempt, judgement in judged
                for verdict in judgement.verdicts
            ],
            "turns": [
                {
                    **turn_report(turn.check, [f for f in turn.findings if f.rule not in waivers], full=full),
                    "source": turn.source,
                    "index": index,
                    "test_attempt": attempt.number,
                }
                for attempt, judgement in judged
                for index, turn in enumerate(judgement.turns)
            ],
            "waivers": [{"rule": rule, "reason": reason, "used": rule in waived} for rule, reason in waivers.items()],
        }
