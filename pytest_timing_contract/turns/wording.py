"""How times are written in messages and views."""

from datetime import datetime


def format_ms(value_ms: float | None) -> str:
    """To the microsecond. Unknown is a dash, and zero is `0ms`."""
    if value_ms is None:
        return "—"
    if not abs(value_ms) < 1e15:
        return f"{value_ms:g}" + ("ms" if value_ms - value_ms == 0 else "")
    return f"{value_ms:z.3f}".rstrip("0").removesuffix(".") + "ms"


def format_bounds(start: datetime, end: datetime) -> str:
    """Two stamps as the record has them, with the date left out of the second if it is the same."""
    first, second = start.isoformat(), end.isoformat()
    return f"{first} to {second.removeprefix(first[:11])}"
