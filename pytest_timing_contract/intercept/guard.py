"""Reports the lines of the project that read the host clock. Every read still gets the real time."""

import linecache
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from itertools import accumulate, islice
from types import CodeType, FrameType

import attrs

from ..clocks import TurnClock
from ..findings import DELIBERATE_READ, Finding
from .core import Interceptor
from .modules import OWN_PACKAGE, within
from .project import Project
from .threads import Bystanders

# These call a field's factory on behalf of whoever makes the object.
_GO_BETWEENS = (OWN_PACKAGE, "attr", "attrs", "dataclasses", "pydantic", "pydantic_core", "typing")
_LONGEST_QUOTE = 120


@attrs.frozen(kw_only=True)
class _Read:
    filename: str
    line: int
    module: str
    code: CodeType
    offset: int
    deed: str


class Guard(Interceptor):
    """It is started before the test's other fixtures, so that what they store is seen, and `watch`es the body."""

    def __init__(self, project: Project, *, ignore: Iterable[str] = (), bystanders: Bystanders) -> None:
        self._project = project
        self._ignore = tuple(ignore)
        self._bystanders = bystanders
        self._reads: dict[tuple[str, int], _Read] | None = None
        self._makers: dict[TurnClock, _Read | None] = {}

    def watch(self) -> None:
        self._reads = {}

    def findings(self) -> list[Finding]:
        """Stop watching, and give one finding for each line."""
        reads, self._reads = self._reads or {}, None
        return [self._finding(read) for _, read in sorted(reads.copy().items()) if not self._is_spared(read)]

    def wall_ns(self, caller: FrameType) -> None:
        self._note(caller, "read the host's wall clock")

    def monotonic_ns(self, caller: FrameType, function: str) -> None:
        self._note(caller, f"read the host's time.{function}()")

    def sleep(self, caller: FrameType, seconds: float) -> bool:
        self._note(caller, "called the host's time.sleep()")
        return False

    def _note(self, caller: FrameType, deed: str) -> None:
        reads = self._reads
        if caller.f_globals.get("__name__") == TurnClock.__module__:
            read = self._through_turn_clock(caller)
        elif reads is None or (caller.f_code.co_filename, caller.f_lineno) in reads:
            return
        else:
            read = self._blame(caller, deed)
        if read and reads is not None and not self._bystanders.include_this_thread():
            reads.setdefault((read.filename, read.line), read)

    def _through_turn_clock(self, caller: FrameType) -> _Read | None:
        """All of a TurnClock's reads are its maker's, if we saw it made."""
        clock = caller.f_locals["self"]
        if caller.f_code.co_name == "__init__":
            self._makers[clock] = self._blame(caller, "made a TurnClock on the host clock")
        if clock in self._makers:
            return self._makers[clock]
        return self._blame(caller, "read a TurnClock that is on the host clock")

    def _blame(self, frame: FrameType, deed: str) -> _Read | None:
        skipped = []
        while _is_go_between(frame.f_code.co_filename, module := str(frame.f_globals.get("__name__"))):
            skipped.append(frame)
            if frame.f_back is None:
                return None
            frame = frame.f_back
        code = frame.f_code
        if not self._project.owns(code.co_filename, module) or any(map(self._builds_a_foreign_class, skipped)):
            return None
        return _Read(
            filename=code.co_filename, line=frame.f_lineno, module=module, code=code, offset=frame.f_lasti, deed=deed
        )

    def _builds_a_foreign_class(self, frame: FrameType) -> bool:
        """The default of a library's own field is the library's read, whoever makes the object."""
        variables = frame.f_locals
        cls = type(variables["self"]) if "self" in variables else variables.get("cls")
        if not isinstance(cls, type) or within(cls.__module__, _GO_BETWEENS):
            return False
        filename = getattr(sys.modules.get(cls.__module__), "__file__", None)
        return filename is not None and not self._project.owns(filename, cls.__module__)

    def _is_spared(self, read: _Read) -> bool:
        # A pattern for a module, a class or a function also covers what is inside it.
        names = accumulate(f"{read.module}.{read.code.co_qualname}".replace(".<locals>", "").split("."), "{}.{}".format)
        for name in (*names, f"{read.module}.{read.code.co_qualname}", f"{read.module}.{read.code.co_name}"):
            if any(fnmatchcase(name, pattern) for pattern in self._ignore):
                return True
        linecache.checkcache(read.filename)
        first, last, _, _ = next(islice(read.code.co_positions(), read.offset // 2, None))
        lines = range(first or read.line, (last or read.line) + 1)
        return any(DELIBERATE_READ.search(linecache.getline(read.filename, line)) for line in lines)

    def _finding(self, read: _Read) -> Finding:
        message = f"{self._project.show(read.filename)}:{read.line}: {read.module}.{read.code.co_qualname} {read.deed}"
        quote = linecache.getline(read.filename, read.line).strip()[:_LONGEST_QUOTE]
        return Finding(rule="host-clock-read", message=f"{message}: {quote}" if quote else message)


@cache
def _is_go_between(filename: str, module: str) -> bool:
    is_generated = filename.startswith("<") and not filename.startswith("<frozen ")
    return is_generated or within(module, _GO_BETWEENS)
