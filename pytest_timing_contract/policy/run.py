"""An observation's values, sorted by class."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from .equality import UNCLASSIFIED, is_hollow
from .fields import (
    CLOCK_GATES,
    HARD_FACTS,
    KEYED_BY_FIELD,
    NOTES,
    QUALIFIED_TIME,
    SEMANTIC,
    SEMANTIC_TIME,
    SETTING,
    SETUP_FIELDS,
    UNSUPPORTED,
    Declarations,
)
from .observation import Observation
from .snapshot import PLAIN
from .surface import Surface


class Field(NamedTuple):
    field_class: str
    name: str
    dotted: str
    """Its path without list positions, as it would be declared."""
    value: Any


class Run:
    """A value takes the class of the outermost name on its path that is built in or declared."""

    def __init__(self, observation: Observation, name: str, surface: Surface, declarations: Declarations) -> None:
        self.observation = observation
        self.side = observation.side
        self.name = name
        self._declarations = declarations

        self.classes: dict[Any, str] = {}
        """Of the top-level fields; any that is left out is semantic."""
        self.claims: dict[str, Field] = {}
        self.admitted: dict[str, Any] = {}
        """The claims that pass the gates, each with its own window. Admission fills this in."""
        self.advisory: dict[str, Field] = {}
        """Provenance and noise."""
        self.notes: list[Any] = []
        self.buried_facts: dict[str, list[Any]] = {}
        """The hard facts beneath fields that are not compared as semantic ones."""
        self.unclassified: dict[str, Any] = {}
        self.semantic: dict[Any, Any] = self._mapping(observation.fields, "", "", None)
        if surface.transport is not None and self.semantic.get("transport") is None:
            self.semantic["transport"] = surface.transport

        own = observation.fields.get
        self.gates = {gate: getattr(surface, gate) if own(gate) is None else own(gate) for gate in CLOCK_GATES}

    @property
    def has_semantic_value(self) -> bool:
        values = (value for name, value in self.semantic.items() if name not in SETUP_FIELDS)
        return bool(self.buried_facts) or not all(map(is_hollow, values))

    def capture_status(self, path: str, field: Field) -> str:
        manifest = self.observation.fields.get("capture_manifest") or {}
        return str(next((manifest[key] for key in (path, field.dotted, field.name) if key in manifest), "observed"))

    def _mapping(self, mapping: dict[Any, Any], path: str, dotted: str, suspect: str | None) -> dict[Any, Any]:
        """Returns its semantic part. The paths end in a dot; `suspect` is a name above that looks like time."""
        semantic = dict(mapping)
        special = self._declarations.special(dotted, tuple(mapping))
        # Most fields are plain values under ordinary names, and need no second look.
        plain = not suspect and PLAIN.issuperset(map(type, mapping.values()))
        for key in special if plain else mapping:
            name, value, field_class = str(key), mapping[key], special.get(key)
            if not field_class:
                below = suspect or (dotted + name if key in special else None)
                if below or type(value) not in PLAIN:
                    semantic[key] = self._undeclared(value, path + name, dotted + name, below)
                    if semantic[key] is UNCLASSIFIED:
                        field_class = "unclassified"
            elif field_class not in (SEMANTIC, SETTING):
                self._set_aside(path + name, Field(field_class, name, dotted + name, semantic.pop(key)))
            if field_class and not path:
                self.classes[key] = field_class
        return semantic

    def _undeclared(self, value: Any, path: str, dotted: str, suspect: str | None) -> Any:
        if isinstance(value, dict) and (value or not suspect):
            return self._mapping(value, f"{path}.", f"{dotted}.", suspect)
        if isinstance(value, list | tuple) and (value or not suspect):
            items = [
                item if type(item) in PLAIN and not suspect else self._undeclared(item, f"{path}[{i}]", dotted, suspect)
                for i, item in enumerate(value)
            ]
            all_time = is_hollow(items) if suspect else items and all(item is UNCLASSIFIED for item in items)
            return UNCLASSIFIED if all_time else items
        if suspect or isinstance(value, datetime | timedelta):
            self.unclassified.setdefault(suspect or dotted, value)
            return UNCLASSIFIED
        return value

    def _set_aside(self, path: str, field: Field) -> None:
        if field.name == NOTES:
            self.notes.append(field.value)
        if field.field_class in (SEMANTIC_TIME, QUALIFIED_TIME, UNSUPPORTED):
            if field.value is not None:
                self.claims[path] = field
        elif field.field_class not in ("gate", "metadata"):
            self.advisory[path] = field
        if type(field.value) not in PLAIN and field.name not in KEYED_BY_FIELD:
            self._dig(field.value, field.dotted)

    def _dig(self, value: Any, dotted: str) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                if key in HARD_FACTS:
                    self.buried_facts.setdefault(f"{dotted}.{key}", []).append(item)
                else:
                    self._dig(item, f"{dotted}.{key}")
        elif isinstance(value, list | tuple):
            for item in value:
                self._dig(item, dotted)
