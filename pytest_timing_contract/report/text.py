"""The text of a failure."""

import json
from collections.abc import Iterable, Iterator

from ..findings import Finding, explain, printable
from .model import CaseReport, TurnReport, VerdictReport, turn_marks
from .timeline import bucket_line, draw

VERDICT_FIELDS = (
    "time_policy_class",
    "scheduler_noise_class",
    "scenario_clock_id",
    "clock_source",
    "normalization_window",
    "suppression_reason",
    "rerun_decision",
    "nondeterminism_notes",
)

POLICY_CLASSES = {
    "runtime_semantic_bug": "the fault is in the code as it really runs",
    "lab_model_or_mapping_bug": "the controlled (lab) run is at fault, or doesn't repeat",
    "irreproducible_divergence": "the runs differ only some of the time, which is what a race looks like",
    "policy_violation": "the test's declarations would hide a real difference",
    "unsupported_time_surface": "a time value can't be trusted on this clock or transport",
    "insufficient_observability": "the records don't say enough to be compared",
    "not_compared": "there is one record, and nothing to compare it with",
    "scheduler_noise_suspected": "the runs agree, but for scheduling noise",
    "equal": "the runs agree",
}

_MOST_BLOCKS = 10
_MOST_CHARACTERS = 500


def failure_text(case: CaseReport, findings: Iterable[Finding]) -> str:
    """Shows each of `findings` beside the verdict or the turn that it is about."""
    rest = dict.fromkeys((finding.rule, finding.message) for finding in findings)
    wanted = set(rest)
    first_seen: dict[tuple[str, str], int] = {}
    blocks: list[list[str]] = []
    left_out: list[str] = []
    for part, lines in (
        *((verdict, verdict_lines(verdict)) for verdict in case["verdicts"]),
        *((turn, turn_lines(turn)) for turn in case["turns"]),
    ):
        attempt = part.get("test_attempt", 1)
        pairs = [(finding["rule"], finding["message"]) for finding in part["findings"]]
        # A rerun that fails in the same way is not shown twice.
        pairs = [pair for pair in pairs if pair in wanted and first_seen.setdefault(pair, attempt) == attempt]
        for pair in pairs:
            rest.pop(pair, None)
        if pairs and len(blocks) < _MOST_BLOCKS:
            heading = [f"In attempt {attempt} of {case['attempts']}:"] if case["attempts"] > 1 else []
            blocks.append([*heading, *explain(pairs), "", *(f"  {line}" for line in lines)])
        else:
            left_out += [rule for rule, _ in pairs]
    if left_out:
        rules = ", ".join(dict.fromkeys(left_out))
        blocks.append([f"And {len(left_out)} more ({rules}). --timing-report=PATH writes them all."])
    if rest:
        blocks.append(explain(rest))
    if story := case.get("story"):
        blocks.insert(0, story)
    return "\n\n".join("\n".join(block) for block in blocks)


def verdict_lines(verdict: VerdictReport) -> Iterator[str]:
    yield printable(
        f"{comparison_name(verdict)}: {verdict['policy_class']} ({POLICY_CLASSES[verdict['policy_class']]})"
    )
    for name in VERDICT_FIELDS:
        value = plain(verdict[name]) or "—"
        yield f"  {name:<22}{printable(value[:_MOST_CHARACTERS])}{'...' if value[_MOST_CHARACTERS:] else ''}"


def comparison_name(verdict: VerdictReport) -> str:
    which = ", ".join(f"{name} {verdict[name]!r}" for name in ("scenario", "seed") if verdict[name] is not None)
    return f"verdict for {which}" if which else "verdict"


def turn_lines(turn: TurnReport) -> Iterator[str]:
    yield printable(f"turn {turn['index']} ({turn['source']}): {turn_buckets(turn)}")
    yield from turn_timeline(turn)


def turn_timeline(turn: TurnReport) -> list[str]:
    return draw(turn["timeline"], turn_marks(turn))


def turn_buckets(turn: TurnReport) -> str:
    return bucket_line(turn)  # type: ignore[arg-type]


def plain(value: object) -> str:
    """A verdict's field on one line. Notes stay word for word, and `None` is the empty string."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "; ".join(map(plain, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
