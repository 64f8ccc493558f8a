"""Where a zero does no harm: as a term of a sum, at an accumulator's start, and in a few like places."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from .aliases import Aliases
from .outline import Scope, place
from .syntax import destination, label, number, outermost, targets, words

# Time carried over from before is a term of a later sum, and with nothing before, it really is 0.
_CARRIED = {"prior", "carried", "accumulated", "cumulative"}
_COLLECTIONS = (ast.GeneratorExp, ast.ListComp, ast.List, ast.Tuple, ast.Starred)
_MOST_READS = 20


class Sums:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._outline = aliases.outline
        self.fields: set[str] = set()
        """The attributes and keys that the module adds to."""
        self._variables: set[tuple[Scope, str]] = set()
        for target in self._added_to():
            if isinstance(target, ast.Name):
                self._variables.add((self._outline.scope[target], target.id))
            else:
                self.fields.add(label(target))

    def starts(self, value: ast.AST) -> bool:
        """Whether `value` is the first value of something that is then added to."""
        outline = self._outline
        parent = outline.parent[value]
        if isinstance(parent, ast.arguments):
            scope = outline.inner[outline.parent[parent]]
            return (scope, outline.parameters[value].arg) in self._variables
        return any(
            (outline.scope[target], target.id) in self._variables
            if isinstance(target, ast.Name)
            else label(target) in self.fields
            for target in targets(parent)
        )

    def whole(self, node: ast.AST) -> ast.AST:
        """The largest expression that is 0 when `node` is: it may be converted, scaled or clamped."""
        node = outermost(self._aliases, node)
        while self._is_clamp(parent := self._outline.parent[node]):
            node = outermost(self._aliases, parent)
        return node

    def is_neutral(self, value: ast.AST) -> bool:
        """Whether a zero here is never taken for a measurement, also by way of one local variable."""
        if self._is_neutral_here(value):
            return True
        outline = self._outline
        while isinstance(outline.parent[value], _COLLECTIONS):
            value = outline.parent[value]
        match targets(outline.parent[value]):
            case [ast.Name(id=name) as target] if not isinstance(outline.scope[target].node, ast.ClassDef):
                reads = self._reads.get((outline.scope[target], name), [])
                return 0 < len(reads) <= _MOST_READS and all(map(self._is_harmless, reads))
        return False

    def _is_harmless(self, read: ast.Name) -> bool:
        for child, parent in self._outline.lineage(read):
            if isinstance(parent, ast.If | ast.IfExp) and place(parent.test) == read.id:
                otherwise = parent.orelse if isinstance(parent, ast.If) else [parent.orelse]
                if child not in otherwise:
                    return True
        return self._is_neutral_here(self.whole(read))

    def _is_neutral_here(self, node: ast.AST) -> bool:
        parents = self._outline.parent
        parent = parents[node]
        if self.starts(node) or not _CARRIED.isdisjoint(words(destination(self._outline, node))):
            return True
        if isinstance(parent, ast.BinOp | ast.AugAssign):
            is_first = isinstance(parent, ast.BinOp) and node is parent.left
            return isinstance(parent.op, ast.Add) or (isinstance(parent.op, ast.Sub) and not is_first)
        if isinstance(parent, ast.Compare):  # `(x or 0) > 0` asks whether there is any.
            return number(parent.comparators[0]) == 0 and isinstance(parent.ops[0], ast.Gt)
        if self._is_call(parent, "max"):
            return True
        while isinstance(parent, (*_COLLECTIONS, ast.UnaryOp)):
            parent = parents[parent]
        if isinstance(parent, ast.Lambda):
            is_sort_key = destination(self._outline, parent) == "key"
            return is_sort_key or (self._is_call(parents[parent], "map") and self._is_neutral_here(parents[parent]))
        return self._is_call(parent, "sum", "fsum")

    def _is_clamp(self, node: ast.AST) -> bool:
        """`min(x, y)` and `max(x, 0)` pass a zero on, and `max(x, y)` drops it."""
        if not isinstance(node, ast.Call):
            return False
        return self._is_call(node, "min") or (self._is_call(node, "max") and 0 in map(number, node.args[:2]))

    def _is_call(self, node: ast.AST, *names: str) -> bool:
        return isinstance(node, ast.Call) and self._aliases.last_name(node.func) in names

    @cached_property
    def _reads(self) -> dict[tuple[Scope | None, str], list[ast.Name]]:
        reads = defaultdict(list)
        for name in self._outline.nodes(ast.Name):
            if isinstance(name.ctx, ast.Load):
                reads[self._outline.home(name.id, self._outline.scope[name]), name.id].append(name)
        return reads

    def _added_to(self) -> Iterator[ast.expr]:
        for statement in self._outline.nodes(ast.AugAssign):
            if isinstance(statement.op, ast.Add):
                yield statement.target
        for assign in self._outline.nodes(ast.Assign):
            target, value = assign.targets[0], assign.value
            terms = value.args[:] if isinstance(value, ast.Call) and self._is_call(value, "max") else []
            while isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add):
                terms += (value.left, value.right)
                value = value.left
            if terms and place(target) and place(target) in map(place, terms):
                yield target
