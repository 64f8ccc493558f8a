"""The classifier's answer for one scenario and seed."""

import math
import re
from datetime import date, time
from enum import Enum
from typing import Any

import attrs

from ..findings import Finding
from ..usage import brief
from .fields import SEMANTIC
from .observation import Observation

POLICY = "lab-live-time-normalization-v1"


@attrs.frozen(kw_only=True)
class Verdict:
    """Each field is None where there is nothing to say."""

    policy_class: str
    passed: bool
    findings: tuple[Finding, ...]
    scenario: Any
    seed: Any
    phase: int
    family: str | None
    semantically_equal: bool | None
    time_policy_class: str | None
    scheduler_noise_class: str | None
    scenario_clock_id: Any
    clock_source: str | None
    normalization_window: Any
    suppression_reason: str | None
    rerun_decision: str
    nondeterminism_notes: tuple[Any, ...] | None
    rerun_trigger: str | None = None
    claims: tuple[dict[str, Any], ...] | None = attrs.field(repr=False)
    attempts: tuple[Observation, ...] = attrs.field(repr=False)
    _classes: tuple[dict[Any, str], ...] = attrs.field(repr=False)

    def to_json(self, *, full: bool = True) -> dict[str, Any]:
        """Strict JSON primitives, whatever the records hold. Without `full`, claims and attempts are left out."""
        report = {name: _primitive(getattr(self, name)) for name in _BRIEF_FIELDS}
        if full:
            report["claims"] = _primitive(self.claims)
            report["attempts"] = [
                _primitive(
                    {
                        "side": attempt.side,
                        "fields": attempt.fields,
                        "classes": dict.fromkeys(attempt.fields, SEMANTIC) | classes,
                    }
                )
                for attempt, classes in zip(self.attempts, self._classes, strict=True)
            ]
        return report


_BRIEF_FIELDS = [field.name for field in attrs.fields(Verdict) if field.repr]


def _primitive(value: Any) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 4096 else hex(value)  # Python refuses to print a huge one in decimal.
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(float(value))
    if isinstance(value, list | tuple):
        return [_primitive(item) for item in value]
    if isinstance(value, dict):
        return {key if isinstance(key, str) else brief(key): _primitive(item) for key, item in value.items()}
    if isinstance(value, frozenset):
        return sorted(map(_primitive, value), key=repr)
    if isinstance(value, Finding):
        return {"rule": value.rule, "hard": value.hard, "message": value.message}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Enum):
        return str(value)
    # The default repr holds an address, which differs from one process to the next.
    return re.sub(r" at 0x[0-9a-fA-F]+>", ">", brief(value))
