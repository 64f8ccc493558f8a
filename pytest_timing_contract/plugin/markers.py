"""What a test's markers declare."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import pytest

from ..findings import RULES
from ..policy import Surface
from ..usage import TimingUsageError, brief, unknown
from .runtest import MARKERS
from .settings import settings_of

_SURFACE_KEYWORDS = [field.alias for field in attrs.fields(Surface) if field.init]
_WAIVABLE = [name for name, rule in RULES.items() if rule.subject != "comparison" or name == "nothing-captured"]


@attrs.frozen(kw_only=True)
class Contract:
    surface: Surface
    waivers: Mapping[str, str]
    """The reason for each waived rule."""
    markers: frozenset[str]


_UNMARKED = Contract(surface=Surface(), waivers={}, markers=frozenset())


def read_contract(item: pytest.Item) -> Contract:
    """Merge the test's markers. The nearest wins, argument by argument, while fields and waivers add up."""
    marks = list(nearest_first(item))
    if not marks and not settings_of(item.config).fields:
        return _UNMARKED
    arguments: dict[str, Any] = {}
    fields: dict[str, str] = {}
    waivers: dict[str, str] = {}
    for mark in marks:
        if mark.name == "timing_exempt":
            _fill(waivers, _exempt(mark))
        elif mark.name == "timing_phase":
            _fill(arguments, _phase(mark))
        elif mark.name == "timing_surface":
            given = _surface(mark)
            _fill(fields, Surface(fields=given.pop("fields", None)).fields)
            _fill(arguments, given)
    _fill(fields, settings_of(item.config).fields)
    return Contract(
        surface=Surface(**arguments, fields=fields), waivers=waivers, markers=frozenset(mark.name for mark in marks)
    )


def nearest_first(item: pytest.Item) -> Iterator[pytest.Mark]:
    """Our marks. pytest's own order puts a function before its `pytest.param`, and may put a base class first."""
    for node in item.iter_parents():
        marks = [mark for mark in node.own_markers if mark.name in MARKERS]
        if len(marks) > 1:
            order = [id(getattr(mark, "mark", mark)) for mark in _written_nearest(node)]
            marks.sort(key=lambda mark: order.index(id(mark)) if id(mark) in order else len(order))
        yield from marks


def _written_nearest(node: object) -> Iterator[object]:
    if isinstance(node, pytest.Class):
        for cls in node.obj.__mro__:
            marks = vars(cls).get("pytestmark", [])
            yield from marks if isinstance(marks, list) else [marks]
    elif callspec := getattr(node, "callspec", None):
        yield from callspec.marks


def _fill(merged: dict[str, Any], farther: Mapping[str, Any]) -> None:
    for name, value in farther.items():
        merged.setdefault(name, value)


def check_keywords(mark: pytest.Mark, keywords: list[str]) -> None:
    for name in mark.kwargs:
        if name not in keywords:
            raise unknown(f"{mark.name} argument", name, keywords)


def _phase(mark: pytest.Mark) -> dict[str, Any]:
    check_keywords(mark, ["n"])
    given = [*mark.args, *mark.kwargs.values()]
    if len(given) != 1 or given[0] is None:
        raise TimingUsageError(f"timing_phase takes one number from 1 to 4, but got {brief(given)}")
    return {"phase": given[0]}


def _surface(mark: pytest.Mark) -> dict[str, Any]:
    check_keywords(mark, _SURFACE_KEYWORDS)
    given = dict(mark.kwargs)
    families = [*mark.args, *([given["family"]] if "family" in given else [])]
    if len(families) > 1:
        raise TimingUsageError(f"timing_surface takes one family, and the rest by keyword, but got {brief(families)}")
    if families:
        given["family"] = families[0]
    return given


def _exempt(mark: pytest.Mark) -> dict[str, str]:
    check_keywords(mark, ["reason"])
    if not mark.args:
        raise TimingUsageError('timing_exempt needs the rules to waive, as in timing_exempt("identity", reason="...")')
    for rule in mark.args:
        if rule in _WAIVABLE:
            continue
        if isinstance(rule, str) and rule in RULES:
            raise TimingUsageError(
                f"{rule!r} can't be waived: timing_exempt takes only turn rules, clock rules and 'nothing-captured'"
            )
        raise unknown("rule", rule, _WAIVABLE)
    reason = mark.kwargs.get("reason")
    if not (isinstance(reason, str) and reason.strip()):
        raise TimingUsageError(f'timing_exempt({mark.args[0]!r}) needs reason="why", but got {brief(reason)}')
    return dict.fromkeys(mark.args, reason)
