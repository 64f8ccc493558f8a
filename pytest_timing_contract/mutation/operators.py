"""The timing defects, each a pure function of a node of the syntax tree.

An operator is offered every node of a file. For each mutant it yields a node, which is that one or one beneath it,
and what to put in its place. It changes nothing itself.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import attrs

from ..policy.fields import looks_like_time


@attrs.frozen(kw_only=True)
class Place:
    """Where a node stands."""

    parent: ast.AST
    function: str | None
    """The name of the nearest function around the node."""
    real_name: Callable[[ast.AST], str]
    """The last part of the dotted name that an expression stands for, however it was imported or renamed."""


Change = tuple[ast.expr, ast.expr] | tuple[ast.stmt, ast.stmt]
Operator = Callable[[ast.AST, Place], Iterable[Change]]

_MONOTONIC = ("monotonic", "perf_counter")
_OTHER_BOUNDARY: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
}
_TIME_WORD = re.compile(
    r"(clock|deadline|timeout)(_|$)|(^|_)(now|time|timer|monotonic|perf_counter|expires|expiry|ttl|delay|seconds)(_|$)"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CONTAINERS = frozenset({"list", "dict", "set", "frozenset", "tuple", "deque", "OrderedDict", "Counter"})
# A clock's `now()` may be a number, or a naive or an aware datetime. A reading of another kind would raise a TypeError
# in any test at all, and the kill would show nothing.
_HOST_NOW = (
    "lambda t: __import__('datetime').datetime.now(t.tzinfo) if hasattr(t, 'tzinfo') else __import__('time').time()"
)


def sum_for_union(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Call(args=[first, *_]) if not isinstance(first, ast.Starred):
            if re.search("merge|union|coalesce", place.real_name(node.func), re.IGNORECASE):
                yield node, first


def host_clock(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Call(func=ast.Attribute(value=clock, attr=read)) if _name(clock).lower().endswith("clock"):
            if read == "now":
                yield node, ast.Call(_expression(_HOST_NOW), [node], [])
            elif read in ("time", *_MONOTONIC):
                yield node, _expression(f"__import__('time').{read}()")


def monotonic_to_wall(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Call(func=ast.Attribute(value=source, attr=read)) if read in _MONOTONIC:
            yield node.func, ast.Attribute(source, "time", ast.Load())
        case ast.Call(func=ast.Name()) if place.real_name(node.func) in _MONOTONIC:
            yield node.func, _expression("__import__('time').time")


def none_to_zero(node: ast.AST, place: Place) -> Iterator[Change]:
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.Return | ast.keyword):
        for none in _nones(node.value):
            yield none, ast.Constant(0.0)


def none_as_falsy(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Compare(left=value, ops=[ast.Is()], comparators=[ast.Constant(value=None)]):
            yield node, ast.UnaryOp(ast.Not(), value)
        case ast.Compare(left=value, ops=[ast.IsNot()], comparators=[ast.Constant(value=None)]):
            is_a_condition = getattr(place.parent, "test", None) is node
            yield node, value if is_a_condition else ast.Call(_expression("bool"), [value], [])


def unit_slip(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Constant(value=int(factor) | float(factor)) if factor in (1e3, 1e6, 1e9):
            yield node, ast.Constant(1)


def deadline_boundary(node: ast.AST, place: Place) -> Iterator[Change]:
    if isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
        for index, op in enumerate(node.ops):
            if type(op) in _OTHER_BOUNDARY and any(_mentions_time(side) for side in operands[index : index + 2]):
                ops = [*node.ops[:index], _OTHER_BOUNDARY[type(op)](), *node.ops[index + 1 :]]
                yield node, ast.Compare(node.left, ops, node.comparators)


def drop_clamp(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Call(func=ast.Name(id="min" | "max"), args=[first, second], keywords=[]):
            kept = second if _is_literal(first) else first
            if not _is_literal(kept) and ast.Starred not in (type(first), type(second)):
                yield node, kept


def drop_reset(node: ast.AST, place: Place) -> Iterator[Change]:
    if place.function == "__init__":
        return
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="clear"))):
            yield node, ast.Pass()
        case ast.Assign(targets=targets, value=value) if all(_resets(target, value, place) for target in targets):
            yield node, ast.Pass()
        case ast.AnnAssign(target=target, value=ast.expr() as value) if _resets(target, value, place):
            yield node, ast.Pass()


def drop_id(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.keyword(arg=str(name)) if name.endswith("_id"):
            yield from _to_none(node.value)


def drop_timeout(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.keyword(arg="timeout"):
            yield from _to_none(node.value)
        case ast.Call(args=[_, limit, *_]) if place.real_name(node.func) == "wait_for":
            yield from _to_none(limit)
        case ast.Call(args=[limit, *_]) | ast.Call(keywords=[ast.keyword(arg="delay", value=limit)]):
            if place.real_name(node.func) == "timeout":
                yield from _to_none(limit)


def drop_cancel(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Expr(value=ast.Call(func=called) | ast.Await(value=ast.Call(func=called))):
            if place.real_name(called) == "cancel":
                yield node, ast.Pass()


def drop_await(node: ast.AST, place: Place) -> Iterator[Change]:
    match node:
        case ast.Expr(value=ast.Await()):
            yield node, ast.Pass()


OPERATORS: Mapping[str, Operator] = {
    operator.__name__.replace("_", "-"): operator
    for operator in (
        sum_for_union,
        host_clock,
        monotonic_to_wall,
        none_to_zero,
        none_as_falsy,
        unit_slip,
        deadline_boundary,
        drop_clamp,
        drop_reset,
        drop_id,
        drop_timeout,
        drop_cancel,
        drop_await,
    )
}


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _name(node: ast.AST) -> str:
    """The last part of a dotted name as it is written, or nothing."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _nones(value: ast.expr | None) -> Iterator[ast.expr]:
    match value:
        case ast.Constant(value=None):
            yield value
        case ast.IfExp():
            yield from _nones(value.body)
            yield from _nones(value.orelse)
        case ast.Tuple():
            for element in value.elts:
                yield from _nones(element)


def _to_none(value: ast.expr) -> Iterator[Change]:
    match value:
        case ast.Constant(value=None) | ast.Starred():
            pass
        case _:
            yield value, ast.Constant(None)


def _mentions_time(operand: ast.expr) -> bool:
    names = [_name(node) for node in ast.walk(operand)]
    for node in ast.walk(operand):
        match node:
            case ast.Subscript(slice=ast.Constant(value=str(key))):
                names.append(key)
    return any(looks_like_time(name) or _TIME_WORD.search(_CAMEL_HUMP.sub("_", name).lower()) for name in names)


def _is_literal(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _resets(target: ast.expr, value: ast.expr, place: Place) -> bool:
    match target, value:
        case ast.Tuple(elts=targets), ast.Tuple(elts=values):
            return all(_resets(*pair, place) for pair in zip(targets, values, strict=False))
        case ast.Attribute(), ast.Constant(value=constant):
            return not constant and constant is not False
        case ast.Attribute(), ast.List(elts=[]) | ast.Tuple(elts=[]) | ast.Dict(keys=[]):
            return True
        case ast.Attribute(), ast.Call(func=called, args=[], keywords=[]):
            return place.real_name(called) in _CONTAINERS
    return False
