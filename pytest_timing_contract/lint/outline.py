"""One walk over a syntax tree: its nodes by type, their parents, and where each name is bound."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

import attrs

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_N = TypeVar("_N", bound=ast.AST)


@attrs.frozen(kw_only=True, eq=False)
class Binding:
    """A place where something gets a value. With neither `value` nor `imported`, the source doesn't say which."""

    node: ast.AST
    """The statement, parameter or other node that binds. It takes effect where this ends."""
    value: ast.expr | ast.AugAssign | None = None
    imported: str | None = None


@attrs.define(kw_only=True, eq=False)
class Scope:
    node: ast.AST
    outer: "Scope | None" = None
    bindings: defaultdict[str, list[Binding]] = attrs.Factory(lambda: defaultdict(list))
    """By `place`, in source order."""


def place(node: ast.AST) -> str | None:
    """The text of something that can be assigned to and read back: `a`, `a.b` or `a['b']`."""
    steps = []
    while not isinstance(node, ast.Name):
        if isinstance(node, ast.Attribute):
            steps.append(f".{node.attr}")
        elif isinstance(node, ast.Subscript) and (key := text(node.slice)) is not None:
            steps.append(f"[{key!r}]")
        else:
            return None
        node = node.value
    return node.id + "".join(reversed(steps))


def text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def start(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def defaults(arguments: ast.arguments) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each parameter that can be named or placed, with its default."""
    positional = arguments.posonlyargs + arguments.args
    padded = [None] * (len(positional) - len(arguments.defaults)) + [*arguments.defaults, *arguments.kw_defaults]
    return list(zip(positional + arguments.kwonlyargs, padded, strict=True))


class Outline:
    """Nothing here recurses, so any tree that Python can parse is shallow enough."""

    def __init__(self, tree: ast.AST) -> None:
        self.module = Scope(node=tree)
        self.parent: dict[ast.AST, ast.AST] = {}
        self.scope: dict[ast.AST, Scope] = {tree: self.module}
        """The scope in which each node is evaluated."""
        self.inner: dict[ast.AST, Scope] = {}
        """The scope that each function, class and comprehension opens."""
        self.starred: list[str] = []
        """The modules of `from module import *`."""
        self._by_type: defaultdict[type, list[Any]] = defaultdict(list)
        self._walk(tree)
        self._bind_all()
        self.keys: dict[ast.AST, ast.expr | None] = {
            value: key for node in self.nodes(ast.Dict) for key, value in zip(node.keys, node.values, strict=True)
        }
        """The key of each value in a dict display."""
        self.parameters: dict[ast.AST, ast.arg] = {
            default: arg for node in self.nodes(ast.arguments) for arg, default in defaults(node) if default
        }
        """The parameter of each default."""

    def nodes(self, *types: type[_N]) -> list[_N]:
        return [node for type_ in types for node in self._by_type[type_]]

    def lineage(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """(child, parent) pairs, from `node` up to the module."""
        while parent := self.parent.get(node):
            yield node, parent
            node = parent

    def home(self, name: str, scope: Scope) -> Scope | None:
        """The scope whose variable `name` is, when read in `scope`. A class's body is hidden from its methods."""
        found: Scope | None = scope
        while found and (name not in found.bindings or (found is not scope and isinstance(found.node, ast.ClassDef))):
            found = found.outer
        return found

    def _walk(self, tree: ast.AST) -> None:
        parents, scopes, by_type = self.parent, self.scope, self._by_type
        pending = [tree]
        while pending:
            node = pending.pop()
            by_type[type(node)].append(node)
            outer = inner = scopes[node]
            if type(node) in _OPENERS:
                inner = self.inner[node] = Scope(node=node, outer=outer)
            for field in node._fields:
                if field in _LEAVES:
                    continue
                value = getattr(node, field, None)
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST):
                        parents[child] = node
                        scopes[child] = inner if field in _INSIDE else outer
                        pending.append(child)

    def _bind_all(self) -> None:
        node: Any
        for node in self.nodes(ast.Name, ast.Attribute, ast.Subscript):
            if isinstance(node.ctx, ast.Store):
                self._bind_target(node)
        for arg in self.nodes(ast.arg):
            self.inner[self.parent[self.parent[arg]]].bindings[arg.arg].append(Binding(node=arg))
        for node in self.nodes(*_NAMED):
            if name := getattr(node, "name", None):
                # A handler's name is bound before its body runs.
                binder = node.type if isinstance(node, ast.ExceptHandler) and node.type else node
                self.scope[node].bindings[name].append(Binding(node=binder))
        for alias in sorted(self.nodes(ast.alias), key=start):
            self._bind_import(alias)
        for node in self.nodes(ast.Global, ast.Nonlocal):
            self._hand_over(node)
        for scope in (self.module, *self.inner.values()):
            for bindings in scope.bindings.values():
                bindings.sort(key=lambda binding: end(binding.node))

    def _bind_target(self, target: ast.AST) -> None:
        if (name := place(target)) is None:
            return
        scope, parent = self.scope[target], self.parent[target]
        if isinstance(parent, ast.AugAssign):
            binding = Binding(node=parent, value=parent)
        elif isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            if parent.value is None:
                return
            binding = Binding(node=parent, value=parent.value)
            while isinstance(scope.node, Comprehension) and scope.outer:
                scope = scope.outer
        elif isinstance(parent, ast.Tuple | ast.List) and isinstance(assign := self.parent[parent], ast.Assign):
            values = assign.value.elts if isinstance(assign.value, ast.Tuple | ast.List) else []
            # The bound keeps a table of thousands of names from costing its square.
            pairs = zip(parent.elts, values, strict=True) if len(values) == len(parent.elts) < 50 else ()
            binding = Binding(node=assign, value=next((value for left, value in pairs if left is target), None))
        else:
            binding = Binding(node=target)
        scope.bindings[name].append(binding)

    def _bind_import(self, alias: ast.alias) -> None:
        statement = self.parent[alias]
        if isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (statement.module or "")
            if alias.name == "*":
                self.starred.append(module)
                return
            name, imported = alias.asname or alias.name, f"{module.removesuffix('.')}.{alias.name}"
        else:
            name = alias.asname or alias.name.partition(".")[0]
            imported = alias.name if alias.asname else name
        self.scope[alias].bindings[name].append(Binding(node=statement, imported=imported))

    def _hand_over(self, statement: Any) -> None:
        """What a function assigns to a `global` or `nonlocal` name can also be read in that name's own scope."""
        scope = self.scope[statement]
        for name in statement.names:
            home = self.module if isinstance(statement, ast.Global) else scope.outer and self.home(name, scope.outer)
            if home and home is not scope and name in scope.bindings:
                home.bindings[name] += scope.bindings[name]
                scope.bindings[name].append(Binding(node=statement))


_OPENERS = {*Function.__args__, *Comprehension.__args__, ast.ClassDef}
_INSIDE = {"body", "elt", "key", "value", "generators"}
# Python shares one instance of each operator and context among all nodes, so they have no one parent.
_LEAVES = {"ctx", "op", "ops", "id", "attr", "kind", "type_comment", "type_ignores"}
_NAMED: tuple[type[ast.AST], ...] = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.ExceptHandler,
    ast.MatchAs,
    ast.MatchStar,
)
