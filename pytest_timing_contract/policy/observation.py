"""One attempt at a scenario."""

from typing import Any

import attrs

from ..usage import TimingUsageError, brief, unknown
from .snapshot import Snapshot
from .surface import SIDES, check_gates

_CAPTURE_STATES = ("observed", "inferred", "unsupported")


@attrs.frozen(init=False)
class Observation:
    """What one attempt by `"lab"` or `"live"` gave. `fields` is a mapping or an object, and is copied."""

    side: str
    fields: dict[Any, Any]
    scenario: Any
    seed: Any
    breaks: tuple[tuple[str, str, Any], ...] = attrs.field(init=False, repr=False, eq=False)
    """The name, path and value of each hard fact that is wrong whatever another run says."""

    def __init__(self, side: str, fields: object, *, scenario: Any = None, seed: Any = None) -> None:
        if side not in SIDES:
            raise unknown("side", side, SIDES)
        try:
            hash((scenario, seed))
        except TypeError:
            raise TimingUsageError(f"scenario and seed must be hashable, not {brief((scenario, seed))}") from None
        snapshot = Snapshot(fields)
        check_gates(snapshot.fields.get("clock_source"), snapshot.fields.get("normalization_window"))
        _check_manifest(snapshot.fields.get("capture_manifest"))
        self.__attrs_init__(SIDES[SIDES.index(side)], snapshot.fields, scenario, seed)
        object.__setattr__(self, "breaks", tuple(snapshot.breaks))


def _check_manifest(manifest: object) -> None:
    if manifest is None:
        return
    if not isinstance(manifest, dict):
        raise TimingUsageError(f"capture_manifest must map each field to how it was captured, not {brief(manifest)}")
    for name, state in manifest.items():
        if state not in _CAPTURE_STATES:
            raise unknown(f"capture_manifest status for {brief(name)}:", state, _CAPTURE_STATES)
