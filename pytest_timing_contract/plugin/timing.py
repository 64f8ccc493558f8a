"""The `timing` fixture."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TYPE_CHECKING, Any

import attrs
import pytest

from ..findings import Finding
from ..policy import Observation, Surface, Verdict, classify, fields_of
from ..readers.otel import sdk_spans
from ..turns import Buckets, Limits, TurnRecord, as_turn, decompose
from ..turns.convert import FieldError
from ..turns.trace_rules import TraceLayout
from ..turns.traces import TraceTurn, turns_in
from ..usage import TimingUsageError, brief

if TYPE_CHECKING:
    from ..lab.deadline import Deadline
    from ..lab.run import Obligation, Run
    from ..lab.verdicts import Comparison


@attrs.frozen(kw_only=True)
class SubmittedTurn:
    turn: TurnRecord | TraceTurn
    limits: Limits
    default_percentage: bool
    """If so, `limits` holds 0, the default on a fake clock. Whether the test has one is sure only at its end."""
    source: str
    schedule: str
    """In the lab, words to follow `source` that say which run it is from."""


@attrs.define(kw_only=True)
class Records:
    """All that a test has handed in. Only ever appended to, which is safe from any thread."""

    observations: list[Observation] = attrs.Factory(list)
    turns: list[SubmittedTurn] = attrs.Factory(list)
    findings: list[Finding] = attrs.Factory(list)
    """For a call that held no record."""
    rerun_triggers: dict[tuple[Hashable, Hashable], str] = attrs.Factory(dict)
    classified: list[Comparison] = attrs.Factory(list)
    """The lab's runs, which come with their verdicts."""
    lab_run: Run | None = None
    closed: bool = False

    def __len__(self) -> int:
        return len(self.observations) + len(self.turns) + len(self.findings) + len(self.classified)

    def checkpoint(self) -> Callable[[], None]:
        lengths = [(part, len(part)) for part in (self.observations, self.turns, self.findings)]
        triggers = dict(self.rerun_triggers)

        def restore() -> None:
            for part, length in lengths:
                del part[length:]
            self.rerun_triggers = dict(triggers)

        return restore


def classify_for(item: pytest.Item, observations: list[Observation], surface: Surface) -> list[Verdict]:
    hook = item.ihook.pytest_timing_contract_field_class
    field_class = (lambda name: hook(name=name)) if hook.get_hookimpls() else None
    return classify(observations, surface, field_class=field_class)


