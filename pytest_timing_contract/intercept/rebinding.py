"""Puts stand-ins where `monotonic`, `perf_counter` and `sleep` are held. time-machine doesn't patch these."""

import copyreg
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache, update_wrapper
from types import BuiltinFunctionType
from typing import Any

from . import host
from .modules import OWN_PACKAGE, is_stdlib, keeps_real_time, within
from .references import EMPTY, Index


class StandIn:
    """Passes for the built-in function `real`, and may be kept for ever: with no interception, it is that function.

    It is an object because a Python function, held as a class attribute, would turn into a method.
    """

    def __init__(self, real: Callable[..., Any]) -> None:
        self.real = real
        self.name = real.__name__
        update_wrapper(self, real)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.real

    def __hash__(self) -> int:
        return hash(self.real)

    def __repr__(self) -> str:
        return repr(self.real)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"time:{self.name}",)

    def __copy__(self) -> "StandIn":
        return self

    def __deepcopy__(self, memo: object) -> "StandIn":
        return self


class Rebinding:
    """Both moves touch only a place that holds the other function, so a user's mock is never overwritten."""

    def __init__(self, stand_ins: Iterable[StandIn]) -> None:
        self._stand_ins = {id(stand_in.real): stand_in for stand_in in stand_ins}
        self._reals = {id(stand_in): stand_in.real for stand_in in self._stand_ins.values()}
        # While freezegun is on, its own functions are where the real ones will be again.
        freezegun = sys.modules.get("freezegun.api")
        frozen = [id(fake) for name in host.REBOUND if (fake := getattr(freezegun, f"fake_{name}", None))]
        self._index = Index({*self._stand_ins, *self._reals, *frozen}, host.REBOUND)
        self._reducer = self._reduce_builtin
        self._applied = False

    def search(self) -> None:
        self._index.refresh(_is_left_alone)

    def apply(self) -> None:
        self.search()
        self._applied = True
        self._swap(self._stand_ins)
        copyreg.dispatch_table.setdefault(BuiltinFunctionType, self._reducer)

    def undo(self) -> None:
        if self._applied:  # Any module that was imported meanwhile may have taken a stand-in.
            self._index.refresh(_holds_the_originals)
            self._applied = False
        self._swap(self._reals)
        if copyreg.dispatch_table.get(BuiltinFunctionType) is self._reducer:
            del copyreg.dispatch_table[BuiltinFunctionType]

    def _swap(self, replacements: Mapping[int, object]) -> None:
        for get, put in self._index.places.values():
            try:
                if (held := id(get())) in replacements:
                    put(replacements[held])
            except EMPTY:
                continue

    def _reduce_builtin(self, function: BuiltinFunctionType) -> Any:
        """pickle refuses a function that is not what its module now has by that name."""
        return self._stand_ins.get(id(function), function).__reduce__()


@cache
def _holds_the_originals(module: object) -> bool:
    return isinstance(module, str) and within(module, (OWN_PACKAGE, "freezegun", "unittest.mock"))


@cache
def _is_left_alone(module: object) -> bool:
    if module in ("time", "sched", "timeit"):
        return False
    return is_stdlib(module) or keeps_real_time(module) or _holds_the_originals(module)
