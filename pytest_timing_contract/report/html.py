"""The HTML view: one offline file, failures first."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from ..findings import RULES, printable
from ..turns.wording import format_ms
from .files import Spool, check_writable, write_atomically
from .lanes import chart
from .model import CaseReport, FindingReport, MutantReport, MutationReport, TurnReport, VerdictReport
from .mutants import count_line, diff_lines, is_missed
from .text import POLICY_CLASSES, VERDICT_FIELDS, comparison_name, plain
from .totals import COLUMNS, Totals, plural

_MOST_OPEN = 20
_MOST_CHARACTERS = 2000
_MISSING = object()


class Page:
    """Takes items one at a time, and keeps them on disk until the summary that goes above them is known."""

    def __init__(self) -> None:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        environment.filters.update(ms=format_ms, text=printable, plain=plain)
        environment.globals.update(
            chart=chart,
            by_rule=_by_rule,
            diff_lines=diff_lines,
            field_rows=_field_rows,
            comparison_name=comparison_name,
            policy_classes=POLICY_CLASSES,
            verdict_fields=VERDICT_FIELDS,
        )
        self._page = environment.get_template("page.html")
        self._macros: Any = environment.get_template("items.html").module
        self._failed, self._passed = Spool(), Spool()
        self._rules: Counter[str] = Counter()
        self.items = self.failures = 0

    def add_turn(self, turn: TurnReport) -> None:
        self._add(self._macros.turn_item, turn, failed=bool(turn["findings"]))

    def add_case(self, case: CaseReport) -> None:
        failed = case["outcome"] in ("failed", "error") or bool(case["findings"] and case["known_bug"] is None)
        self._add(self._macros.case_item, {**case, "other_findings": _other_findings(case)}, failed=failed)

    def add_mutant(self, mutant: MutantReport) -> None:
        self._add(self._macros.mutant_item, {**mutant, "findings": []}, failed=is_missed(mutant))

    def _add(self, macro: Any, item: Any, *, failed: bool) -> None:
        self.items += 1
        self.failures += failed
        rules = list(dict.fromkeys(finding["rule"] for finding in item["findings"]))
        self._rules.update(rules)
        html = macro(item, failed, rules, failed and self.failures <= _MOST_OPEN)
        (self._failed if failed else self._passed).write(html)

    def write(self, path: Path, **summary: object) -> None:
        before, after = self._page.render(rules=self._rules.most_common(), **summary).split("<!-- items -->")
        write_atomically(path, chain([before], self._failed.drain(), self._passed.drain(), [after]))


class GatePage:
    """The page of `timing-contract check`."""

    def __init__(self, path: Path) -> None:
        check_writable(path)
        self._path = path
        self._page = Page()
        self._errors: list[str] = []
        self.turn = self._page.add_turn

    def error(self, message: str) -> None:
        if len(self._errors) < _MOST_OPEN:
            self._errors.append(message)

    def finish(self, totals: Totals, *, passed: bool) -> None:
        self._page.write(
            self._path,
            passed=passed,
            headline=totals.headline(),
            problems=[*self._errors, *totals.problems()],
            table=[COLUMNS, *totals.rows()] if totals.harnesses else [],
            notes=list(totals.omissions()),
        )


def write_test_page(
    path: Path, cases: Iterable[CaseReport], notes: Sequence[str], mutation: MutationReport | None = None
) -> None:
    page = Page()
    for case in cases:
        page.add_case(case)
    headline = f"{page.failures} of {plural(page.items, 'timing test')} failed"
    problems = [mutation["error"]] if mutation and mutation["error"] else []
    if mutation and mutation["mutants"]:
        headline = count_line(mutation["mutants"])
        for mutant in mutation["mutants"]:
            page.add_mutant(mutant)
    passed = not (page.failures or problems)
    page.write(path, passed=passed, headline=headline, problems=problems, table=[], notes=notes)


def _other_findings(case: CaseReport) -> list[FindingReport]:
    """Those that are not shown beside a verdict or a turn."""
    parts: list[Any] = [*case["verdicts"], *case["turns"]]
    shown = {(finding["rule"], finding["message"]) for part in parts for finding in part["findings"]}
    return [finding for finding in case["findings"] if (finding["rule"], finding["message"]) not in shown]


def _by_rule(findings: Iterable[FindingReport]) -> list[tuple[str, list[str], str | None]]:
    messages: dict[str, list[str]] = {}
    for finding in findings:
        messages.setdefault(finding["rule"], []).append(finding["message"])
    return [(rule, texts, RULES[rule].remedy if rule in RULES else None) for rule, texts in messages.items()]


def _field_rows(verdict: VerdictReport) -> Iterator[tuple[str, list[tuple[str, bool, bool, list[str]]]]]:
    """For each field class: each field, whether it differs, whether a finding is about it, and its values."""
    subjects = {re.split(r"[ .,\[]", finding["message"], maxsplit=1)[0] for finding in verdict["findings"]}
    attempts = verdict["attempts"]
    by_class: dict[str, list[str]] = {}
    for name, field_class in {k: v for attempt in attempts for k, v in attempt["classes"].items()}.items():
        by_class.setdefault(field_class, []).append(name)
    for field_class in sorted(by_class, key=lambda name: (not name.startswith(("semantic", "qualified")), name)):
        rows = []
        for name in by_class[field_class]:
            values = [attempt["fields"].get(name, _MISSING) for attempt in attempts]
            rows.append((name, any(value != values[0] for value in values), name in subjects, list(map(_cell, values))))
        yield field_class, rows


def _cell(value: object) -> str:
    text = "—" if value is _MISSING else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
