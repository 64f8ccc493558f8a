"""The files to mutate: finding them, reading them, and the text and diff of an edit."""

import ast
import io
import os
import re
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import attrs

from ..usage import TimingUsageError

_PRAGMA = re.compile(r"#.*\bpragma:\s*no mutate\b")
_BOM = "\ufeff"
_CONTEXT_LINES = 3


@attrs.frozen(kw_only=True)
class Edit:
    """Puts `text` in place of the characters from `start` to `end`, which lie on lines `line` to `end_line`."""

    start: int
    end: int
    line: int
    end_line: int
    text: str


class Source:
    def __init__(self, path: Path, name: str) -> None:
        self.path = os.path.realpath(path)
        self.name = name
        try:
            data = path.read_bytes()
            # A byte order mark stays in the text, so that a diff of the first line applies.
            self._encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig")
            self.text = data.decode(self._encoding)
            self.tree = self.parse()
        except OSError as error:
            raise TimingUsageError(f"can't read {name}: {error.strerror}") from None
        except (SyntaxError, ValueError, RecursionError) as error:
            raise TimingUsageError(f"{name} is not valid Python: {error}") from None
        self._lines = _lines(self.text)
        self._starts = [0, *accumulate(map(len, self._lines))]

    def parse(self) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(self.text.removeprefix(_BOM), self.name)

    def spared_lines(self) -> set[int]:
        if not _PRAGMA.search(self.text):
            return set()
        tokens = tokenize.generate_tokens(io.StringIO(self.text.removeprefix(_BOM), newline=None).readline)
        return {token.start[0] for token in tokens if token.type == tokenize.COMMENT and _PRAGMA.search(token.string)}

    def edit(self, node: ast.expr | ast.stmt, text: str) -> Edit:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        start, end = self._offset(line, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)
        if isinstance(node, ast.stmt):
            if self.text.startswith("elif", start) and isinstance(node, ast.If):
                text = "el" + text if text.startswith("if ") else f"else:\n{text}".replace("\n", "\n    ")
            text = text.replace("\n", "\n" + self.text[self._starts[line - 1] : start])
        return Edit(start=start, end=end, line=line, end_line=node.end_lineno, text=text)

    def _offset(self, line: int, column_bytes: int) -> int:
        text = self._lines[line - 1]
        column_bytes += len(_BOM.encode()) if line == 1 and text.startswith(_BOM) else 0
        return self._starts[line - 1] + len(text.encode()[:column_bytes].decode(errors="ignore"))

    def edited(self, edit: Edit) -> bytes:
        return (self.text[: edit.start] + edit.text + self.text[edit.end :]).encode(self._encoding, "backslashreplace")

    def definition_around(self, edit: Edit) -> tuple[int, int, int] | None:
        """The first line of the top-level function or class that holds `edit`, and its last before and after it."""
        for node in self.tree.body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                first, last = min(part.lineno for part in (node, *node.decorator_list)), node.end_lineno or 0
                if first <= edit.line <= last and self._lines[first - 1].startswith(("@", "def", "async", "class")):
                    return first, last, last + edit.text.count("\n") - (edit.end_line - edit.line)
        return None

    def diff(self, edit: Edit) -> str:
        """A unified diff, for `git apply` or `patch -p1`."""
        first, last = edit.line - 1, edit.end_line
        new = self.text[self._starts[first] : edit.start] + edit.text + self.text[edit.end : self._starts[last]]
        before, after = self._lines[max(first - _CONTEXT_LINES, 0) : first], self._lines[last : last + _CONTEXT_LINES]
        removed, added = self._lines[first:last], _lines(new)
        top, context = edit.line - len(before), len(before) + len(after)
        name = self.name.lstrip("/") + ("\t" if " " in self.name else "")  # The tab tells `patch` where it ends.
        body = [
            sign + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")
            for sign, lines in ((" ", before), ("-", removed), ("+", added), (" ", after))
            for line in lines
        ]
        hunk = f"@@ -{top},{context + len(removed)} +{top},{context + len(added)} @@\n"
        return "".join([f"--- a/{name}\n+++ b/{name}\n", hunk, *body])


def read_sources(paths: Sequence[str], *, base: Path, test_files: Sequence[str]) -> list[Source]:
    """The files that `paths` name or hold. A folder's tests, hidden folders and virtual environments are left out."""
    files: dict[str, Path] = {}
    for given in paths:
        path = Path(os.path.abspath(base / os.path.expanduser(given)))
        if not given or not os.path.exists(path):
            raise TimingUsageError(f"there is no file or folder {given!r}")
        if not path.is_dir() and path.suffix != ".py":
            raise TimingUsageError(f"{given!r} is neither a folder nor a .py file")
        for file in _walk(path, ["conftest.py", *test_files]) if path.is_dir() else [path]:
            files.setdefault(os.path.realpath(file), file)
    return [
        Source(file, (file.relative_to(base) if file.is_relative_to(base) else file).as_posix())
        for file in files.values()
    ]


def _walk(root: Path, left_out: Sequence[str]) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        for name in sorted(names):
            file = Path(folder, name)
            if file.suffix == ".py" and file.is_file() and not any(map(file.match, left_out)):
                yield file


def _is_foreign(folder: Path) -> bool:
    installed = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    return installed or folder.name.startswith(".") or folder.name == "node_modules"


def _lines(text: str) -> list[str]:
    """Not `str.splitlines`, which also breaks at a form feed, where Python's parser does not."""
    return io.StringIO(text, newline="").readlines()
