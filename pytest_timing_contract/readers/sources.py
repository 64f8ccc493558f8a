"""The files that a command's paths stand for."""

import os
import sys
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
            with open(sys.stdin.fileno() if self.path == "-" else self.path, "rb", closefd=self.path != "-") as file:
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


def _search(folder: str, above: frozenset[str]) -> Iterator[Source]:
    if (real := os.path.realpath(folder)) in above:
        return  # A link back up the tree.
    try:
        with os.scandir(folder) as entries:
            found = sorted((entry.name, os.path.isdir(entry)) for entry in entries if _is_wanted(entry))
    except OSError:
        yield Source(path=folder, named=False)  # Reading it will say why not.
        return
    for name, is_folder in found:
        path = os.path.join(folder, name)
        yield from _search(path, above | {real}) if is_folder else [Source(path=path, named=False)]


def _is_wanted(entry: os.DirEntry[str]) -> bool:
    if entry.name.lower().endswith((".json", ".jsonl")):
        # A pipe or a device would block. A broken link is a file that has gone missing.
        return os.path.isfile(entry) or os.path.isdir(entry) or not os.path.exists(entry)
    return os.path.isdir(entry)
