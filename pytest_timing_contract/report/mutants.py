"""What the terminal and the page say of mutants."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..findings import printable
from .model import MutantReport
from .totals import plural

_STATUSES = {"survived": "survived", "uncovered": "uncovered", "timeout": "timed out", "killed": "killed"}


def is_missed(mutant: MutantReport) -> bool:
    return mutant["status"] in ("survived", "uncovered")


def survivors_first(mutants: Iterable[MutantReport]) -> list[MutantReport]:
    return sorted(mutants, key=lambda mutant: list(_STATUSES).index(mutant["status"]))


def count_line(mutants: Sequence[MutantReport]) -> str:
    counts = Counter(mutant["status"] for mutant in mutants)
    parts = [f"{counts[status]} {words}" for status, words in reversed(_STATUSES.items()) if counts[status]]
    return f"{plural(len(mutants), 'mutant')}: {', '.join(parts)}"


def title(mutant: MutantReport) -> str:
    by = f" {'in' if mutant['status'] == 'timeout' else 'by'} {mutant['killed_by']}" if mutant["killed_by"] else ""
    return printable(f"{mutant['file']}:{mutant['line']}: {mutant['operator']} {_STATUSES[mutant['status']]}{by}")


def diff_lines(mutant: MutantReport) -> list[str]:
    """Safe to show. Tabs stay, so that what is copied from a terminal still applies."""
    lines = mutant["diff"].removesuffix("\n").split("\n")
    return ["\t".join(map(printable, line.removesuffix("\r").split("\t"))) for line in lines]
