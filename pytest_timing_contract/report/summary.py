"""The few lines at the end of a run."""

import sys
from collections import Counter
from collections.abc import Container, Iterator, Sequence

import attrs

from ..findings import explain, printable
from .model import CaseReport
from .text import comparison_name, turn_buckets


@attrs.frozen(kw_only=True)
class Tally:
    """What the summary needs of one test. One is kept for every test, so it is small."""

    nodeid: str
    policy_classes: tuple[tuple[str, int], ...]
    turns: int
    failed_turns: int
    waivers: int
    unused_waivers: int
    hard: tuple[tuple[str, str], ...]
    """The rule and message of each hard finding that must fail the run."""
    lines: tuple[str, ...]


def tally(case: CaseReport, *, verbose: bool) -> Tally:
    hard = [(finding["rule"], finding["message"]) for finding in case["findings"] if finding["hard"]]
    return Tally(
        nodeid=case["nodeid"],
        policy_classes=tuple(Counter(sys.intern(verdict["policy_class"]) for verdict in case["verdicts"]).items()),
        turns=len(case["turns"]),
        failed_turns=sum(bool(turn["findings"]) for turn in case["turns"]),
        waivers=len(case["waivers"]),
        unused_waivers=sum(not waiver["used"] for waiver in case["waivers"]),
        hard=tuple(hard) if case["known_bug"] is None else (),
        lines=tuple(map(printable, _lines(case, verbose))),
    )


def _lines(case: CaseReport, verbose: bool) -> Iterator[str]:
    nodeid = case["nodeid"]
    if case["known_bug"] is not None:
        rules = ", ".join(dict.fromkeys(finding["rule"] for finding in case["findings"])) or "its own assertion"
        yield f"known bug: {nodeid} fails with {rules}" + (f" ({case['known_bug']})" if case["known_bug"] else "")
    for note in case["notes"]:
        yield f"{nodeid}: {note}"
    if not verbose:
        return
    for verdict in case["verdicts"]:
        yield f"{nodeid}: {comparison_name(verdict)}: {verdict['policy_class']}"
    for turn in case["turns"]:
        yield f"{nodeid}: turn {turn['index']}: {turn_buckets(turn)}"
    for waiver in case["waivers"]:
        yield f"{nodeid}: waives {waiver['rule']}{'' if waiver['used'] else ' (unused)'}: {waiver['reason']}"


def count_lines(tallies: Sequence[Tally]) -> list[str]:
    classes: Counter[str] = Counter()
    for test in tallies:
        classes.update(dict(test.policy_classes))
    lines = []
    if classes:
        lines.append("verdicts: " + ", ".join(f"{count} {name}" for name, count in classes.most_common()))
    if turns := sum(test.turns for test in tallies):
        lines.append(f"turns: {turns} checked, {sum(test.failed_turns for test in tallies)} with findings")
    if waivers := sum(test.waivers for test in tallies):
        lines.append(f"waivers: {waivers}, of which {sum(test.unused_waivers for test in tallies)} unused")
    return lines


def summary_lines(tallies: Sequence[Tally], shown_failed: Container[str]) -> list[str]:
    lines = count_lines(tallies)
    for test in tallies:
        lines += test.lines
        if test.hard and test.nodeid not in shown_failed:
            lines.append(printable(f"{test.nodeid} is not among the failures above, but it fails the run:"))
            lines += [f"  {line}" for line in explain(test.hard)]
    return lines
