"""Judges recorded runs, file by file. It keeps totals alone, so memory doesn't grow with the number of files."""

from collections import Counter
from collections.abc import Iterator

import attrs

from .findings import Finding
from .readers.recording import read_recording
from .readers.sources import Source
from .report.model import TurnReport, turn_report
from .report.totals import Totals
from .turns import Limits, TurnCheck, TurnRecord, check_turn
from .turns.trace_rules import TRACE_RESIDUAL_PCT, check_trace_turn
from .turns.traces import TraceTurn
from .usage import TimingUsageError

_SPARED_WHEN_SHORT = ("identity", "coverage")
_OLD_FILE = " coder-eval wrote no head or tail before its release 0.12.2."


@attrs.frozen(kw_only=True)
class GateOptions:
    max_residual_pct: float | None = None
    min_turn_ms: float = 1000
    include_crashed: bool = False
    ignore: frozenset[str] = frozenset()
    timelines: bool = False
    """Whether turns with no finding get a timeline too."""


class Gate:
    def __init__(self, options: GateOptions) -> None:
        self._options = options
        given = options.max_residual_pct
        self._limits = Limits(floor_ms=0.1) if given is None else Limits(floor_ms=0.1, max_residual_pct=given)
        self._trace_limits = Limits(max_residual_pct=TRACE_RESIDUAL_PCT if given is None else given)
        self.totals = Totals(min_turn_ms=options.min_turn_ms, ignored=Counter(dict.fromkeys(sorted(options.ignore), 0)))

    def judge(self, source: Source) -> Iterator[TurnReport]:
        """Raises `TimingUsageError`, before it yields anything, if the file can't be read."""
        totals = self.totals
        recording = read_recording(source.read())
        if source.named and recording.foreign_values == recording.values:
            raise TimingUsageError(
                "this JSON is not a task.json run (with 'iterations'), a turn (with 'duration_seconds' and 'messages' "
                "or 'commands') or an OpenTelemetry trace (with 'resourceSpans')"
            )
        if recording.foreign_values:
            totals.skip("other_json", source.name)
        if recording.spans and not recording.turns:
            totals.skip("no_agent_spans", source.name)
        for harness in sorted(recording.harnesses):
            totals.harness(harness)
        for index, (harness, turn) in enumerate(recording.turns):
            row = totals.harness(harness)
            check = self._check(turn)
            if reason := self._reason_to_skip(turn, check):
                totals.skip(reason, f"{source.name}, turn {index}")
                continue
            wall_ms = check.buckets.wall_ms
            short = wall_ms is not None and wall_ms < self._options.min_turn_ms
            report = turn_report(check, self._findings(turn, check, short), full=self._options.timelines)
            report.update({"source": source.name, "index": index, "harness": harness})
            report["gated"] = report["wall_ms"] is not None and not short
            row.add(report)
            totals.short_turns += short
            yield report

    def _check(self, turn: TurnRecord | TraceTurn) -> TurnCheck:
        if isinstance(turn, TraceTurn):
            return check_trace_turn(turn, self._trace_limits)
        return check_turn(turn, self._limits)

    def _reason_to_skip(self, turn: TurnRecord | TraceTurn, check: TurnCheck) -> str | None:
        if isinstance(turn, TraceTurn) or self._options.include_crashed:
            return None
        if turn.crashed:
            return "crashed"
        buckets = check.buckets
        return "untimed" if buckets.generation_ms is buckets.head_ms is buckets.tail_ms is None else None

    def _findings(self, turn: TurnRecord | TraceTurn, check: TurnCheck, short: bool) -> Iterator[Finding]:
        old = isinstance(turn, TurnRecord) and turn.harness_startup_ms is turn.harness_teardown_ms is None
        for finding in check.findings:
            if short and finding.rule in _SPARED_WHEN_SHORT:
                continue
            if finding.rule in self._options.ignore:
                self.totals.ignored[finding.rule] += 1
            elif old and "harness_startup_ms" in finding.message:
                yield attrs.evolve(finding, message=finding.message + _OLD_FILE)
            else:
                yield finding
