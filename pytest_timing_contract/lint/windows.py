"""TIM002 to TIM004: how a generation window is built."""

import ast
from collections.abc import Iterator
from itertools import zip_longest

import attrs

from .aliases import Aliases
from .config import WINDOW_FIELDS, Config
from .flow import origins, reaching
from .outline import Outline, place, text
from .syntax import Hits, converted, entries, is_always_none, label, number, quote, targets, words

_DURATION = "generation_duration_ms"
_OTHER_ROLES = {"user", "human", "system", "tool"}
_UNITS = {1e3, 1e6, 1e9, 1e-3, 1e-6, 1e-9}


@attrs.frozen(kw_only=True)
class _Message:
    """A call or a dict that gives an assistant's message a duration."""

    node: ast.Call | ast.Dict
    fields: dict[str | None, ast.expr]
    """By our names for them."""
    is_window: bool
    """Whether it builds a whole window, and doesn't change, copy or merely mention one."""


def _messages(aliases: Aliases, config: Config) -> Iterator[_Message]:
    outline, spellings = aliases.outline, config.spellings(_DURATION)
    holders = [outline.parent[keyword] for keyword in outline.nodes(ast.keyword) if keyword.arg in spellings]
    holders += [outline.parent[value] for value, key in outline.keys.items() if text(key) in spellings]
    ours = {theirs: name for name in WINDOW_FIELDS for theirs in config.spellings(name)}
    for node in dict.fromkeys(holders):
        if not isinstance(node, ast.Call | ast.Dict):
            continue
        fields = {ours.get(name or "", name): value for name, value in entries(node).items()}
        maker = aliases.last_name(node.func) if isinstance(node, ast.Call) else "dict"
        is_named = maker in config.window_constructors
        if text(fields.get("role")) not in (None, "assistant") or not (
            is_named or _OTHER_ROLES.isdisjoint(words(maker))
        ):
            continue
        has_shape = {"started_at", "completed_at"} <= fields.keys() and (
            maker == "dict" or maker.lstrip("_")[:1].isupper()
        )
        if not is_always_none(outline, fields[_DURATION]):
            is_copy = not isinstance(fields[_DURATION], ast.Name) and label(fields[_DURATION]) in spellings
            yield _Message(node=node, fields=fields, is_window=is_named or (has_shape and not is_copy))


def same_bounds(aliases: Aliases, config: Config) -> Hits:
    outline = aliases.outline
    for message in _messages(aliases, config):
        lo, hi = message.fields.get("started_at"), message.fields.get("completed_at")
        if message.is_window and lo and hi and not is_always_none(outline, lo) and _same(outline, lo, hi):
            yield (
                message.node,
                f"this window has a duration, but starts and ends at {quote(lo)}: give it its real bounds, "
                "or None for a duration",
            )


def _same(outline: Outline, left: ast.expr, right: ast.expr) -> bool:
    if isinstance(left, ast.Name) and isinstance(right, ast.Name):
        return left.id == right.id or _first_holder(outline, left) is _first_holder(outline, right)
    if any(isinstance(part, ast.Call) and label(part.func) in ("next", "pop", "popleft") for part in ast.walk(left)):
        return False
    return all(_shape(a) == _shape(b) for a, b in zip_longest(ast.walk(left), ast.walk(right)))


def _shape(node: ast.AST | None) -> object:
    """A node without its children, which `ast.dump` would recurse into."""
    values = [value for _, value in ast.iter_fields(node)] if node else []
    return type(node), [len(v) if isinstance(v, list) else isinstance(v, ast.AST) or repr(v) for v in values]


def _first_holder(outline: Outline, name: ast.Name) -> object:
    """After `end = start`, both names lead to the binding of `start`."""
    for _ in range(10):
        if len(bindings := reaching(outline, name)) != 1:
            break
        if not isinstance(value := bindings[0].value, ast.Name):
            return value or bindings[0]
        name = value
    return name


