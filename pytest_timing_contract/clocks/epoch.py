"""Between datetimes and integers, with no float on the way."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def utc_datetime(wall_ns: int) -> datetime:
    """Rounded down to the microsecond, as `datetime.now` is."""
    return EPOCH + MICROSECOND * (wall_ns // 1000)
