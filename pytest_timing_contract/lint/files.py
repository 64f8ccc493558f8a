"""The Python files that a command's paths stand for, and the findings in each."""

import os
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from ..usage import TimingUsageError, brief
from .config import Config, Configs
from .source import SourceFinding, lint_source

MOST_BYTES = 10 << 20
_NOT_SOURCE = {"__pycache__", "__pypackages__", "node_modules", "site-packages", "dist-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def python_files(paths: list[str], configs: Configs) -> list[tuple[str, Config]]:
    """Each file once, with its settings: in the order given, and within a folder by name."""
    found: dict[str, tuple[str, Config]] = {}
    for path in paths:
        for file, config in _search(path, configs) if os.path.isdir(path) else [(path, configs.of(_full(path).parent))]:
            found.setdefault(os.path.realpath(file), (file, config))
    if not found:
        raise TimingUsageError(f"there is no Python file to lint in {', '.join(map(brief, paths))}")
    return list(found.values())


def _full(path: str) -> Path:
    return Path(os.path.abspath(path))


def _search(top: str, configs: Configs) -> Iterator[tuple[str, Config]]:
    unreadable: list[OSError] = []
    for folder, folders, files in os.walk(top, onerror=unreadable.append):
        full = _full(folder)
        config = configs.of(full)
        folders[:] = sorted(name for name in folders if _holds_source(full / name) and not config.excludes(full / name))
        for name in sorted(files):
            # A pipe or a device would block. A name with a dot in front is an editor's lock or a backup.
            if name.endswith(".py") and name[0] != "." and not config.excludes(full / name):
                path = os.path.join(folder, name)
                if os.path.isfile(path) or not os.path.exists(path):
                    yield path.removeprefix(f".{os.sep}"), config
    for error in unreadable:
        yield error.filename, Config()  # Reading it will say why not.


def _holds_source(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NOT_SOURCE:
        return False
    return not any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)


def lint_file(path: str, config: Config) -> list[SourceFinding]:
    """Raises TimingUsageError if the file can't be read or parsed."""
    try:
        with open(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise TimingUsageError(f"can't be read: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise TimingUsageError("the file is over the limit of 10 MiB: split it, or add it to `exclude`")
    try:
        source = decode_source(data)
    except (SyntaxError, ValueError, LookupError) as error:
        raise TimingUsageError(f"can't be decoded: {error}") from None
    return lint_source(source, config)
