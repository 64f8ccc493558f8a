"""Writes report files, whole or not at all."""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from ..usage import TimingUsageError


def check_writable(path: Path) -> None:
    """Refuses a path before the work is done, rather than after."""
    folder = next(filter(os.path.exists, path.absolute().parents), path)
    if os.path.isdir(path):
        raise TimingUsageError(f"{path} is a folder: name a file")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise TimingUsageError(f"can't write {path}, because {folder} is not a writable folder")


def write_atomically(path: Path, parts: Iterable[str]) -> None:
    try:
        if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout, must not be replaced.
            _write(path, parts)
            return
        target = path.resolve()  # Nor must a link.
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            _write(partial, parts)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise TimingUsageError(f"can't write {path}: {error.strerror}") from None


def _write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(parts)


class Spool:
    """Text that is put by for later, on disk, so that memory doesn't grow with it."""

    def __init__(self) -> None:
        self._file: TextIO | None = None

    def write(self, text: str) -> None:
        from tempfile import TemporaryFile  # Slow to import, and a run with no findings has nothing to put by.

        try:
            if self._file is None:
                self._file = TemporaryFile("w+", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            self._file.write(text)
            self._file.flush()
        except OSError as error:
            raise TimingUsageError(f"can't write the report's temporary file: {error.strerror}") from None

    def drain(self) -> Iterator[str]:
        if self._file is not None:
            with self._file as file:
                file.seek(0)
                yield from file


def _discard(file: TextIO) -> None:
    with suppress(OSError):  # Closing tries once more to write what did not fit.
        file.close()
