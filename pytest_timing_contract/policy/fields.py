"""The classes of fields, and which one a name has."""

import re
from collections.abc import Callable, Hashable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from ..usage import TimingUsageError, brief, unknown

SEMANTIC = "semantic"
SETTING = "setting"
SEMANTIC_TIME = "semantic_time"
QUALIFIED_TIME = "qualified_time"
PROVENANCE = "provenance_only_time"
NOISE = "scheduler_noise_signal"
UNSUPPORTED = "unsupported_time_surface"
CLASSES = (SEMANTIC, SETTING, SEMANTIC_TIME, QUALIFIED_TIME, PROVENANCE, NOISE, UNSUPPORTED)

HARD_FACTS = frozenset(
    {"terminal_outcome", "cancellation", "loser_drain", "leaked_obligations", "quiescent", "unexpected_failure"}
)
NOTES = "nondeterminism_notes"
NEVER_CLAIMS = ("wall_elapsed_ns", "monotonic_start_ns", "monotonic_end_ns", NOTES)
BUILT_IN = {
    **dict.fromkeys(HARD_FACTS, SEMANTIC),
    "timeout_outcome_class": SEMANTIC_TIME,
    **dict.fromkeys(("logical_elapsed_ticks", "timeout_budget_class", "rerun_interval_class"), QUALIFIED_TIME),
    **dict.fromkeys(("wall_elapsed_ns", "monotonic_start_ns", "monotonic_end_ns"), PROVENANCE),
    **dict.fromkeys(("now_nanos", "steps_delta", "steps_total"), PROVENANCE),
    **dict.fromkeys(("schedule_hash", "event_hash", "event_count", "trace_fingerprint", NOTES), NOISE),
}

# These have a meaning at the top level of a record alone.
CLOCK_GATES = ("scenario_clock_id", "clock_source", "logical_deadline_id", "normalization_window")
METADATA = ("suppression_reason", "rerun_decision", "policy_class", "capture_manifest")
KEYED_BY_FIELD = ("capture_manifest", "normalization_window")
"""Their keys name fields. What is under `quiescent` there is not that fact."""
BROWSER_FIELDS = ("host_role", "lane_id", "support_class", "reason_code")
SETUP_FIELDS = ("transport", *BROWSER_FIELDS)
RESERVED = {
    **dict.fromkeys(CLOCK_GATES, "gate"),
    **dict.fromkeys(METADATA, "metadata"),
    **dict.fromkeys(SETUP_FIELDS, SEMANTIC),
}

_TIME_SUFFIXES = ("_ns", "_us", "_ms", "_s", "_sec", "_secs", "_seconds", "_at", "_ticks", "_time")
_TIME_WORDS = frozenset({"elapsed", "latency", "duration", "timestamp"})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

FieldClassHook = Callable[[str], str | None]


def looks_like_time(name: str) -> bool:
    return name.lower().endswith(_TIME_SUFFIXES) or not _TIME_WORDS.isdisjoint(map(str.lower, _WORD.findall(name)))


def check_declaration(name: object, field_class: object) -> None:
    if not isinstance(name, str) or not name:
        raise TimingUsageError(f"a field is declared by its name or a pattern, not by {brief(name)}")
    if name in RESERVED:
        raise TimingUsageError(f"{name!r} describes the run itself, and can't be declared: remove it from fields")
    if field_class not in CLASSES:
        raise unknown(f"class for the field {name!r}:", field_class, CLASSES)


def is_demotion(name: str, field_class: str) -> bool:
    built_in = BUILT_IN.get(name)
    if built_in == SEMANTIC:
        return field_class != SEMANTIC
    if built_in == SEMANTIC_TIME:
        return field_class in (SETTING, QUALIFIED_TIME, PROVENANCE, NOISE)
    if built_in == QUALIFIED_TIME:
        return field_class in (SETTING, PROVENANCE, NOISE)
    return name in BUILT_IN and field_class == SETTING


class Declarations:
    def __init__(self, declared: Mapping[str, str], hook: FieldClassHook | None) -> None:
        self._declared = declared
        self._hook = hook
        self.special = lru_cache(maxsize=256)(self._special)

    def _special(self, above: str, keys: tuple[Hashable, ...]) -> dict[Hashable, str | None]:
        """Of a mapping's keys, those that have a class, and as None those that look like time and have none.

        `above` is the mapping's path without list positions, and ends in a dot unless it is empty.
        """
        special = {}
        for key in keys:
            name = str(key)
            field_class = (not above and RESERVED.get(name)) or self._class_of(above + name, name)
            if field_class or looks_like_time(name):
                special[key] = field_class
        return special

    def _class_of(self, dotted: str, name: str) -> str | None:
        declared = self._declared.get(dotted) or self._declared.get(name)
        if name in BUILT_IN:
            if not declared or name in HARD_FACTS or is_demotion(name, declared):
                return BUILT_IN[name]
            return SEMANTIC_TIME if declared == SEMANTIC else declared
        declared = declared or self._by_pattern(dotted, name) or self._by_hook(dotted, name)
        return SEMANTIC_TIME if declared == SEMANTIC and looks_like_time(name) else declared

    def _by_pattern(self, dotted: str, name: str) -> str | None:
        fits = (pattern for pattern in self._declared if fnmatchcase(name, pattern) or fnmatchcase(dotted, pattern))
        return next(map(self._declared.get, fits), None)

    def _by_hook(self, dotted: str, name: str) -> str | None:
        for asked in dict.fromkeys((dotted, name)):
            if self._hook and (answer := self._hook(asked)) is not None:
                if answer not in CLASSES:
                    raise unknown(f"class for the field {asked!r}:", answer, CLASSES)
                return answer
        return None  # pragma: no mutate (only tested for truth)


@lru_cache(maxsize=64)
def shared_declarations(declared: tuple[tuple[str, str], ...]) -> Declarations:
    """Many tests declare the same fields, and so can share what has been worked out about their names."""
    return Declarations(dict(declared), None)
