"""Small questions about syntax that more than one rule asks."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from .aliases import Aliases
from .flow import origins
from .outline import Outline, text

Hits = Iterator[tuple[ast.AST, str]]
"""What a rule yields: each node that is wrong, with the message."""

_CONVERSIONS = {"int", "float", "round", "abs", "math.floor", "math.ceil"}


def number(node: ast.AST | None) -> float | None:
    value = node.value if isinstance(node, ast.Constant) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def is_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def is_always_none(outline: Outline, node: ast.AST) -> bool:
    return all(map(is_none, origins(outline, node)))


def label(node: ast.AST) -> str:
    """The last name in `name`, `a.name`, `a["name"]`, `a.get("name")`, `getattr(a, "name")` or `a.name()`."""
    if isinstance(node, ast.Call):
        if key := lookup_key(node):
            return text(key) or label(key)
        node = node.func
    if isinstance(node, ast.Subscript):
        return text(node.slice) or label(node.value)
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def lookup_key(call: ast.Call) -> ast.expr | None:
    if isinstance(call.func, ast.Attribute) and call.func.attr in ("get", "pop") and call.args:
        return call.args[0]
    if isinstance(call.func, ast.Name) and call.func.id == "getattr" and len(call.args) > 1:
        return call.args[1]
    return None


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def converted(aliases: Aliases, node: ast.AST) -> ast.expr | None:
    """The `x` of `float(x)`, `round(x, 3)` and the like."""
    if isinstance(node, ast.Call) and node.args and aliases.resolve(node.func) in _CONVERSIONS:
        return node.args[0]
    return None


def scaled(node: ast.AST) -> ast.expr | None:
    """The `x` of `x * 1000`, `1000 * x` or `x / 1e9`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div | ast.FloorDiv):
        if number(node.right) is not None:
            return node.left
        if number(node.left) is not None and isinstance(node.op, ast.Mult):
            return node.right
    return None


def outermost(aliases: Aliases, node: ast.AST) -> ast.AST:
    """The largest expression that is `node` in another type or unit."""
    parent = aliases.outline.parent
    while node in (converted(aliases, parent[node]), scaled(parent[node])):
        node = parent[node]
    return node


def entries(node: ast.Call | ast.Dict) -> dict[str | None, ast.expr]:
    """A call's keywords, or a dict's items. What has no literal name, such as `**rest`, is under None."""
    if isinstance(node, ast.Call):
        return {keyword.arg: keyword.value for keyword in node.keywords}
    return {text(key): value for key, value in zip(node.keys, node.values, strict=True)}


def destination(outline: Outline, node: ast.AST) -> str:
    """The name of the variable, field or keyword that gets this value, or of the function that returns it."""
    parent = outline.parent[node]
    if isinstance(parent, ast.keyword):
        return parent.arg or ""
    if isinstance(parent, ast.Dict):
        return text(outline.keys.get(node)) or ""
    if isinstance(parent, ast.Return):
        return getattr(outline.scope[node].node, "name", "")
    return next(map(label, targets(parent)), "")


def targets(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return node.targets
    return [node.target] if isinstance(node, ast.AnnAssign | ast.NamedExpr) else []


def presence(test: ast.expr) -> tuple[ast.expr, bool]:
    """What a condition asks about, and whether it holds when that is there (`x`, `x is not None`) or when it isn't."""
    there = True
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, there = test.operand, not there
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        (op,), (right,) = test.ops, test.comparators
        if is_none(right) or is_none(test.left):
            return test.left if is_none(right) else right, there == isinstance(op, ast.IsNot | ast.NotEq)
        if isinstance(op, ast.In | ast.NotIn) and text(test.left):
            return test.left, there == isinstance(op, ast.In)
    return test, there


def quote(node: ast.AST) -> str:
    """Source for a message, which stays short however large the expression is."""
    source = "..." if any(islice(ast.walk(node), 60, None)) else ast.unparse(node)
    return f"`{source}`" if len(source) <= 60 else f"`{source[:57]}...`"
