"""Which assignments may have given a variable the value that it has where it is read."""

import ast
from bisect import bisect_right
from collections.abc import Iterator

from .outline import Binding, Comprehension, Function, Outline, Scope, end, place, start

# A variable with more candidates than this is of unknown origin, which keeps the work for each read bounded.
_MOST_CANDIDATES = 40
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


def reaching(outline: Outline, read: ast.AST, *, within_function: bool = True) -> list[Binding]:
    """The bindings that may reach `read`, which is a name, an attribute or an item. Empty if that is unknown."""
    if (name := place(read)) is None:
        return []
    scope = outline.scope[read]
    if (home := outline.home(name, scope)) is None:
        return []
    bindings = home.bindings[name]
    while scope is not home and isinstance(scope.node, Comprehension) and scope.outer:
        scope = scope.outer
    if scope is home and not isinstance(home.node, Comprehension):
        found = _in_order(outline, read, bindings, home)
    elif not isinstance(read, ast.Name) or len(bindings) > _MOST_CANDIDATES:
        return []
    elif home is outline.module:
        return [] if within_function else _once_imported(outline, bindings)
    else:
        return bindings  # A closure may run at any time.
    return found if len(found) <= _MOST_CANDIDATES else []


def _once_imported(outline: Outline, bindings: list[Binding]) -> list[Binding]:
    """The bindings of a module's variable that its own later statements have not replaced."""
    module = outline.module
    last = max((n for n, binding in enumerate(bindings) if outline.parent[binding.node] is module.node), default=0)
    return [binding for n, binding in enumerate(bindings) if n >= last or outline.scope[binding.node] is not module]


def _in_order(outline: Outline, read: ast.AST, bindings: list[Binding], scope: Scope) -> list[Binding]:
    path = {parent: child for child, parent in outline.lineage(read)}
    before = bisect_right(bindings, start(read), key=lambda binding: end(binding.node))
    found, certain = [], None
    for binding in reversed(bindings[max(before - _MOST_CANDIDATES - 1, 0) : before]):
        runs = _runs_before(outline, binding.node, path)
        if runs is not False:
            found.append(binding)
        if runs:
            certain = binding
            break
    if certain is None and (before > _MOST_CANDIDATES or not isinstance(read, ast.Name)):
        return []  # An attribute or an item may have had a value before this function ran.

    loops = [node for node in path if isinstance(node, _LOOPS) and outline.scope[node] is scope]
    for loop in reversed(loops):
        if certain is None or end(certain.node) <= start(loop):
            first = bisect_right(bindings, start(loop), key=lambda binding: end(binding.node))
            again = bindings[first : first + _MOST_CANDIDATES + 1]
            return list(dict.fromkeys(found + [binding for binding in again if end(binding.node) <= end(loop)]))
    return found


def _runs_before(outline: Outline, binder: ast.AST, path: dict[ast.AST, ast.AST]) -> bool | None:
    """Whether `binder` has run when the read at the end of `path` does: surely, perhaps (None), or surely not."""
    if isinstance(binder, ast.arg):
        return True
    surely = True
    for child, parent in outline.lineage(binder):
        if parent in path:
            branches = [_branch(parent, node) for node in (child, path[parent])]
            if branches[0] == branches[1] or branches[0] is None:
                return surely or None
            return False if isinstance(parent, ast.If | ast.Match) else None
        if isinstance(parent, Function | ast.ClassDef) or _branch(parent, child) is not None:
            surely = False
    return None


def _branch(parent: ast.AST, child: ast.AST) -> ast.AST | None:
    """The first node of the block of `parent` that holds `child`, if that block may be skipped or cut short."""
    if isinstance(child, ast.match_case | ast.ExceptHandler):
        return child
    if isinstance(child, ast.stmt) and isinstance(parent, (ast.If, ast.Try, ast.TryStar, *_LOOPS)):
        blocks = (getattr(parent, field, None) for field in ("finalbody", "orelse", "body"))
        return next(block[0] for block in blocks if block and end(block[0]) <= end(child))  # type: ignore[no-any-return]
    return None


def origins(outline: Outline, node: ast.AST) -> Iterator[ast.AST]:
    """The expressions whose value `node` may have, through variables and conditionals. A variable that is itself
    among them has a value from elsewhere."""
    pending, seen = [node], set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if len(seen) > 5 * _MOST_CANDIDATES:
            yield node
            return
        if isinstance(node, ast.IfExp):
            pending += (node.body, node.orelse)
        elif isinstance(node, ast.BoolOp):
            pending += node.values if isinstance(node.op, ast.Or) else node.values[-1:]
        elif isinstance(node, ast.NamedExpr):
            pending.append(node.value)
        else:
            values = [binding.value for binding in reaching(outline, node)]
            pending += filter(None, values)
            if not values or None in values:
                yield node