class Timing:
    """Takes a test's records. No call here raises on a finding: all are judged together when the test ends."""

    def __init__(self, item: pytest.Item, surface: Surface, records: Records) -> None:
        self._item = item
        self._surface = surface
        self._records = records

    def __repr__(self) -> str:
        return f"<Timing: {len(self._records.observations)} observations, {len(self._records.turns)} turns>"

    def emit(
        self, side: str, record: object = None, /, *, scenario: Any = None, seed: Any = None, **fields: object
    ) -> None:
        """Record one attempt by `"lab"` or `"live"`. `record` is a mapping or an object; keywords add fields to it."""
        self._check_open()
        if record is not None:
            fields = {**fields_of(self._adapt(record)), **fields}
        self._records.observations.append(Observation(side, fields, scenario=scenario, seed=seed))

    def compare(
        self,
        lab: Callable[[Any], object],
        live: Callable[[Any], object],
        *,
        scenario: Any = None,
        seed: Any = 0,
        reruns: int = 2,
    ) -> Verdict:
        """Emit what `lab(seed)` and `live(seed)` return. On a hard finding, run both `reruns` more times.

        The reruns tell a steady bug from one that comes and goes. They never clear the finding.
        """
        __tracebackhide__ = True
        self._check_open()
        sides = {"lab": lab, "live": live}
        for side, run in sides.items():
            if not callable(run):
                raise TimingUsageError(f"{side} must be a function of the seed, not {brief(run)}; or use timing.emit")
        if type(reruns) is not int or reruns < 0:
            raise TimingUsageError(f"reruns must be a whole number, 0 or more, not {brief(reruns)}")

        observations = []

        def run_both() -> None:
            __tracebackhide__ = True
            for side, run in sides.items():
                observations.append(self._observe(side, run(seed), scenario, seed))

        run_both()
        [verdict] = classify_for(self._item, observations, self._surface)
        trigger = next((finding.rule for finding in verdict.findings if finding.hard), None)
        if trigger is None or reruns == 0:
            return verdict
        self._records.rerun_triggers.setdefault((scenario, seed), trigger)
        for _ in range(reruns):
            run_both()
        [verdict] = classify_for(self._item, observations, self._surface)
        return attrs.evolve(verdict, rerun_trigger=trigger)

    def turn(
        self,
        record: object,
        *,
        expect_generation: bool = True,
        expected: Any = None,
        max_residual_pct: float | None = None,
        floor_ms: float | None = None,
    ) -> Buckets:
        """Record one turn of an agent harness, and return its buckets. The keywords are `assert_timing_captured`'s."""
        self._check_open()
        adapted = self._adapt(record)
        try:
            turn = as_turn(adapted)
        except FieldError as error:
            if adapted is record and not error.place:
                raise TimingUsageError(f"{error}; the pytest_timing_contract_adapt hook can convert it") from None
            raise
        self._submit(turn, max_residual_pct, expect_generation=expect_generation, expected=expected, floor_ms=floor_ms)
        return decompose(turn)

    def spans(
        self,
        spans: Iterable[object],
        *,
        expect_generation: bool = True,
        expected: Any = None,
        max_residual_pct: float | None = None,
    ) -> list[Buckets]:
        """Record the turns in finished OpenTelemetry SDK spans, and return their buckets in time order.

        `expected` is one `Buckets` for every turn, or a list with one for each.
        """
        self._check_open()
        read = sdk_spans(spans)
        turns = turns_in(read)
        if not turns:
            message = f"none of the {len(read)} spans given to timing.spans() is an agent, chain, model or tool span"
            self._records.findings.append(Finding(rule="nothing-captured", message=message))
        each_expected = expected if isinstance(expected, list | tuple) else [expected] * len(turns)
        if len(each_expected) != len(turns):
            raise TimingUsageError(f"expected has {len(each_expected)} items, but the spans hold {len(turns)} turns")
        for turn, buckets in zip(turns, each_expected, strict=True):
            self._submit(turn, max_residual_pct, expect_generation=expect_generation, expected=buckets)
        return [TraceLayout(turn).buckets for turn in turns]

    def _submit(self, turn: TurnRecord | TraceTurn, max_residual_pct: float | None, **keywords: Any) -> None:
        limits = Limits(max_residual_pct=0 if max_residual_pct is None else max_residual_pct, **keywords)
        schedule = ""
        if run := self._records.lab_run:
            # A late wake-up really does make a turn longer, so only the punctual run has an answer to expect.
            plan, within_ms = run.plan, limits.expected_within_ms + run.overhead_ms
            punctual = plan.side == "lab" and not plan.seed
            limits = attrs.evolve(limits, expected=limits.expected if punctual else None, expected_within_ms=within_ms)
            schedule = f", under --timing-seed={plan.seed}" if plan.side == "lab" else ", on the stock loop"
        caller = sys._getframe(2)
        path = caller.f_code.co_filename.removeprefix(f"{self._item.config.rootpath}{os.sep}")
        self._records.turns.append(
            SubmittedTurn(
                turn=turn,
                limits=limits,
                default_percentage=max_residual_pct is None,
                source=f"{path}:{caller.f_lineno}",
                schedule=schedule,
            )
        )

    def observe(self, /, **facts: object) -> None:
        """In a `timing_lab` test, record facts that must be the same under every schedule, and live."""
        self._lab_run("timing.observe()").observe(facts)

    def obligation(self, name: str) -> Obligation:
        """In a `timing_lab` test, note something that must be seen through: call `resolve()` on it when it is."""
        return self._lab_run("timing.obligation()").obligation(name)

    def deadline(self, name: str, seconds: float | None, expect: Collection[str] | None = None) -> Deadline:
        """In a `timing_lab` test, an `asyncio.timeout` that must end alike in every run, or as `expect` allows."""
        return self._lab_run("timing.deadline()").deadline(name, seconds, expect)

    def _lab_run(self, caller: str) -> Run:
        from .lab_fixtures import current_run

        return current_run(self._item, caller)

    def _observe(self, side: str, record: object, scenario: Any, seed: Any) -> Observation:
        if inspect.iscoroutine(record):
            record.close()
            raise TimingUsageError(f"timing.compare can't await {record.__name__}(): await it, and use timing.emit")
        if record is None:
            raise TimingUsageError(f"the {side} function returned None: it must return a record, such as a dict")
        observation = Observation(side, self._adapt(record), scenario=scenario, seed=seed)
        self._records.observations.append(observation)
        return observation

    def _adapt(self, record: object) -> object:
        adapted = self._item.ihook.pytest_timing_contract_adapt(record=record)
        return record if adapted is None else adapted

    def _check_open(self) -> None:
        if self._records.closed:
            raise TimingUsageError(f"{self._item.nodeid} has ended, so this record would never be judged")
