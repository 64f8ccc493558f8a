"""Errors in how we were called, as opposed to findings about the code under test."""

import difflib
import reprlib
from collections.abc import Iterable


class _Short(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to print a huge one in decimal.
        return super().repr_int(x, level) if x.bit_length() < 4096 else f"{hex(x)[:20]}...{hex(x)[-20:]}"


_short = _Short()
_short.maxstring = _short.maxother = 120


class TimingUsageError(ValueError):
    """A wrong marker, argument, field or record. The message is one sentence, with the offending value."""


def brief(value: object) -> str:
    """A `repr` that stays short, however large or cyclic the value is."""
    return _short.repr(value)


def unknown(what: str, value: object, choices: Iterable[object]) -> TimingUsageError:
    """The error for a `value` that is not one of `choices`. It suggests the nearest, or else lists them."""
    by_name = {str(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(str(value).lower(), by_name, n=1, cutoff=0.5)
    if nearest:
        return TimingUsageError(f"unknown {what} {brief(value)}: did you mean {by_name[nearest[0]]!r}?")
    listed = ", ".join(map(repr, by_name.values()))
    return TimingUsageError(f"unknown {what} {brief(value)}: use one of {listed}")
