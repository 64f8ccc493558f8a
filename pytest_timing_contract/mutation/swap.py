"""Puts a mutant into a forked process that has already imported its file."""

import __future__

import gc
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from types import CodeType, FunctionType

from .loader import MUTANT_FILE, Loader, show_as


def can_fork() -> bool:
    """Threads don't survive a fork, and the locks that they hold stay held. Nor do macOS's own libraries."""
    if sys.platform != "linux" or not hasattr(os, "fork") or not os.path.isdir("/proc/self/task"):
        return False
    # Wherever xdist is installed, pytest-rerunfailures has a thread that waits for workers. Here none will come.
    idle = [t for t in threading.enumerate() if getattr(getattr(t, "_target", None), "__module__", "") == _RERUNS]
    return len(os.listdir("/proc/self/task")) == 1 + len(idle)


_RERUNS = "pytest_rerunfailures"


class Functions:
    """Every function, method and closure that has been made so far from the loader's files."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._by_code: dict[int, list[FunctionType]] = defaultdict(list)
        for each in gc.get_objects():
            if type(each) is FunctionType:
                self._by_code[id(each.__code__)].append(each)

    def swap(self, lines: Sequence[int] | None) -> None:
        """Give them the code of the current mutant, as far as it fits. What doesn't keeps its probes, so it will tell.

        `lines`, from `Source.definition_around`, spare compiling the rest of the file.
        """
        self._loader.read(MUTANT_FILE)
        first, last, new_last = lines or (1, sys.maxsize, sys.maxsize)
        for path, source in self._loader.files.items():
            assert isinstance(source, bytes)
            for module in self._loader.loaded.pop(path, []):
                text = "\n" * (first - 1) + "".join(show_as(source, module.co_filename)[first - 1 : new_last])
                flags = module.co_flags & __future__.annotations.compiler_flag
                mutated = compile(text, module.co_filename, "exec", flags, dont_inherit=True)
                old, new = _by_name(module, first, last), _by_name(mutated, first, new_last)
                for name in old:
                    if len(old[name]) == len(new[name]):
                        for before, after in zip(old[name], new[name], strict=True):
                            self._swap(before, after)

    def _swap(self, before: CodeType, after: CodeType) -> None:
        if (before.co_freevars, before.co_flags) == (after.co_freevars, after.co_flags):
            for function in self._by_code.get(id(before), ()):
                function.__code__ = after


def _by_name(module: CodeType, first: int, last: int) -> dict[str, list[CodeType]]:
    found, pending = defaultdict(list), [module]
    while pending:
        code = pending.pop()
        if first <= code.co_firstlineno <= last:
            found[code.co_qualname].append(code)
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found
