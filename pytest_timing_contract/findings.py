"""What a rule reports, and the one catalogue of rules."""

import re
from collections.abc import Iterable
from typing import Any, Literal

import attrs

Subject = Literal["comparison", "turn", "clock"]

DELIBERATE_READ = re.compile(r"#\s*timing:\s*host-clock(?![\w-])")
"""The comment that spares a line both `host-clock-read` and the linter's TIM006."""


@attrs.frozen(kw_only=True)
class Rule:
    name: str
    subject: Subject
    hard: bool
    remedy: str


def _rules(subject: Subject, remedies: dict[str, str], *, hard: bool = False) -> dict[str, Rule]:
    return {name: Rule(name=name, subject=subject, hard=hard, remedy=text) for name, text in remedies.items()}


RULES: dict[str, Rule] = {
    **_rules(
        "comparison",
        {
            "hard-break": "Fix the code so that it ends with no error, no task still running and nothing left open.",
            "semantic-mismatch": "Find out which run is wrong, and fix that code. If the field only describes "
            'scheduling, say so: timing_surface(fields={"<field>": "scheduler_noise_signal"}).',
            "time-mismatch": "Find out why the two runs treat this deadline differently. It is a race, or a margin "
            "too thin to rely on; running it again won't fix it.",
            "noise-erases-mismatch": "Fix the failure itself. To keep a known bug that always fails, mark the test "
            "xfail(strict=True).",
            "illegal-demotion": "Remove that declaration: this field's built-in class can't be weakened.",
            "window-changed": "Choose normalization_window once, before the runs, and keep it for every attempt.",
            "records-lost": "Find out what kills the process: a crash in native code, os._exit(), or lack of memory.",
        },
        hard=True,
    ),
    **_rules(
        "comparison",
        {
            "unclassified-time": "Say what the field is for, with fields= on the timing_surface marker or with the "
            "timing_fields ini option.",
            "unsupported-claim": "Declare a surface whose clock and transport the test controls, or stop comparing it.",
            "clock-missing": "Add what is missing to the timing_surface marker, or to each record.",
            "clock-mismatch": "Measure both runs on one clock, and name it once, on the timing_surface marker.",
            "unobserved": "Record the field in both runs, or in neither.",
            "unpaired": 'Emit a "lab" and a "live" record with the same scenario and seed. If the test has only one '
            'side, say so: timing_surface(sides=["live"]).',
            "nothing-captured": "Record something that can be checked, with timing.emit(), timing.compare() or "
            "timing.turn().",
        },
    ),
    **_rules(
        "turn",
        {
            "identity": "Book each instant in exactly one bucket: count parallel tools once, and take tool time out "
            "of the head, the windows and the tail.",
            "window-gap": "Start each window where the previous one ended.",
            "window-sum": "Set generation_duration_ms to the window's length, less the time in it when a tool ran.",
            "window-overlap": "Start each window where the previous one ended, and give a sub-agent's messages a "
            "parent_tool_use_id.",
            "tool-duration": "Work out duration_ms, in milliseconds, from the call's own two stamps.",
            "stored-union": "Store the union of the main thread's tool calls (union_ms), and not their sum.",
            "inverted": "Take both stamps from one TurnClock, which can't run backwards.",
            "invalid-duration": "Store a finite number that is not negative, or None if it wasn't measured.",
            "unmeasured": "Record the missing reading.",
            "invented-time": "Leave what wasn't measured as None: zero is a reading.",
            "mixed-clocks": "Take every stamp, and the turn's duration, from one TurnClock.",
            "message-id": "Give each measured window the id of its message.",
            "first-delta": "Measure first_delta_latency_ms from the start of its own window, in milliseconds.",
            "coverage": "Find out what runs in that stretch. Make it faster, or give it a model or tool span.",
            "overhang": "Wait for the work before the turn's span ends, and stamp every span from one clock.",
            "wrong-bucket": "Book the time before the first window as head, the time after the last as tail, and "
            "time in which a tool ran as tool time only.",
        },
    ),
    **_rules(
        "clock",
        {
            "host-clock-read": "Pass this code the clock, and read that. If it can't take one, use the ambient_clock "
            "fixture. If the read is deliberate, end its line with: # timing: host-clock",
            "clock-unused": "Hand the fake clock to the code under test, or use the ambient_clock fixture.",
        },
    ),
}


@attrs.frozen(kw_only=True)
class Finding:
    """One broken rule. A `hard` finding is one that noise can't explain, so nothing may clear it."""

    rule: str
    message: str
    hard: bool = attrs.field()
    stretch_ms: tuple[float, float] | None = None
    """Where in a turn it went wrong, counted from the start of the turn's timeline."""

    @hard.default
    def _hard_by_catalogue(self) -> bool:
        return self.rule in RULES and RULES[self.rule].hard


class TimingContractError(AssertionError):
    """Raised with every finding at once."""

    def __init__(self, findings: Iterable[Finding], message: str | None = None) -> None:
        self.findings = tuple(findings)
        super().__init__(message or "\n".join(explain((f.rule, f.message) for f in self.findings)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.findings, str(self))


def explain(findings: Iterable[tuple[str, str]], *, most: int = 10) -> list[str]:
    """Lines for (rule, message) pairs: the first `most` of each rule, and then its remedy."""
    by_rule: dict[str, list[str]] = {}
    for rule, message in findings:
        by_rule.setdefault(rule, []).append(message)
    lines = []
    for rule, messages in by_rule.items():
        lines += [f"{rule}: {message}" for message in messages[:most]]
        if len(messages) > most:
            lines.append(f"{rule}: and {len(messages) - most} more")
        if rule in RULES:
            lines.append(f"  fix: {RULES[rule].remedy}")
    return [printable(line) for line in lines]


def printable(text: str) -> str:
    """Spell out control characters, so that users' text can't steer a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
