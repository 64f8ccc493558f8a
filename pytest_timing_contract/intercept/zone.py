"""Makes a `tzinfo` the process's local zone. It is the C library that turns a reading into naive local time."""

import os
import time
import zoneinfo
from datetime import timedelta, tzinfo
from importlib.util import find_spec
from pathlib import Path

from ..clocks.epoch import utc_datetime


class LocalZone:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._fixed = _fixed_setting(zone)
        self._before = os.environ.get("TZ")
        self._ours: str | None = None
        self._restored = False

    def follow(self, wall_ns: int) -> None:
        """A zone with no file is given to the C library one offset at a time, so call this before each reading."""
        if not (setting := self._fixed):
            local = utc_datetime(wall_ns).astimezone(self._zone)
            setting = _posix(local.utcoffset() or timedelta(), local.tzname())
        if setting != self._ours and not self._restored:
            self._ours = setting
            _set(setting)

    def restore(self) -> None:
        """A zone that the user has set on top of ours stays. Undoing it brings ours back, so then call this again."""
        self._restored = True
        if os.environ.get("TZ") == self._ours:
            _set(self._before)


def _set(setting: str | None) -> None:
    if hasattr(time, "tzset"):  # Windows has none.
        if setting is None:
            os.environ.pop("TZ", None)
        else:
            os.environ["TZ"] = setting
        time.tzset()


def _fixed_setting(zone: tzinfo) -> str | None:
    if (offset := zone.utcoffset(None)) is not None:
        return _posix(offset, zone.tzname(None))
    if key := getattr(zone, "key", None):
        tzdata = find_spec("tzdata")
        bundled = [Path(tzdata.origin).with_name("zoneinfo")] if tzdata and tzdata.origin else []
        for folder in [*map(Path, zoneinfo.TZPATH), *bundled]:
            if (file := folder / key).is_file():
                return f":{file}"
    return None


def _posix(offset: timedelta, name: str | None) -> str:
    """POSIX counts westwards."""
    minutes, seconds = divmod(abs(int(offset.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    east, west = "-+" if offset < timedelta() else "+-"
    if not (name and len(name) >= 3 and name.isascii() and name.isalpha()):
        name = f"<{east}{hours:02}{minutes:02}>"
    return f"{name}{west}{hours}:{minutes:02}:{seconds:02}" if offset else f"{name}0"
