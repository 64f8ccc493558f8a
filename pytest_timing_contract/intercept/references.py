"""Finds the places where loaded modules hold given functions, so that they can be swapped.

Nothing here runs the code of the objects that it looks at: lazy modules and proxies stay asleep.
"""

import dis
import sys
from collections.abc import Callable, Collection, Iterator
from functools import partial
from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

Place = tuple[Callable[[], object], Callable[[Any], object]]
"""Gets and sets one reference. The getter raises one of `EMPTY` if the reference has been deleted."""

EMPTY = (LookupError, AttributeError, ValueError, TypeError)

# Enough for a module's cached function, its cache, and that cache's timer.
_MOST_INSTANCE_HOPS = 3
_LEAVES = frozenset({str, int, float, bool, bytes, type(None), set, frozenset, ModuleType})
_LARGEST_REGISTRY = 1000
_HEAP_TYPE = 1 << 9
_STORE_GLOBAL = dis.opmap["STORE_GLOBAL"]

_module_vars = vars(ModuleType)["__dict__"].__get__
_class_vars = vars(type)["__dict__"].__get__
_class_mro = vars(type)["__mro__"].__get__
_class_flags = vars(type)["__flags__"].__get__


class Index:
    """The places that hold a function whose id is in `wanted`. Each module is searched once.

    A global with one of `names` is a place whatever it holds, since it may be mocked just now.
    """

    def __init__(self, wanted: Collection[int], names: Collection[str]) -> None:
        self.places: dict[tuple[int, object], Place] = {}
        self._wanted = wanted
        self._names = names
        self._modules: list[ModuleType] = []
        self._last_spec: object = None
        self._searched: dict[str, tuple[ModuleType, object]] = {}

    def refresh(self, skip: Callable[[object], bool]) -> None:
        """Search the modules that are new or reloaded. `skip` is asked about each module's name."""
        modules = list(sys.modules.values())
        # A reload moves its module to the end, with a new spec.
        if modules == self._modules and _spec(modules[-1]) is self._last_spec:
            return
        search = _Search(self._wanted, self._names, self.places, skip)
        searched = {}
        for name, module in sys.modules.copy().items():
            known = self._searched.get(name)
            searched[name] = module, (spec := _spec(module))
            is_new = known is None or known[0] is not module or known[1] is not spec
            if is_new and issubclass(type(module), ModuleType) and not skip(name):
                search.module(_module_vars(module))
        self._searched, self._modules, self._last_spec = searched, modules, _spec(modules[-1])


def _spec(module: object) -> object:
    return _module_vars(module).get("__spec__") if issubclass(type(module), ModuleType) else None


