"""The ini options, parsed once for a run."""

from collections.abc import Mapping

import attrs
import pytest

from ..policy import Surface
from ..turns import Limits
from ..usage import TimingUsageError, brief


@attrs.frozen(kw_only=True)
class Settings:
    fields: Mapping[str, str]
    max_residual_pct: float | None


_SETTINGS = pytest.StashKey[Settings]()


def settings_of(config: pytest.Config) -> Settings:
    if _SETTINGS not in config.stash:
        config.stash[_SETTINGS] = Settings(
            fields=_fields(config.getini("timing_fields")),
            max_residual_pct=_percentage(config.getini("timing_max_residual_pct")),
        )
    return config.stash[_SETTINGS]


def _fields(lines: list[str]) -> dict[str, str]:
    fields = {}
    for line in lines:
        name, _, field_class = (part.strip() for part in line.partition("="))
        if not (name and field_class):
            raise pytest.UsageError(f"timing_fields: {brief(line)} is not of the form 'name = class'")
        fields[name] = field_class
    try:
        Surface(fields=fields)
    except TimingUsageError as error:
        raise pytest.UsageError(f"timing_fields: {error}") from None
    return fields


def _percentage(given: float | None) -> float | None:
    try:
        return None if given is None else Limits(max_residual_pct=given).max_residual_pct
    except TimingUsageError:
        raise pytest.UsageError(f"timing_max_residual_pct must be a number, 0 or more, not {brief(given)}") from None
