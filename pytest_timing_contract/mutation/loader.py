"""Makes imports take some files' code from memory, whichever finder finds them, and never from or to a `.pyc`.

A copy of this file starts each worker, and is the `sitecustomize` of any Python that a test starts. It runs before
the code under test is imported, which may be this very package, so it uses the standard library alone.
"""

import marshal
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from os.path import realpath
from types import CodeType

PROBE = "__timing_mutate_probe__"
"""The name, among the builtins, that probed code calls."""
MUTANT_FILE = "mutant"
"""Lies beside the copy, and holds what `Loader.files` should be for the current run."""


class Loader:
    def __init__(self, folder: str) -> None:
        self.files: dict[str, bytes | CodeType] = {}
        self.loaded: dict[str, list[CodeType]] = {}
        self._names: set[str] = set()
        self._folder = folder
        usual = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self.code(loader.path, name) or usual(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def read(self, name: str) -> None:
        with open(os.path.join(self._folder, name), "rb") as file:
            self.files = marshal.load(file)

    def code(self, path: str, name: str | None = None) -> CodeType | None:
        real = realpath(path)
        if real not in self.files:
            return None
        held = self.files[real]
        code = _compiled(held, path) if isinstance(held, bytes) else _renamed(held, path)
        self.loaded.setdefault(real, []).append(code)
        self._names.update([name] if name else [])
        return code

    def modules(self) -> list[object]:
        """Those that have been imported from its files."""
        return [sys.modules[name] for name in self._names.copy() if name in sys.modules]


def _compiled(source: bytes, path: str) -> CodeType:
    show_as(source, path)
    return compile(source, path, "exec", dont_inherit=True)


def show_as(source: bytes, path: str) -> list[str]:
    """Make `inspect.getsource` and tracebacks show `source` for the file, and return its lines."""
    import linecache
    from importlib.util import decode_source

    lines = [line + "\n" for line in decode_source(source).removesuffix("\n").split("\n")]
    linecache.cache[path] = len(source), None, lines, path  # With no time of change, the disk is never checked.
    return lines


def _renamed(code: CodeType, path: str) -> CodeType:
    constants = tuple(_renamed(each, path) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=path, co_consts=constants)


def _start_worker(folder: str) -> None:
    with open(sys.argv[1], "rb") as file:
        plan = marshal.load(file)
    sys.path[:] = plan["sys_path"]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
    reached: set[int] = set()
    setattr(sys.modules["builtins"], PROBE, reached.add)
    loader = Loader(folder)
    loader.read(plan["files"])
    sys.exit(import_module(plan["worker"]).main(plan, loader, reached))


def _customize_site(folder: str) -> None:
    with suppress(FileNotFoundError):  # This process has outlived the run.
        Loader(folder).read(MUTANT_FILE)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    try:
        import_module(__name__)  # The one that this hides.
    except ModuleNotFoundError:
        sys.modules[__name__] = ours


if __name__ == "__main__":
    _start_worker(os.path.dirname(__file__))
elif __name__ == "sitecustomize":
    _customize_site(os.path.dirname(__file__))