class _Search:
    def __init__(
        self,
        wanted: Collection[int],
        names: Collection[str],
        places: dict[tuple[int, object], Place],
        skip: Callable[[object], bool],
    ) -> None:
        self._wanted = wanted
        self._names = frozenset(names)
        self._places = places
        self._skip = skip
        self._seen: dict[int, int] = {}
        self._pending: list[tuple[Any, int]] = []
        self._layouts: dict[int, list[Any]] = {}

    def module(self, namespace: dict[str, Any]) -> None:
        for name in self._names:
            if name in namespace:
                self._places[id(namespace), name] = _item(namespace, name)
        self._mapping(namespace, _MOST_INSTANCE_HOPS)
        while self._pending:
            self._visit(*self._pending.pop())

    def _meet(self, value: object, hops: int, place: Callable[[Any, Any], Place], owner: object, key: object) -> None:
        if id(value) in self._wanted:
            self._places[id(owner), key] = place(owner, key)
        else:
            self._queue(value, hops)

    def _queue(self, value: object, hops: int) -> None:
        kind = type(value)
        if not (type(kind) is type and kind in _LEAVES) and self._seen.get(id(value), -1) < hops:
            self._seen[id(value)] = hops
            self._pending.append((value, hops))

    def _mapping(self, mapping: dict[str, Any], hops: int) -> None:
        for key, value in dict.copy(mapping).items():
            self._meet(value, hops, _item, mapping, key)

    def _visit(self, value: Any, hops: int) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._function(value, hops)
        elif issubclass(kind, type):
            self._class(value)
        elif kind is staticmethod or kind is classmethod:
            self._meet(value.__func__, hops, _wrapped, value, "__func__")
        elif kind is MethodType:
            self._queue(value.__func__, hops)
            self._queue(value.__self__, hops)
        elif kind is property:
            self._queue(value.fget, hops)
        elif kind is partial:
            self._meet(value.func, hops, _partial_function, value, "func")
            for position, argument in enumerate(value.args):
                self._meet(argument, hops, _partial_argument, value, position)
            self._mapping(value.keywords, hops)
        elif kind is dict or kind is list or kind is tuple:
            self._registry(value, hops)
        elif hops and not issubclass(kind, ModuleType):
            self._instance(value, hops - 1)

    def _registry(self, container: Any, hops: int) -> None:
        """The functions in it are searched. What it holds itself is the program's data, and is left alone."""
        if len(container) <= _LARGEST_REGISTRY:
            for item in list(container.values() if type(container) is dict else container):
                if type(item) is FunctionType:
                    self._queue(item, hops)

    def _function(self, function: FunctionType, hops: int) -> None:
        self._queue(getattr(function, "__wrapped__", None), hops)
        if not self._names.isdisjoint(function.__code__.co_names) and _STORE_GLOBAL in function.__code__.co_code[::2]:
            for step in dis.get_instructions(function.__code__):  # It may yet put one of the functions in a global.
                if step.opcode == _STORE_GLOBAL and not self._skip(function.__globals__.get("__name__")):
                    self._places[id(function.__globals__), step.argval] = _item(function.__globals__, step.argval)
        for position, default in enumerate(function.__defaults__ or ()):
            self._meet(default, hops, _default, function, position)
        if function.__kwdefaults__:
            self._mapping(function.__kwdefaults__, hops)
        for cell in function.__closure__ or ():  # A dataclass keeps its factories here.
            try:
                self._meet(cell.cell_contents, hops, _cell, cell, None)
            except ValueError:
                continue
        if function.__name__ == "__init__" and function.__code__.co_filename.startswith("<attrs"):
            for name in function.__code__.co_names:  # attrs keeps them in globals of the function's own.
                self._meet(function.__globals__.get(name), hops, _item, function.__globals__, name)

    def _class(self, cls: type) -> None:
        attributes = _class_vars(cls)
        if _class_flags(cls) & _HEAP_TYPE and not self._skip(_home(cls)):
            for name, value in attributes.copy().items():
                self._meet(value, _MOST_INSTANCE_HOPS, _class_attribute, cls, name)
            for base in _class_mro(cls)[1:-1]:
                self._queue(base, _MOST_INSTANCE_HOPS)

    def _instance(self, instance: object, hops: int) -> None:
        kind = type(instance)
        if id(kind) not in self._layouts:
            self._layouts[id(kind)] = list(self._layout(kind))
            self._queue(kind, _MOST_INSTANCE_HOPS)
        for descriptor in self._layouts[id(kind)]:
            try:
                value = descriptor.__get__(instance)
            except EMPTY:
                continue
            if descriptor.__name__ != "__dict__":
                self._meet(value, hops, _slot, instance, descriptor)
            elif type(value) is dict:
                self._mapping(value, hops)

    def _layout(self, kind: type) -> Iterator[Any]:
        """The built-in descriptors of an instance's `__dict__` and `__slots__`."""
        if _home(kind) not in ("functools", "types", None) and self._skip(_home(kind)):
            return
        for cls in _class_mro(kind):
            attributes = _class_vars(cls).copy()
            if type(attributes.get("__dict__")) in (GetSetDescriptorType, MemberDescriptorType):
                yield attributes["__dict__"]
            if "__slots__" in attributes:
                yield from (value for value in attributes.values() if type(value) is MemberDescriptorType)


def _home(cls: type) -> str | None:
    home = _class_vars(cls).get("__module__")
    return home if type(home) is str else None


def _item(mapping: dict[str, Any], key: str) -> Place:
    return partial(mapping.get, key), partial(mapping.__setitem__, key)


def _class_attribute(cls: type, name: str) -> Place:
    return partial(_class_vars(cls).get, name), partial(type.__setattr__, cls, name)


def _slot(instance: object, descriptor: MemberDescriptorType) -> Place:
    return partial(descriptor.__get__, instance), partial(descriptor.__set__, instance)


def _cell(cell: CellType, _: None) -> Place:
    return partial(getattr, cell, "cell_contents"), partial(setattr, cell, "cell_contents")


def _wrapped(method: Any, name: str) -> Place:
    return partial(getattr, method, name), method.__init__


def _default(function: Any, position: int) -> Place:
    def put(value: object) -> None:
        function.__defaults__ = _replaced(function.__defaults__, position, value)

    return lambda: function.__defaults__[position], put


def _partial_function(bound: Any, _: str) -> Place:
    return lambda: bound.func, lambda value: bound.__setstate__((value, bound.args, bound.keywords, vars(bound)))


def _partial_argument(bound: Any, position: int) -> Place:
    def put(value: object) -> None:
        bound.__setstate__((bound.func, _replaced(bound.args, position, value), bound.keywords, vars(bound)))

    return lambda: bound.args[position], put


def _replaced(values: tuple[object, ...], position: int, value: object) -> tuple[object, ...]:
    return (*values[:position], value, *values[position + 1 :])
