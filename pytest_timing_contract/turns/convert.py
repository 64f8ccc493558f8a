"""From users' values to the fields of our records. A value that doesn't fit is reported with its place."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from enum import Enum
from math import inf
from numbers import Number
from typing import Any, TypeVar

import attrs

from ..usage import TimingUsageError, brief

T = TypeVar("T")
MISSING: Any = object()


class FieldError(TimingUsageError):
    """Gathers its place, such as `messages[3].started_at`, on its way out through the records that hold the value."""

    def __init__(self, complaint: str, place: str = "") -> None:
        super().__init__(complaint, place)
        self.complaint, self.place = complaint, place

    def inside(self, step: str) -> "FieldError":
        return FieldError(self.complaint, step + self.place)

    def __str__(self) -> str:
        return f"{self.place.removeprefix('.') or 'a turn'} {self.complaint}"


def misfit(wanted: str, value: object) -> FieldError:
    return FieldError(f"must be {wanted}, not {brief(value)}")


def at(place: str, convert: Callable[[Any], T]) -> Callable[[Any], T]:
    """`convert`, with `place` added to its errors."""

    def converter(value: Any) -> T:
        try:
            return convert(value)
        except FieldError as error:
            raise error.inside(place) from None

    return converter


def name_fields(cls: type, fields: "list[attrs.Attribute[Any]]") -> "list[attrs.Attribute[Any]]":
    """An attrs `field_transformer` that makes each converter's errors name its field."""
    return [field.evolve(converter=at(f".{field.name}", field.converter)) for field in fields]  # type: ignore[arg-type]


def stamp(value: datetime | str) -> datetime:
    if isinstance(value, datetime):
        return value
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        hint = ": for seconds, use datetime.fromtimestamp(seconds, UTC)" if isinstance(value, float) else ""
        raise FieldError(f"must be a datetime or ISO 8601 text, not {brief(value)}{hint}") from None


def optional_stamp(value: datetime | str | None) -> datetime | None:
    return None if value is None else stamp(value)


def optional_number(value: float | None) -> float | None:
    if value is None or type(value) is float:
        return value
    if isinstance(value, Number) and not isinstance(value, bool):
        try:
            return float(value)
        except OverflowError:
            return inf if value > 0 else -inf
        except (TypeError, ValueError):
            pass
    raise misfit("a number or None", value)


def optional_text(value: object) -> str | None:
    """An id or a name. Harnesses also keep these as enums, integers and UUIDs."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, Enum):
        return str(value.value)
    if isinstance(value, (str, int)) or any(kind.__name__ == "UUID" for kind in type(value).__mro__):
        return str(value)
    raise misfit("text or None", value)


def flag(value: bool | None) -> bool:
    if value not in (None, False, True):
        raise misfit("True or False", value)
    return bool(value)


def each(convert: Callable[[Any], T], values: Iterable[object] | None) -> tuple[T, ...]:
    if values is None:
        return ()
    if type(values) not in (list, tuple) and (
        isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable)
    ):
        raise misfit("a list", values)
    converted: list[T] = []
    try:
        for value in values:
            converted.append(convert(value))  # noqa: PERF401  (on an error, the length is the place)
    except FieldError as error:
        raise error.inside(f"[{len(converted)}]") from None
    return tuple(converted)


def read_fields(record: object, names: Iterable[str]) -> dict[str, Any]:
    """Those of `names` that a mapping has as keys, or any other object as attributes."""
    if type(record) is dict or isinstance(record, Mapping):
        return {name: record[name] for name in names if name in record}
    return {name: value for name in names if (value := getattr(record, name, MISSING)) is not MISSING}
