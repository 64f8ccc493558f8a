"""From one module's text to its findings."""

import ast
import io
import re
import sys
import tokenize
import warnings
from collections.abc import Callable
from typing import Any

import attrs

from ..findings import DELIBERATE_READ
from ..usage import TimingUsageError
from .aliases import Aliases
from .config import Config
from .host_reads import host_read
from .readings import wall_duration
from .syntax import Hits
from .windows import duration_by_hand, no_message_id, same_bounds
from .zeros import zero_for_unmeasured

RULES: dict[str, Callable[[Aliases, Config], Hits]] = {
    "TIM001": zero_for_unmeasured,
    "TIM002": same_bounds,
    "TIM003": no_message_id,
    "TIM004": duration_by_hand,
    "TIM005": wall_duration,
    "TIM006": host_read,
}
_NOQA = re.compile(r"#\s*noqa\b(?P<listed>\s*:\s*(?P<codes>(?:[A-Z]+\d*\b[\s,]*)*))?", re.IGNORECASE)


@attrs.frozen(kw_only=True, order=True)
class SourceFinding:
    line: int
    column: int
    """In characters, from 1."""
    code: str
    message: str


def lint_source(source: str, config: Config) -> list[SourceFinding]:
    """In order of position. Lines end in a bare newline. Raises TimingUsageError if the source can't be parsed."""
    try:
        aliases = Aliases(_parse(source))
        hits: list[tuple[str, Any, str]] = [
            (code, node, message) for code in config.select for node, message in RULES[code](aliases, config)
        ]
    except (RecursionError, MemoryError):  # The second is how the parser says that its own stack is full.
        raise TimingUsageError("can't be parsed: an expression is too long, or nested too deeply") from None
    if not hits:
        return []
    comments = _comments(source) if _NOQA.search(source) or DELIBERATE_READ.search(source) else {}
    lines = source.encode().split(b"\n")  # A node's offset is in UTF-8 bytes, and a form feed ends no line.
    return sorted(
        {
            SourceFinding(line=node.lineno, column=_column(lines, node), code=code, message=message)
            for code, node, message in hits
            if not any(_spares(comments.get(line, ""), code) for line in range(node.lineno, node.end_lineno + 1))
        }
    )


def _parse(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as for a bad escape, which is not our business.
            return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        where = f" at line {line}" if (line := getattr(error, "lineno", None)) else ""
        raise TimingUsageError(f"can't be parsed by Python {version}{where}: {getattr(error, 'msg', error)}") from None


def _column(lines: list[bytes], node: ast.expr) -> int:
    return len(lines[node.lineno - 1][: node.col_offset].decode()) + 1


def _comments(source: str) -> dict[int, str]:
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}


def _spares(comment: str, code: str) -> bool:
    if code == "TIM006" and DELIBERATE_READ.search(comment):
        return True
    return any(
        not noqa["listed"] or not {code, "TIM"}.isdisjoint(re.findall(r"\w+", noqa["codes"].upper()))
        for noqa in _NOQA.finditer(comment)
    )
