"""TIM001: a zero that stands in for a duration nobody measured."""

import ast

from ..policy.fields import looks_like_time
from .aliases import Aliases
from .config import Config
from .outline import Outline, place, text
from .sums import Sums
from .syntax import (
    Hits,
    converted,
    destination,
    entries,
    label,
    lookup_key,
    number,
    presence,
    scaled,
    targets,
    words,
)

_MEASURED = {"duration", "elapsed", "latency"}
_INSTANTS = {"start", "started", "begin", "end", "ended", "due", "now", "deadline", "created", "updated"}
# A name with one of these looks like time, but is a rate, a count or a setting.
_NOT_MEASURED = {"per", "count", "timeout", "limit", "budget", "ttl", "threshold", "tolerance", "backoff"}
# For these, a literal 0 is a choice, or where a sum starts.
_CHOSEN = {"delay", "sleep", "interval", "jitter", "offset", "grace", "floor", "margin", "min", "max"}
_CHOSEN |= {"total", "sum", "accumulated", "cumulative"}
_FIELD_MAKERS = {"field", "Field", "ib", "attrib", "Column", "mapped_column"}


def zero_for_unmeasured(aliases: Aliases, config: Config) -> Hits:
    outline = aliases.outline
    sums = Sums(aliases)
    for zero in outline.nodes(ast.Constant):
        if zero.value != 0 or number(zero) is None:
            continue
        if fallback := _fallback(aliases, zero):
            node, missing = fallback
            whole = sums.whole(node)
            name = _subject(aliases, missing)
            if not (_is_duration(name, config) or _is_setting(name) or _is_stamp(name)):
                name = destination(outline, whole)
            if _is_duration(name, config) and not sums.is_neutral(whole):
                yield node, f"a missing `{name}` becomes 0, which reads as a measurement: keep it None"
        elif field := _field(aliases, zero):
            name, node = field
            chosen = name not in config.duration_fields and (name.isupper() or not _CHOSEN.isdisjoint(words(name)))
            is_sum = name in sums.fields or sums.starts(node)
            if _is_duration(name, config) and not (chosen or is_sum or _is_expected(outline, node)):
                yield node, f"`{name}` is a literal 0, which reads as a measurement: use None until it is measured"


def _is_duration(name: str, config: Config) -> bool:
    if name in config.duration_fields or name in config.spellings("generation_duration_ms"):
        return True
    return " " not in name and looks_like_time(name) and not (_is_stamp(name) or _is_setting(name))


def _is_stamp(name: str) -> bool:
    """`started_at` and `start_time` are; `cold_start_ms` and `start_latency` are not."""
    parts = words(name)
    if "at" in parts or "timestamp" in parts:
        return True
    return len(parts) == 2 and parts[0] in _INSTANTS and parts[1] not in _MEASURED


def _is_setting(name: str) -> bool:
    return not _NOT_MEASURED.isdisjoint(words(name))


def _subject(aliases: Aliases, node: ast.AST) -> str:
    while inner := converted(aliases, node) or scaled(node) or (isinstance(node, ast.NamedExpr) and node.value):
        node = inner
    return text(node) or label(node)


def _fallback(aliases: Aliases, zero: ast.Constant) -> tuple[ast.AST, ast.AST] | None:
    """The construct that gives `zero` when something is missing, and that something."""
    parents = aliases.outline.parent
    parent = parents[zero]
    if isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.Or) and parent.values[-1] is zero:
        first = parent.values[-2]
        # In `d.get(key, 0) or 0`, the first zero is the one to report.
        return None if isinstance(first, ast.Call) and number(_default(first)) == 0 else (parent, first)
    call = parents[parent] if isinstance(parent, ast.keyword) else parent
    if isinstance(call, ast.Call) and _default(call) is zero:
        again = parents[call]
        return (again if isinstance(again, ast.BoolOp) and number(again.values[-1]) == 0 else call), call
    if isinstance(parent, ast.IfExp) and zero is not parent.test:
        asked, there = presence(parent.test)
        other = parent.body if zero is parent.orelse else parent.orelse
        if there == (zero is parent.orelse) and _asks_presence(aliases, parent.test, asked, other):
            return parent, other
    if isinstance(parent, ast.Assign) and isinstance(branch := parents[parent], ast.If):
        asked, there = presence(branch.test)
        if not there and parent is branch.body[0] and place(asked) and place(asked) == place(parent.targets[0]):
            return zero, asked
    return None


def _asks_presence(aliases: Aliases, test: ast.expr, asked: ast.expr, other: ast.expr) -> bool:
    """`x if x else 0` does, and `pause_ms if retrying else 0` doesn't."""
    if isinstance(asked, ast.BoolOp) and isinstance(asked.op, ast.And):
        return any(_asks_presence(aliases, part, presence(part)[0], other) for part in asked.values[:5])
    if isinstance(asked, ast.Call) and aliases.resolve(asked.func) in ("isinstance", "hasattr") and asked.args:
        asked = asked.args[0]
    elif isinstance(test, ast.Compare) and asked is not test and not text(asked):
        return number(other) is None
    name = text(asked) or place(asked) or label(asked)
    return bool(name) and any(name in (place(part), text(part)) for part in ast.walk(other))


def _default(call: ast.Call) -> ast.expr | None:
    if (key := lookup_key(call)) is None:
        return None
    return call.args[-1] if call.args[-1] is not key else entries(call).get("default")


def _field(aliases: Aliases, zero: ast.Constant) -> tuple[str, ast.AST] | None:
    """The field or keyword that `zero` is given to, and the node that holds it."""
    outline = aliases.outline
    node: ast.AST = zero
    parent = outline.parent[zero]
    call = outline.parent[parent] if isinstance(parent, ast.keyword) and parent.arg == "default" else parent
    if isinstance(call, ast.Call) and aliases.last_name(call.func) in _FIELD_MAKERS:
        node, parent = call, outline.parent[call]
    if isinstance(parent, ast.keyword | ast.Dict):
        return destination(outline, node), parent if isinstance(parent, ast.keyword) else node
    if isinstance(parent, ast.arguments):
        name = outline.parameters[node].arg
        return None if _MEASURED.isdisjoint(words(name)) else (name, node)
    for target in targets(parent):
        name, owner = label(target), outline.scope[node].node
        if isinstance(owner, ast.ClassDef):
            return name, parent
        is_attribute = getattr(owner, "name", "") == "__init__" and place(target) == f"self.{name}"
        if is_attribute and name[0] != "_" and not _MEASURED.isdisjoint(words(name)):
            return name, parent
    return None


def _is_expected(outline: Outline, node: ast.AST) -> bool:
    """In what a test expects, 0 is a reading."""
    return any(
        isinstance(parent, ast.Assert)
        or (isinstance(parent, ast.keyword | ast.Assign) and "expected" in words(destination(outline, child)))
        for child, parent in outline.lineage(node)
    )
