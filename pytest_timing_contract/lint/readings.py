"""TIM005: a duration between readings that can't be subtracted."""

import ast

import attrs

from .aliases import Aliases
from .config import Config
from .flow import origins
from .syntax import Hits, converted, destination, is_none, label, number, outermost, quote, scaled, words

WALL = {"time.time", "time.time_ns", *(f"datetime.datetime.{name}" for name in ("now", "utcnow", "today"))}
MONOTONIC = {"time.monotonic", "time.monotonic_ns", "time.perf_counter", "time.perf_counter_ns", "timeit.default_timer"}
BY_CLOCK_ID = {"time.clock_gettime", "time.clock_gettime_ns"}
_LOOPS = {"asyncio.get_running_loop", "asyncio.get_event_loop"}
_LOOP_TIMES = {"anyio.current_time", "trio.current_time"}
_FROM_SECONDS = {"datetime.datetime.fromtimestamp", "datetime.datetime.utcfromtimestamp"}
# The distance between two clocks is not a duration.
_BETWEEN_CLOCKS = {"offset", "skew", "drift", "epoch", "anchor", "boot"}
_DEEPEST = 50


@attrs.frozen(kw_only=True)
class _Reading:
    is_wall: bool
    calls: frozenset[ast.Call]
    shifted: bool = False
    """As a deadline is."""

    def __str__(self) -> str:
        return quote(min(self.calls, key=lambda call: (call.lineno, call.col_offset)))


def wall_duration(aliases: Aliases, config: Config) -> Hits:
    outline, readings = aliases.outline, _Readings(aliases)
    for node in outline.nodes(ast.BinOp, ast.AugAssign):
        if not (operands := _operands(node, ast.Sub)):
            continue
        late = readings.of(operands[0])
        early = late and readings.of(operands[1])
        if not (late and early and (late.is_wall or early.is_wall)):
            continue
        if late.calls == early.calls and (late.shifted or early.shifted or readings.are_one_variable(*operands)):
            continue  # One reading, which cancels out.
        if not _BETWEEN_CLOCKS.isdisjoint(words(destination(outline, outermost(aliases, _in_seconds(aliases, node))))):
            continue
        if late.is_wall and early.is_wall:
            problem = f"is between two readings of the wall clock ({late}), which can jump"
        else:
            problem = f"mixes the wall clock with a monotonic one ({late} less {early})"
        yield node, f"this duration {problem}: take both from time.monotonic(), or from one TurnClock"


def _operands(node: ast.AST, *operators: type[ast.operator]) -> tuple[ast.expr, ast.expr] | None:
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, operators):
        return (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    return None


def _in_seconds(aliases: Aliases, node: ast.AST) -> ast.AST:
    parent = aliases.outline.parent[node]
    return aliases.outline.parent[parent] if label(parent) == "total_seconds" else node


class _Readings:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._known: dict[ast.AST, _Reading | None] = {}

    def of(self, node: ast.AST, depth: int = 0) -> _Reading | None:
        """The reading that `node` holds, if it is from one kind of clock on every path."""
        found = []
        for origin in origins(self._aliases.outline, node):
            if is_none(origin) or number(origin) == 0:
                continue  # Not read yet.
            if origin not in self._known and depth < _DEEPEST:
                self._known[origin] = None
                self._known[origin] = self._work_out(origin, depth + 1)
            if (reading := self._known.get(origin)) is None:
                return None
            found.append(reading)
        if len({reading.is_wall for reading in found}) != 1:
            return None
        calls = frozenset(call for reading in found for call in reading.calls)
        return _Reading(is_wall=found[0].is_wall, calls=calls, shifted=any(reading.shifted for reading in found))

    def are_one_variable(self, *nodes: ast.expr) -> bool:
        """As in `now - int(now)`. In a loop, two variables may hold two readings from one call."""
        names = set()
        for node in nodes:
            while inner := self._unwrapped(node):
                node = inner
            names.add(node.id if isinstance(node, ast.Name) else node)
        return len(names) == 1

    def _unwrapped(self, node: ast.AST) -> ast.expr | None:
        return converted(self._aliases, node) or scaled(node) or self._restated(node)

    def _work_out(self, node: ast.AST, depth: int) -> _Reading | None:
        if inner := self._unwrapped(node):
            return self.of(inner, depth)
        if isinstance(node, ast.Call):
            is_wall = self._is_wall(node)
            return None if is_wall is None else _Reading(is_wall=is_wall, calls=frozenset([node]))
        if operands := _operands(node, ast.Add):
            for base, shift in (operands, operands[::-1]):
                if (reading := self.of(base, depth)) and not self._holds_a_reading(shift, depth):
                    return attrs.evolve(reading, shifted=True)
        elif operands := _operands(node, ast.Sub):
            # Less anything else, a reading may have become a duration.
            base, shift = operands
            if (number(shift) is not None or self._is_timedelta(shift)) and (reading := self.of(base, depth)):
                return attrs.evolve(reading, shifted=True)
        return None

    def _holds_a_reading(self, node: ast.AST, depth: int) -> bool:
        """A wall reading plus the monotonic time since is how a stamp is made safe."""
        parts = (part for origin in origins(self._aliases.outline, node) for part in ast.walk(origin))
        return any(self.of(part, depth) for part in parts if isinstance(part, ast.Call | ast.Name))

    def _is_timedelta(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and self._aliases.resolve(node.func) == "datetime.timedelta"

    def _restated(self, node: ast.AST) -> ast.expr | None:
        """The `x` of `x.timestamp()`, and of other ways to write the same instant."""
        if not isinstance(node, ast.Call):
            return None
        if node.args and self._aliases.resolve(node.func) in _FROM_SECONDS:
            return node.args[0]
        if isinstance(node.func, ast.Attribute):
            keeps_instant = not node.args and all(k.arg in ("tzinfo", "microsecond") for k in node.keywords)
            if node.func.attr in ("timestamp", "astimezone") or (node.func.attr == "replace" and keeps_instant):
                return node.func.value
        return None

    def _is_wall(self, call: ast.Call) -> bool | None:
        resolve = self._aliases.resolve
        name = resolve(call.func)
        if name in WALL or name in MONOTONIC or name in _LOOP_TIMES:
            return name in WALL
        if name in BY_CLOCK_ID and call.args:
            return {"time.CLOCK_REALTIME": True, "time.CLOCK_MONOTONIC": False}.get(resolve(call.args[0]) or "")
        if isinstance(call.func, ast.Attribute) and call.func.attr == "time":
            owners = origins(self._aliases.outline, call.func.value)
            if all(isinstance(owner, ast.Call) and resolve(owner.func) in _LOOPS for owner in owners):
                return False
        return None
