"""The files that a command's paths stand for."""

import os
from collections.abc import Iterable, Iterator

import attrs

from ..usage import TimingUsageError

MOST_BYTES = 1 << 30


@attrs.frozen(kw_only=True)
class Source:
    path: str
    named: bool
    """Whether it was asked for by name, rather than found in a folder."""

    @property
    def name(self) -> str:
        return "<stdin>" if self.path == "-" and self.named else self.path

    def read(self) -> bytes:
        try:
            with open(0 if self.path == "-" else self.path, "rb", closefd=self.path != "-") as file:
                size = os.fstat(file.fileno()).st_size
                # A pipe has no size until it is read.
                data = b"" if size > MOST_BYTES else file.read(-1 if size else MOST_BYTES + 1)
        except OSError as error:
            raise TimingUsageError(f"can't be read: {error.strerror}") from None
        if max(size, len(data)) > MOST_BYTES:
            raise TimingUsageError("the file is over the limit of 1 GiB: split it")
        return data


def sources(paths: Iterable[str]) -> Iterator[Source]:
    """In the order given, and within a folder by name."""
    for path in paths:
        if path != "-" and os.path.isdir(path):
            yield from _search(path, frozenset())
        else:
            yield Source(path=path, named=True)


def _search(folder: str, above: frozenset[tuple[int, int]]) -> Iterator[Source]:
    try:
        status = os.stat(folder)
        if (identity := (status.st_dev, status.st_ino)) in above:
            return  # A link back up the tree.
        with os.scandir(folder) as entries:
            found = sorted((entry.path, kind) for entry in entries if (kind := _kind(entry)))
    except OSError:
        yield Source(path=folder, named=False)  # Reading it will say why not.
        return
    for path, kind in found:
        yield from _search(path, above | {identity}) if kind == "folder" else [Source(path=path, named=False)]


def _kind(entry: os.DirEntry[str]) -> str | None:
    """None for what is not to be read. A pipe or a device would block; a broken link is a file gone missing."""
    broken = entry.is_symlink() and not os.path.exists(entry)
    if not broken and entry.is_dir():
        return "folder"
    return "file" if entry.name.lower().endswith((".json", ".jsonl")) and (broken or entry.is_file()) else None
