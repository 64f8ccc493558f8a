"""What a name stands for, however it was imported, renamed or shadowed."""

import ast
import builtins

from .flow import reaching
from .outline import Binding, Function, Outline

_LONGEST_CHAIN = 30
# What `from module import *` is known to bring, of the names that anyone asks about.
_STARS = {
    "time": "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns sleep gmtime localtime ctime asctime "
    "strftime clock_gettime clock_gettime_ns CLOCK_REALTIME CLOCK_MONOTONIC",
    "datetime": "date datetime time timedelta",
    "dataclasses": "dataclass field replace",
    "math": "fsum floor ceil",
}


class Aliases:
    """After `import time as t` and `now = t.monotonic`, `resolve` gives "time.monotonic" for the node `now`."""

    def __init__(self, tree: ast.AST) -> None:
        self.outline = Outline(tree)
        self._resolved: dict[ast.AST, str | None] = {}
        self._members: dict[ast.AST, dict[str, list[Binding]]] = {}

    def resolve(self, node: ast.AST, _depth: int = 0) -> str | None:
        """The dotted name of an expression in the tree. A builtin, a name that is never bound, and a function or class
        of this module are bare. None for a parameter, any other value, and a name with more than one meaning."""
        if node not in self._resolved and _depth < _LONGEST_CHAIN:
            self._resolved[node] = None  # For `a = b` and `b = a`.
            self._resolved[node] = self._resolve(node, _depth + 1)
        return self._resolved.get(node)

    def last_name(self, node: ast.AST) -> str:
        """The name without its module, for what each project has its own of. Empty if there is none."""
        if dotted := self.resolve(node):
            return dotted.rpartition(".")[2]
        return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""

    def _resolve(self, node: ast.AST, depth: int) -> str | None:
        if isinstance(node, ast.Name):
            if self.outline.home(node.id, self.outline.scope[node]) is None:
                return self._unbound(node.id)
            return self._agreed(reaching(self.outline, node, within_function=False), depth)
        if isinstance(node, ast.Attribute):
            if owner := self.resolve(node.value, depth):
                return f"{owner}.{node.attr}".removeprefix("builtins.")
            return self._agreed(reaching(self.outline, node) or self._member(node), depth)
        if isinstance(node, ast.Call) and node.args and self.resolve(node.func, depth) == "staticmethod":
            return self.resolve(node.args[0], depth)
        return None

    def _unbound(self, name: str) -> str:
        if not hasattr(builtins, name):
            for module in reversed(self.outline.starred):
                if name in _STARS.get(module, "").split():
                    return f"{module}.{name}"
        return name

    def _agreed(self, bindings: list[Binding], depth: int) -> str | None:
        # What follows `except ImportError:` is for some other Python.
        usual = [b for b in bindings if not isinstance(self.outline.parent[b.node], ast.ExceptHandler)]
        is_import = any(binding.imported for binding in usual)
        meanings = {self._meaning(binding, depth) for binding in (usual if is_import else bindings)}
        return meanings.pop() if len(meanings) == 1 else None

    def _meaning(self, binding: Binding, depth: int) -> str | None:
        if binding.value:
            return self.resolve(binding.value, depth)
        if isinstance(binding.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return binding.node.name
        return binding.imported and binding.imported.removeprefix("builtins.")

    def _member(self, node: ast.Attribute) -> list[Binding]:
        """For `self.name`, all that its class assigns to it."""
        if not (isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")):
            return []
        method = self.outline.home(node.value.id, self.outline.scope[node])
        if not (method and method.outer and isinstance(cls := method.outer.node, ast.ClassDef)):
            return []
        if cls not in self._members:
            members = self._members[cls] = {}
            for name, bindings in method.outer.bindings.items():
                # An annotated name is a field, whose value here is only a default.
                members[name] = [Binding(node=b.node) if isinstance(b.node, ast.AnnAssign) else b for b in bindings]
            for scope in (self.outline.inner[item] for item in cls.body if isinstance(item, Function)):
                for name, bindings in scope.bindings.items():
                    if name.startswith(("self.", "cls.")):
                        members.setdefault(name.partition(".")[2], []).extend(bindings)
        bindings = self._members[cls].get(node.attr, [])
        return bindings if len(bindings) < _LONGEST_CHAIN else []
