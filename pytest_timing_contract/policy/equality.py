"""When two values are the same, and where they first differ."""

from collections.abc import Collection
from enum import Enum
from typing import Any

from ..usage import brief
from .window import is_number, within


class _Marker:
    def __init__(self, words: str) -> None:
        self._words = words

    def __repr__(self) -> str:
        return self._words


ABSENT = _Marker("absent")
UNCLASSIFIED = _Marker("a time")
"""Stands in for a value that looks like time and has no class. It is not compared."""

Difference = tuple[str, str, str]
"""The path below the two values, and what each has there, in words."""


def is_hollow(value: object) -> bool:
    """Whether it holds no semantic value, at any depth. An empty list is one."""
    if isinstance(value, dict):
        return all(map(is_hollow, value.values()))
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_hollow, value))
    return value is UNCLASSIFIED or value is ABSENT


def difference(a: Any, b: Any, window: object = None) -> Difference | None:
    """Numbers match through `window`, if there is one."""
    if a is b or a is UNCLASSIFIED or b is UNCLASSIFIED:
        return None
    if a is ABSENT or b is ABSENT:
        if is_hollow(a) and is_hollow(b):
            return None  # pragma: no mutate (only tested for truth)
    elif isinstance(a, dict | frozenset) and type(a) is type(b) and _bools_for_numbers(a, b):
        pass
    elif isinstance(a, dict) and isinstance(b, dict):
        for key in a if a.keys() == b.keys() else {**a, **b}:
            if found := difference(a.get(key, ABSENT), b.get(key, ABSENT), window):
                return f".{key}{found[0]}", found[1], found[2]
        return None
    elif isinstance(a, list | tuple) and isinstance(b, list | tuple):
        if len(a) != len(b):
            return "", f"{brief(a)} (length {len(a)})", f"{brief(b)} (length {len(b)})"
        for index, (x, y) in enumerate(zip(a, b, strict=True)):
            if found := difference(x, y, window):
                return f"[{index}]{found[0]}", found[1], found[2]
        return None
    elif _equal(a, b) or (window is not None and is_number(a) and is_number(b) and within(window, a, b)):
        return None
    return "", *_tell_apart(a, b)


def _bools_for_numbers(a: Collection[object], b: Collection[object]) -> bool:
    """Whether one has `True` where the other has `1`. Sets and keys don't tell them apart."""
    if not (shared := [flag for flag in (False, True) if flag in a and flag in b]):
        return False
    return any(any(item is flag for item in a) != any(item is flag for item in b) for flag in shared)


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, bool) or isinstance(b, bool):
        return a is b
    if isinstance(a, BaseException) and isinstance(b, BaseException):
        return type(a) is type(b) and str(a) == str(b)
    try:
        return bool(a == b) or bool(a != a and b != b)  # NaN equals NaN.
    except Exception:
        return False


def _tell_apart(a: object, b: object) -> tuple[str, str]:
    """Long texts are cut in the middle, which is where they may differ."""
    words = brief(a), brief(b)
    if type(a) is type(b) and type(a).__eq__ is object.__eq__ and not isinstance(a, Enum | type | BaseException):
        return words[0], f"another {type(b).__name__} (which has no ==, so record plain data instead)"
    if words[0] == words[1] and isinstance(a, str) and isinstance(b, str):
        at = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
        return f"{a[at : at + 40]!r} from character {at}", f"{b[at : at + 40]!r} from character {at}"
    return words
