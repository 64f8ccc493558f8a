"""Tells whether a test has changed something that later tests can see: a global, a cache or a shared fixture."""

import gc
from collections.abc import Iterable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

_DEPTH = 5
_MOST_PARTS = 200
_MOST_A_LEVEL = 2000
_SCALARS = frozenset({bool, int, float, str, bytes, type(None)})
_MACHINERY = frozenset({"_pytest", "pluggy", "hypothesis", "logging", "typing"})
_CACHE: type[Any] = type(cache(id))
_class_vars = vars(type)["__dict__"].__get__


class Leftovers:
    def __init__(self) -> None:
        self._watched: dict[int, tuple[object, list[int]]] = {}

    def watch(self, roots: Iterable[object]) -> None:
        for root in roots:
            if id(root) not in self._watched:
                self._watched[id(root)] = root, _state(root)

    def changed(self, roots: Iterable[object]) -> bool:
        """Since they were first watched, or last asked about."""
        changed = False
        for root in roots:
            state = _state(root)
            changed |= self._watched.get(id(root), (root, state))[1] != state
            self._watched[id(root)] = root, state
        return changed


def _state(root: object) -> list[int]:
    """What is within a few steps of `root`. None of the user's code runs, be it a property or an `__eq__`."""
    home = root.__name__ if type(root) is ModuleType else None
    level = [value for name, value in vars(root).copy().items() if not name.startswith("__")] if home else [root]
    state: list[int] = []
    for _ in range(_DEPTH):
        state += [hash(each) if type(each) in _SCALARS else id(each) for each in level]
        distinct = {id(each): each for each in level if type(each) not in _SCALARS}
        level = [part for each in distinct.values() for part in _parts(each, home)][:_MOST_A_LEVEL]
    return state


def _parts(value: Any, home: str | None) -> list[object]:
    kind = type(value)
    if kind is FunctionType:
        return gc.get_referents(*(value.__closure__ or ())) if value.__module__ == home else []
    if kind is _CACHE:
        return [value.cache_info().currsize]
    if issubclass(kind, type):
        own = _class_vars(value).get("__module__") == home
        return [part for name, part in _class_vars(value).copy().items() if not name.startswith("__")] if own else []
    if issubclass(kind, ModuleType) or str(_class_vars(kind).get("__module__")).partition(".")[0] in _MACHINERY:
        return []
    parts = gc.get_referents(value)
    return [len(parts), *parts[:_MOST_PARTS]]
