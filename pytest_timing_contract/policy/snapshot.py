"""Copies a user's record into plain data, so that changing the original changes nothing."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableSequence, Set
from datetime import datetime, timedelta
from enum import Enum
from types import SimpleNamespace
from typing import Any, cast

import attrs

from ..usage import TimingUsageError, brief, unknown
from .fields import KEYED_BY_FIELD

MOST_DEPTH = 100
MOST_VALUES = 1_000_000
MOST_CHARACTERS = 10_000_000

PLAIN = frozenset({str, int, float, bool, type(None), bytes})
_TEXT = frozenset({str, bytes})
_DRAIN_STATES = ("complete", "incomplete", "not_applicable")


def fields_of(record: object) -> Mapping[Any, Any]:
    """A shallow view of a mapping, or of an object's fields."""
    if (fields := _declared_fields(record)) is not None:
        return fields
    if isinstance(record, tuple) and hasattr(record, "_asdict"):
        return dict(record._asdict())
    if not callable(record):
        slots = [name for cls in type(record).__mro__ for name in vars(cls).get("__slots__", ())]
        names = [name for name in (*getattr(record, "__dict__", ()), *slots) if not name.startswith("_")]
        fields = {name: getattr(record, name) for name in names if hasattr(record, name)}
    if not fields:
        raise TimingUsageError(f"a record must be a mapping or an object with fields, not {brief(record)}")
    return fields


def _declared_fields(value: Any) -> Mapping[Any, Any] | None:
    cls = type(value)
    if cls is dict or isinstance(value, Mapping):
        return cast("Mapping[Any, Any]", value)
    if cls is SimpleNamespace:
        return dict(vars(value))
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif attrs.has(cls):
        names = [field.name for field in attrs.fields(cls)]
    elif hasattr(cls, "model_fields") or hasattr(cls, "__fields__"):  # pydantic 2 and 1, with any extra fields.
        return dict(iter(value))
    else:
        return None
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


class Snapshot:
    """Takes one. On the way it checks the hard facts, wherever they are, and notes those that are broken."""

    def __init__(self, record: object) -> None:
        self.breaks: list[tuple[str, str, Any]] = []
        """The name, path and value of each."""
        self._room, self._characters = MOST_VALUES, 0
        self._above: list[int] = []
        self.fields: dict[Any, Any] = self._container(record, fields_of(record), "")

    def _value(self, value: Any, path: str) -> Any:
        if isinstance(value, Enum):
            return value.value if isinstance(value, str | int) or isinstance(value.value, str) else value
        if isinstance(value, str | int | float | datetime | timedelta | type | BaseException):
            return value
        if isinstance(value, bytearray | memoryview):
            return bytes(value)
        if isinstance(value, list | tuple | MutableSequence):
            return self._container(value, None, path)
        if (fields := _declared_fields(value)) is not None:
            return self._container(value, fields, path)
        if isinstance(value, Set) and type(value).__name__ != "dict_items":
            self._make_room(len(value), path)
            return frozenset(value)
        if hasattr(type(value), "tolist"):  # NumPy's arrays and scalars, whose == is not a bool.
            plain = value.tolist()
            return plain if type(plain) in PLAIN | {type(value)} else self._value(plain, path)
        try:
            copied = copy.deepcopy(value)
            return copied if copied == value else value  # A sentinel is equal to itself alone.
        except Exception:
            return value

    def _make_room(self, values: int, path: str) -> None:
        self._room -= values
        if self._room < 0:
            raise TimingUsageError(f"the record has over {MOST_VALUES:,} values, at {brief(path)}: record a digest")

    def _container(self, value: Any, fields: Mapping[Any, Any] | None, path: str) -> Any:
        if id(value) in self._above:
            raise TimingUsageError(f"the record is cyclic: {brief(path)} contains itself")
        if len(self._above) >= MOST_DEPTH:
            raise TimingUsageError(f"the record is nested over {MOST_DEPTH} deep, at {brief(path)}")
        self._make_room(len(value if fields is None else fields), path)
        self._above.append(id(value))
        copied: Any
        if fields is None:
            copied = [
                item if type(item) in PLAIN else self._value(item, f"{path}[{i}]") for i, item in enumerate(value)
            ]
            copied = tuple(copied) if isinstance(value, tuple) else copied
        else:
            prefix = path and f"{path}."
            copied = {
                key: item if type(item) in PLAIN else self._value(item, f"{prefix}{key}")
                for key, item in fields.items()
            }
            for name, is_broken in _BREAKS.items():
                if name in copied and path not in KEYED_BY_FIELD and is_broken(copied[name], prefix + name):
                    self.breaks.append((name, prefix + name, copied[name]))
        items = copied.values() if fields else copied
        self._characters += sum([len(item) for item in items if type(item) in _TEXT])
        if self._characters > MOST_CHARACTERS:
            raise TimingUsageError(f"the record has over {MOST_CHARACTERS:,} characters of text: record a digest")
        self._above.pop()
        return copied


def _undrained(value: object, path: str) -> bool:
    if not (isinstance(value, bool) or value in _DRAIN_STATES):
        raise unknown(f"value for {path}:", value, (*_DRAIN_STATES, True, False))
    return value is False or value == "incomplete"


def _still_running(value: object, path: str) -> bool:
    if not isinstance(value, bool):
        raise TimingUsageError(f"{path} must be True or False, not {brief(value)}; if it is unknown, leave it out")
    return not value


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | bytes | list | tuple | dict | frozenset) and not value)


_BREAKS: dict[str, Callable[[object, str], bool]] = {
    "loser_drain": _undrained,
    "leaked_obligations": lambda value, path: not (_is_empty(value) or value == 0),
    "quiescent": _still_running,
    "unexpected_failure": lambda value, path: not (_is_empty(value) or value is False),
}
