"""Applies the operators to a file: its mutants, and a copy of its code that tells which of them a test reaches."""

import ast
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import CodeType

import attrs

from ..lint.aliases import Aliases
from ..usage import TimingUsageError, brief
from .loader import PROBE
from .operators import Operator, Place
from .source import Edit, Source

Parents = Mapping[ast.AST, ast.AST]


@attrs.frozen(kw_only=True)
class Mutant:
    source: Source
    operator: str
    edit: Edit
    site: int
    """Which of the file's nodes, in the order of `ast.walk`, must run for the change to matter."""


def find_mutants(source: Source, operators: Mapping[str, Operator]) -> list[Mutant]:
    parents, spared = _parents(source.tree), source.spared_lines()
    numbers = {node: number for number, node in enumerate(ast.walk(source.tree))}
    mutants: dict[Edit, Mutant] = {}
    for node, place in _places(source.tree):
        for name, operator in operators.items():
            for old, new in _changes(name, operator, node, place, source, parents):
                if spared.isdisjoint(range(old.lineno, (old.end_lineno or old.lineno) + 1)):
                    edit = _edit(source, old, new, parents)
                    site = numbers[_site(old, parents)]
                    mutants.setdefault(edit, Mutant(source=source, operator=name, edit=edit, site=site))
    return sorted(mutants.values(), key=lambda mutant: mutant.edit.start)


def probed(source: Source, sites: Iterable[tuple[int, int]]) -> CodeType:
    """The file's code, made to report a number just before it runs a site. `sites` are (site, number) pairs."""
    tree = source.parse()
    nodes, parents = list(ast.walk(tree)), dict(_parents(tree))
    for site, number in sites:
        node = nodes[site]
        probe = ast.Call(ast.Name(PROBE, ast.Load()), [ast.Constant(number)], [])
        new: ast.AST
        if isinstance(node, ast.expr):
            new = ast.BoolOp(ast.Or(), [probe, node])
        else:
            assert isinstance(node, ast.stmt)
            new = ast.If(ast.UnaryOp(ast.Not(), probe), [node], [])
        _replace(parents[node], node, ast.copy_location(new, node))
        parents[node] = new
    with warnings.catch_warnings(action="ignore"):
        try:
            return compile(ast.fix_missing_locations(tree), source.path, "exec", dont_inherit=True)
        except (SyntaxError, RecursionError) as error:
            raise TimingUsageError(f"{source.name} is not valid Python: {error}") from None


def _parents(tree: ast.Module) -> Parents:
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def _places(tree: ast.Module) -> Iterator[tuple[ast.AST, Place]]:
    """Every node but for annotations, docstrings and `from __future__`, which are not behaviour."""
    real_name = Aliases(tree).last_name
    pending: list[tuple[ast.AST, str | None]] = [(tree, None)]
    while pending:
        parent, function = pending.pop()
        function = parent.name if isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef) else function
        place = Place(parent=parent, function=function, real_name=real_name)
        annotations = getattr(parent, "annotation", None), getattr(parent, "returns", None)
        for node in ast.iter_child_nodes(parent):
            match node:
                case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
                    pass
                case _ if node._fields and node not in annotations:
                    yield node, place
                    pending.append((node, function))


def _changes(
    name: str, operator: Operator, node: ast.AST, place: Place, source: Source, parents: Parents
) -> list[tuple[ast.expr | ast.stmt, ast.AST]]:
    try:
        changes: list[tuple[ast.expr | ast.stmt, ast.AST]] = [(old, new) for old, new in operator(node, place) or ()]
    except Exception as error:
        where = f"{source.name}:{getattr(node, 'lineno', 1)}"
        raise TimingUsageError(f"the operator {name!r} failed at {where} with {brief(error)}") from None
    for old, new in changes:
        if not (
            any(isinstance(old, kind) and isinstance(new, kind) for kind in (ast.expr, ast.stmt)) and old in parents
        ):
            raise TimingUsageError(
                f"the operator {name!r} must yield an expression or a statement of the file, and then another to put "
                f"in its place, not {brief((old, new))}"
            )
    return changes


def _edit(source: Source, old: ast.expr | ast.stmt, new: ast.AST, parents: Parents) -> Edit:
    """The smallest edit of the text that has the meaning of the change."""
    text = ast.unparse(ast.fix_missing_locations(new))
    outermost = old
    while isinstance(above := parents[outermost], ast.expr | ast.keyword | ast.comprehension | ast.arguments):
        if not isinstance(above, ast.expr) and not isinstance(above := parents[above], ast.expr):
            break
        outermost = above
    if outermost is old:
        return source.edit(old, text)
    with _replaced(parents[old], old, new):
        whole = source.edit(outermost, ast.unparse(outermost))
    for edit in (source.edit(old, text), source.edit(old, f"({text})")):
        spliced = source.text[whole.start : edit.start] + edit.text + source.text[edit.end : whole.end]
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            if ast.unparse(ast.parse(f"({spliced})", mode="eval")) == whole.text:
                return edit
    return whole  # Inside an f-string, whose quotes may clash with those of the new text.


def _site(node: ast.AST, parents: Parents) -> ast.AST:
    """The node, or the nearest above it, that a probe can be put in front of."""
    site = node
    while not isinstance(node, ast.stmt):
        parent = parents[node]
        is_a_value = isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        is_a_part = isinstance(node, ast.Starred | ast.Slice) or type(parent).__name__ in ("JoinedStr", "TemplateStr")
        if isinstance(node, ast.pattern) or (site is node and (is_a_part or not is_a_value)):
            site = parent
        node = parent
    return site


def _replace(parent: ast.AST, old: ast.AST, new: ast.AST) -> None:
    for field, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, field, new)
        elif isinstance(value, list) and old in value:
            value[value.index(old)] = new


@contextmanager
def _replaced(parent: ast.AST, old: ast.AST, new: ast.AST) -> Iterator[None]:
    fields = {field: value.copy() if isinstance(value, list) else value for field, value in ast.iter_fields(parent)}
    _replace(parent, old, new)
    try:
        yield
    finally:
        vars(parent).update(fields)
