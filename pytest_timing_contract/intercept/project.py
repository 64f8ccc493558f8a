"""Which files hold the project's own code, as opposed to its tests and its libraries."""

import configparser
import importlib.metadata
import os
import sysconfig
import tomllib
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from .modules import within

_INSTALLED = {"site-packages", "dist-packages", "__pypackages__", ".eggs"}
_SOURCE_FOLDERS = ("", "src", "lib", "python")


class Project:
    """`packages` are the project's wherever they are. `is_test_module` is asked about a file's path."""

    def __init__(self, root: Path, *, packages: Iterable[str] = (), is_test_module: Callable[[Path], bool]) -> None:
        self._root = root
        self._real_root = root.resolve()
        self._packages = tuple(packages)
        self._is_test_module = is_test_module
        self._owned: dict[str, bool] = {}

    def owns(self, filename: str, module: str) -> bool:
        if filename not in self._owned:
            self._owned[filename] = not filename.startswith("<") and self._owns(Path(filename), module)
        return self._owned[filename]

    def show(self, filename: str) -> str:
        return str(self._below_root(Path(filename)) or filename)

    def _owns(self, path: Path, module: str) -> bool:
        if path.name == "conftest.py" or self._is_test_module(path):
            return False
        if within(module, self._packages):
            return True
        if self._is_in_stdlib(path):
            return False
        below = self._below_root(path)
        if below and not self._is_installed(below):
            return not _helps_tests(below.parts[:-1])
        return not _helps_tests(module.split(".")[:-1]) and self._is_a_copy(path, module)

    def _below_root(self, path: Path) -> Path | None:
        for candidate, root in ((Path(os.path.abspath(path)), self._root), (path.resolve(), self._real_root)):
            if candidate.is_relative_to(root):
                return candidate.relative_to(root)
        return None

    def _is_in_stdlib(self, path: Path) -> bool:
        stdlib, path = Path(sysconfig.get_path("stdlib")).resolve(), path.resolve()
        return path.is_relative_to(stdlib) and _INSTALLED.isdisjoint(path.relative_to(stdlib).parts)

    def _is_installed(self, below: Path) -> bool:
        """A virtual environment also holds scripts, and checkouts of libraries."""
        in_environment = any((self._root / folder / "pyvenv.cfg").exists() for folder in below.parents[:-1])
        return in_environment or not _INSTALLED.isdisjoint(below.parts)

    def _is_a_copy(self, path: Path, module: str) -> bool:
        """Whether an installed file came from this project, as under tox."""
        depth = module.count(".") + 1 + (path.name == "__init__.py")
        imported_as = Path(*path.parts[-depth:])
        has_source = any((self._root / folder / imported_as).is_file() for folder in _SOURCE_FOLDERS)
        return has_source or imported_as.as_posix() in self._distributed

    @cached_property
    def _distributed(self) -> set[str]:
        """The files that the project's distribution installed, for a layout that can't be guessed."""
        try:
            files = importlib.metadata.files(name) if (name := _distribution_name(self._root)) else None
        except (importlib.metadata.PackageNotFoundError, ValueError, OSError, configparser.Error):
            return set()
        return {file.as_posix() for file in files or ()}


def _helps_tests(folders: Iterable[str]) -> bool:
    return any(folder == "tests" or (folder, depth) == ("test", 0) for depth, folder in enumerate(folders))


def _distribution_name(root: Path) -> str | None:
    if (pyproject := root / "pyproject.toml").is_file():
        tables = tomllib.loads(pyproject.read_text(encoding="utf-8"))
        for table in (tables.get("project", {}), tables.get("tool", {}).get("poetry", {})):
            if "name" in table:
                return str(table["name"])
    setup = configparser.ConfigParser(interpolation=None)
    setup.read(root / "setup.cfg", encoding="utf-8")
    return setup.get("metadata", "name", fallback=None)
