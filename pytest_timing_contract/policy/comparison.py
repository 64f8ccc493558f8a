"""Compares one run with another."""

from collections.abc import Iterator
from typing import NamedTuple

from ..usage import brief
from .equality import ABSENT, Difference, difference
from .run import Run
from .snapshot import PLAIN

MISMATCHES = ("semantic-mismatch", "time-mismatch")


class Disagreement(NamedTuple):
    rule: str
    before: str
    after: str
    """The message is these two, with the name of the other run between them."""
    claim: str | None = None


def compare(reference: Run, other: Run) -> Iterator[Disagreement]:
    ours, theirs = reference.semantic, other.semantic
    for name in ours if ours.keys() == theirs.keys() else {**ours, **theirs}:
        a, b = ours.get(name, ABSENT), theirs.get(name, ABSENT)
        if type(a) is type(b) and type(a) in PLAIN and a == b:
            continue
        if found := difference(a, b):
            rule = "unobserved" if a is ABSENT or b is ABSENT else "semantic-mismatch"
            yield Disagreement(rule, _contrast(name, found, reference), ".")
    for path in {**reference.buried_facts, **other.buried_facts}:
        a, b = reference.buried_facts.get(path, []), other.buried_facts.get(path, [])
        if difference(a, b):
            after = ". It is compared wherever it is recorded."
            yield Disagreement("semantic-mismatch", _contrast(path, ("", brief(a), brief(b)), reference), after)
    for path in {**reference.admitted, **other.admitted}:
        if path not in reference.claims or path not in other.claims:
            a, b = (run.claims[path].value if path in run.claims else ABSENT for run in (reference, other))
            yield Disagreement("unobserved", _contrast(path, ("", brief(a), brief(b)), reference), ".", path)
        elif path in reference.admitted and path in other.admitted:  # Or else admission has said why not.
            yield from _compare_claim(path, reference, other)


def _contrast(name: object, found: Difference, reference: Run) -> str:
    return f"{name}{found[0]} is {found[1]} in {reference.name}, but {found[2]} in "


def _compare_claim(path: str, reference: Run, other: Run) -> Iterator[Disagreement]:
    for gate in ("scenario_clock_id", "clock_source", "normalization_window"):
        if found := difference(reference.gates[gate], other.gates[gate]):
            before = _contrast(gate, found, reference)
            yield Disagreement("clock-mismatch", before, f", so {path} can't be compared.", path)
            return
    window = reference.admitted[path]
    if found := difference(reference.gates["logical_deadline_id"], other.gates["logical_deadline_id"]):
        before = _contrast("logical_deadline_id", found, reference)
        yield Disagreement("time-mismatch", before, f", so {path} is about two different deadlines.", path)
    elif found := difference(reference.claims[path].value, other.claims[path].value, window):
        after = "." if window is None else f", which is outside the normalization_window of {window!r}."
        yield Disagreement("time-mismatch", _contrast(path, found, reference), after, path)
