"""TIM006: code that was given a clock, and reads the host's."""

import ast
from collections.abc import Iterator

from .aliases import Aliases
from .config import Config
from .flow import reaching
from .outline import Function, defaults, end, start
from .readings import BY_CLOCK_ID, MONOTONIC, WALL
from .syntax import Hits, entries, is_none, label, presence, quote

_ALWAYS = {*WALL, *MONOTONIC, *BY_CLOCK_ID, "time.sleep", "datetime.date.today"}
# These read the clock unless they are passed a time, at this position.
_UNLESS_TOLD = {"time.gmtime": 0, "time.localtime": 0, "time.ctime": 0, "time.asctime": 0, "time.strftime": 1}
_NOT_CLOCKS = {"bool", "int", "float", "str"}
_RECORDS = {"dataclass", "define", "frozen", "mutable", "s", "attrs", "BaseModel", "NamedTuple", "Struct"}


def host_read(aliases: Aliases, config: Config) -> Hits:
    given = _Given(aliases)
    for node, read in _reads(aliases):
        clocks = given.around(node)
        # Under the fixture `ambient_clock`, the host's functions are the fake clock.
        if clocks and "ambient_clock" not in clocks and not _is_the_fallback(aliases, node):
            yield (
                node,
                f"{quote(read)} uses the host's clock, though this code was given `{clocks[0]}`: use that instead, "
                "or if this is deliberate, end the line with `# timing: host-clock`",
            )


def _reads(aliases: Aliases) -> Iterator[tuple[ast.AST, ast.AST]]:
    for call in aliases.outline.nodes(ast.Call):
        name = aliases.resolve(call.func) or ""
        if name in _ALWAYS:
            yield call, call
        elif name in _UNLESS_TOLD:
            if all(map(is_none, call.args[_UNLESS_TOLD[name] :])):
                yield call, call
        elif name.rpartition(".")[2] == "TurnClock":
            sources = [*call.args, *entries(call).values()]
            if all(aliases.resolve(source) == "time" for source in sources):
                yield call, call
    for keyword in aliases.outline.nodes(ast.keyword):
        if keyword.arg in ("default_factory", "factory") and aliases.resolve(keyword.value) in _ALWAYS:
            yield keyword.value, keyword


def _is_clock(name: str) -> bool:
    return name == "clock" or name.endswith("_clock")


class _Given:
    """The names of the clocks that each function and class takes."""

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._clocks: dict[ast.AST, list[str]] = {}

    def around(self, node: ast.AST) -> list[str]:
        clocks, scope = [], self._aliases.outline.scope[node]
        while scope.outer:
            clocks += self._of(scope.node)
            if isinstance(scope.node, ast.ClassDef):
                break  # A class inside another, or inside a function, has been given nothing by it.
            scope = scope.outer
        return clocks

    def _of(self, node: ast.AST) -> list[str]:
        if node not in self._clocks:
            self._clocks[node] = []
            self._clocks[node] = self._taken_by(node)
        return self._clocks[node]

    def _taken_by(self, node: ast.AST) -> list[str]:
        if isinstance(node, Function):
            return [arg.arg for arg, default in defaults(node.args) if _may_be_clock(arg.arg, arg.annotation, default)]
        if not isinstance(node, ast.ClassDef):
            return []
        outline = self._aliases.outline
        if inits := outline.inner[node].bindings.get("__init__"):
            return self._of(inits[-1].node)
        bases = [binding.node for base in node.bases for binding in reaching(outline, base, within_function=False)]
        clocks = [clock for base in bases if isinstance(base, ast.ClassDef) for clock in self._of(base)]
        makers = [maker.func if isinstance(maker, ast.Call) else maker for maker in node.decorator_list + node.bases]
        if not _RECORDS.isdisjoint(map(self._aliases.last_name, makers)):
            fields = [(label(f.target), f.annotation, f.value) for f in node.body if isinstance(f, ast.AnnAssign)]
            clocks += [field[0] for field in fields if _may_be_clock(*field)]
        return list(dict.fromkeys(clocks))


def _may_be_clock(name: str, annotation: ast.expr | None, default: ast.expr | None) -> bool:
    """`show_clock=False` and `wall_clock: float` are not."""
    if isinstance(annotation, ast.BinOp) and is_none(annotation.right):
        annotation = annotation.left
    is_plain_value = isinstance(annotation, ast.Name) and annotation.id in _NOT_CLOCKS
    has_plain_default = isinstance(default, ast.Constant) and default.value not in (None, ...)
    return _is_clock(name) and not is_plain_value and not has_plain_default


def _is_the_fallback(aliases: Aliases, node: ast.AST) -> bool:
    """Whether the read happens only when no clock was passed, or is part of the default clock itself."""
    outline = aliases.outline
    is_call = isinstance(node, ast.Call) and aliases.last_name(node.func) != "TurnClock"
    for child, parent in outline.lineage(node):
        if isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.Or):
            if child is not parent.values[0] and _is_clock(label(parent.values[0])):
                return True
        elif isinstance(parent, ast.If | ast.IfExp) and child is not parent.test:
            in_else = child is parent.orelse or (isinstance(parent, ast.If) and end(child) > end(parent.body[-1]))
            if _clock_is_there(parent.test) == in_else:
                return True
        elif isinstance(parent, ast.arguments):
            if child in outline.parameters and _is_clock(outline.parameters[child].arg):
                return True
        elif isinstance(parent, ast.ClassDef):
            return _is_clock(label(getattr(child, "target", child)))
        elif isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef):
            is_factory = not {"classmethod", "staticmethod"}.isdisjoint(map(aliases.resolve, parent.decorator_list))
            if is_factory and not is_call and not any(_is_clock(arg.arg) for arg, _ in defaults(parent.args)):
                return True
            if any(
                _leaves_with_a_clock(statement) and end(statement) <= start(child) for statement in parent.body[:20]
            ):
                return True
    return False


def _clock_is_there(test: ast.expr) -> bool | None:
    """What it says of the clock that this condition holds, if it is about that."""
    asked, there = presence(test)
    return there if isinstance(asked, ast.Name | ast.Attribute) and _is_clock(label(asked)) else None


def _leaves_with_a_clock(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and _clock_is_there(node.test) is True and isinstance(node.body[-1], ast.Return)
