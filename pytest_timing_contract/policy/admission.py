"""Which of a run's claims about time may be compared."""

from collections.abc import Iterator
from typing import Any

from ..usage import brief
from .fields import BROWSER_FIELDS, CLOCK_GATES, NEVER_CLAIMS, QUALIFIED_TIME, UNSUPPORTED
from .run import Field, Run
from .surface import EXTERNAL_FAMILIES, Surface
from .window import is_number, is_tolerance

_EXTERNAL_CLAIMS = ("timeout_outcome_class", "timeout_budget_class", "rerun_interval_class")
_EXAMPLES = {
    "scenario_clock_id": '"my-clock" (your name for the clock that both runs read)',
    "clock_source": '"logical" (or "virtualized", or "host_derived" for the real clock)',
    "logical_deadline_id": '"request" (your name for the deadline)',
    "normalization_window": "0 (how far apart two numbers may be)",
    "transport": '"loopback" (or "virtual")',
}

Rejection = tuple[str, str]
"""A rule, and the rest of a sentence about the claim."""


def admit(run: Run, surface: Surface) -> Iterator[tuple[str, Rejection]]:
    """Fills in `run.admitted`, and yields the path of each claim that is rejected, with the reason."""
    if surface.phase_in_force == 1:
        for path, field in list(run.claims.items()):
            if field.field_class == QUALIFIED_TIME and field.name not in NEVER_CLAIMS:
                run.advisory[path] = run.claims.pop(path)
    measured = {field.dotted for field in run.claims.values() if _is_measurement(field)}
    for path, field in run.claims.items():
        window = run.gates["normalization_window"]
        if isinstance(window, dict):
            window = next((window[key] for key in (path, field.dotted, field.name) if key in window), None)
        elif len(measured) > 1:
            window = None
        if reason := _unsupported(field, run, surface):
            yield path, ("unsupported-claim", reason)
        elif reason := _missing_gates(run, surface) or _missing_window(field, window, measured):
            yield path, ("clock-missing", reason)
        elif run.capture_status(path, field) == "unsupported":
            yield path, ("unobserved", "its capture_manifest says that it could not be captured")
        else:
            run.admitted[path] = window if _is_measurement(field) else None


def _holds_number(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_number, value.values() if isinstance(value, dict) else value))
    return is_number(value)


def _is_measurement(field: Field) -> bool:
    return field.field_class == QUALIFIED_TIME and _holds_number(field.value)


def _transports(surface: Surface) -> tuple[str, ...]:
    """Those that are admitted, if the surface needs one."""
    if surface.family == "raw_socket":
        return "loopback", "virtual"
    if surface.family == "http_surface" or (surface.phase_in_force == 3 and surface.family != "browser_surface"):
        return "loopback", "virtual", "captured"
    return ()


def _unsupported(field: Field, run: Run, surface: Surface) -> str:
    phase, external = surface.phase_in_force, surface.family in EXTERNAL_FAMILIES
    if field.field_class == UNSUPPORTED:
        return f"it is declared {UNSUPPORTED}, so no record may have a value for it"
    if field.name in NEVER_CLAIMS:
        return f"it depends on the host alone, and can never be declared {field.field_class}: remove that declaration"
    if phase == 1:
        return (
            'this test is in phase 1, where time never decides a result. Mark it timing_surface("timer", '
            f"{', '.join(f'{gate}=...' for gate in CLOCK_GATES)}) to compare time on a named clock"
        )
    if phase == 4:
        return "this test is in phase 4, where no time value is trusted"
    if external and field.name not in _EXTERNAL_CLAIMS:
        return f"the family {surface.family!r} does real I/O, so of time only {', '.join(_EXTERNAL_CLAIMS)} count"
    if run.gates["clock_source"] == "host_derived" and (phase == 3 or external or _holds_number(field.value)):
        return "clock_source is 'host_derived', so the value depends on how busy the machine was"
    transports, transport = _transports(surface), run.semantic.get("transport")
    if transports and transport is not None and transport not in transports:
        return f"its transport is {brief(transport)}, which the test doesn't control: use {' or '.join(transports)}"
    return ""


def _missing_gates(run: Run, surface: Surface) -> str:
    missing = [gate for gate, value in run.gates.items() if value is None]
    needed = ("transport",) * bool(_transports(surface)) + BROWSER_FIELDS * (surface.family == "browser_surface")
    missing += [name for name in needed if run.semantic.get(name) is None]
    hints = [f"{name}={_EXAMPLES[name]}" if name in _EXAMPLES else f"{name} (in each record)" for name in missing]
    return f"these are missing: {', '.join(hints)}" if missing else ""


def _missing_window(field: Field, window: object, measured: set[str]) -> str:
    if not _is_measurement(field) or is_tolerance(window):
        return ""
    example = ", ".join(f'"{name}": 5' for name in sorted(measured))
    return f"it is a number, and has no tolerance of its own. Give one in its unit: normalization_window={{{example}}}"
