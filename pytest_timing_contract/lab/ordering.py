"""asyncio and anyio walk through sets that are hashed by address. A seed needs the same order in every process."""

import asyncio
import sys
from collections.abc import Collection, Iterable, Iterator, MutableSet
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

from .patching import after_each_call


class OrderedTask(asyncio.Task[Any]):
    """`TaskGroup` and `wait` keep tasks in sets. Hashed by address, they would be cancelled in any order."""

    __slots__ = ("serial",)
    serial: int

    def __hash__(self) -> int:
        return self.serial


OrderedTask.__name__ = "Task"  # In reprs.


class _OrderedSet(MutableSet[object]):
    def __init__(self, items: Iterable[object] = ()) -> None:
        self._items = dict.fromkeys(items)

    def __contains__(self, item: object) -> bool:
        return item in self._items

    def __iter__(self) -> Iterator[object]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: object) -> None:
        self._items[item] = None

    def discard(self, item: object) -> None:
        self._items.pop(item, None)


def keep_sets_in_order(undo: ExitStack) -> None:
    names = vars(asyncio.tasks)
    names["set"] = _set_of_awaitables
    undo.callback(names.pop, "set", None)
    if "anyio" in sys.modules:
        with suppress(ImportError, AttributeError):  # Another version may keep it elsewhere.
            after_each_call(undo, import_module("anyio._backends._asyncio").CancelScope, "__init__", _order_children)


def _set_of_awaitables(items: Iterable[object] = ()) -> Collection[object]:
    """`as_completed` puts its coroutines in a set before it starts them. Nothing else there takes coroutines."""
    items = list(items)
    return _OrderedSet(items) if any(map(asyncio.iscoroutine, items)) else set(items)


def _order_children(result: None, scope: Any, *args: object) -> None:
    if type(getattr(scope, "_child_scopes", None)) is set:
        scope._child_scopes = _OrderedSet()