def no_message_id(aliases: Aliases, config: Config) -> Hits:
    outline = aliases.outline
    for message in _messages(aliases, config):
        node, given = message.node, message.fields.get("message_id")
        may_be_elsewhere = None in message.fields or bool(getattr(node, "args", ()))
        is_missing = is_always_none(outline, given) if given else not may_be_elsewhere
        if message.is_window and is_missing and not _gets_id_later(outline, node, config):
            yield node, "this window has a duration but no `message_id`: give it the id of its message"


def _gets_id_later(outline: Outline, node: ast.AST, config: Config) -> bool:
    return any(
        f"{place(target)}{step}" in outline.scope[node].bindings
        for target in targets(outline.parent[node])
        for name in config.spellings("message_id")
        for step in (f".{name}", f"[{name!r}]")
    )


def duration_by_hand(aliases: Aliases, config: Config) -> Hits:
    for node, name, value in _durations(aliases, config):
        if _is_worked_out(aliases, value):
            yield node, f"`{name}` is worked out by hand: take it from close_window(mark=..., now=..., tools=...)"


def _durations(aliases: Aliases, config: Config) -> Iterator[tuple[ast.AST, str, ast.AST]]:
    """Each place that sets a window's duration: the node to report, the field's name there, and the value."""
    outline, spellings = aliases.outline, config.spellings(_DURATION)
    for message in _messages(aliases, config):
        value = message.fields[_DURATION]
        # A dict with no bound is as likely a row of a report.
        if isinstance(message.node, ast.Call) or not {"started_at", "completed_at", "message_id"}.isdisjoint(
            message.fields
        ):
            name = next(name for name, given in entries(message.node).items() if given is value)
            yield value, str(name), value

    # A variable that goes on to a field is judged there, where its message's role is known.
    passed = [keyword.value for keyword in outline.nodes(ast.keyword)] + list(outline.keys)
    passed_on = {(outline.scope[v], v.id) for v in passed if isinstance(v, ast.Name) and v.id in spellings}
    changes = [(change, change.target, change) for change in outline.nodes(ast.AugAssign)]
    plain: list[ast.Assign | ast.AnnAssign] = [*outline.nodes(ast.Assign), *outline.nodes(ast.AnnAssign)]
    assignments = [(assign, target, assign.value) for assign in plain for target in targets(assign)]
    for statement, target, set_to in (*changes, *assignments):
        is_passed_on = isinstance(target, ast.Name) and (outline.scope[target], target.id) in passed_on
        if set_to and label(target) in spellings and not is_passed_on:
            yield statement, label(target), set_to


def _is_worked_out(aliases: Aliases, value: ast.AST) -> bool:
    """A subtraction or a change of unit is. To share out or add up durations from elsewhere is not."""
    pending = [value]
    seen: set[ast.AST] = set()
    while pending and len(seen) < 1000:
        for node in origins(aliases.outline, pending.pop()):
            if node in seen:
                continue
            seen.add(node)
            if isinstance(node, ast.BinOp | ast.AugAssign):
                sides = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.target, node.value]
                if isinstance(node.op, ast.Sub) or any(number(side) in _UNITS for side in sides):
                    return True
                if not any(_is_from_close_window(aliases, side) for side in sides):
                    pending += sides
            elif inner := converted(aliases, node):
                pending.append(inner)
            elif isinstance(node, ast.Call):
                if aliases.last_name(node.func) in ("total_seconds", "elapsed_ms"):
                    return True
                if aliases.resolve(node.func) in ("min", "max"):
                    pending += node.args
    return False


def _is_from_close_window(aliases: Aliases, node: ast.AST) -> bool:
    """A share of such a value is right, however its weight is worked out."""
    values = [getattr(binding.node, "value", None) for binding in reaching(aliases.outline, node)] or [node]
    calls = [value.value if isinstance(value, ast.Subscript) else value for value in values]
    return all(isinstance(call, ast.Call) and aliases.last_name(call.func) == "close_window" for call in calls)
