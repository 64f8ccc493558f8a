"""The `[tool.timing-contract]` table of `pyproject.toml`."""

import tomllib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import attrs

from ..usage import TimingUsageError, brief, unknown

CODES = ("TIM001", "TIM002", "TIM003", "TIM004", "TIM005", "TIM006")
WINDOW_FIELDS = ("started_at", "completed_at", "generation_duration_ms", "message_id")
_CONSTRUCTORS = frozenset({"Window", "AssistantMessage"})
_KEYS = ("select", "ignore", "exclude", "window-constructors", "window-fields", "duration-fields")


@attrs.frozen(kw_only=True)
class Config:
    select: frozenset[str] = frozenset(CODES)
    window_constructors: frozenset[str] = _CONSTRUCTORS
    window_fields: Mapping[str, tuple[str, ...]] = attrs.Factory(dict)
    """From our name for a field to a harness's own."""
    duration_fields: frozenset[str] = frozenset()
    exclude: tuple[str, ...] = ()
    root: Path = Path()
    """What the patterns in `exclude` are relative to."""

    def spellings(self, field: str) -> tuple[str, ...]:
        return field, *self.window_fields.get(field, ())

    def excludes(self, path: Path) -> bool:
        """A pattern matches the path from the root, or just the last name in it."""
        if not self.exclude or not path.is_relative_to(self.root):
            return False
        names = (path.relative_to(self.root).as_posix(), path.name)
        return any(fnmatchcase(name, pattern) for pattern in self.exclude for name in names)


def codes(names: Iterable[str]) -> frozenset[str]:
    """The codes that these stand for: each is a code, or the start of some."""
    found = set()
    for name in names:
        if not (matches := [code for code in CODES if name and code.startswith(name.upper())]):
            raise TimingUsageError(f"unknown code {brief(name)}: the codes are {CODES[0]} to {CODES[-1]}")
        found.update(matches)
    return frozenset(found)


class Configs:
    """Finds the settings for a folder: the nearest table at or above it, or else the working directory's.

    `select` replaces the table's choice of rules, and `ignore` adds to it.
    """

    def __init__(self, *, select: Iterable[str] = (), ignore: Iterable[str] = ()) -> None:
        self._select, self._ignore = codes(select), codes(ignore)
        self._tables: dict[Path, Config | None] = {}

    def of(self, folder: Path) -> Config:
        config = self._nearest(folder) or self._nearest(Path.cwd()) or Config()
        select = (self._select or config.select) - self._ignore
        if not select:
            raise TimingUsageError("`select` and `ignore` leave no rule to run")
        return attrs.evolve(config, select=select)

    def _nearest(self, folder: Path) -> Config | None:
        for above in (folder, *folder.parents):
            if above not in self._tables:
                self._tables[above] = _load(above / "pyproject.toml")
            if config := self._tables[above]:
                return config
        return None


def _load(path: Path) -> Config | None:
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
        table = tools.get("timing-contract") if isinstance(tools, dict) else None
        return None if table is None else _config(table, path.parent)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise TimingUsageError(f"{path}: can't be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise TimingUsageError(f"{path}: {error}") from None


def _config(value: object, root: Path) -> Config:
    table = _table("[tool.timing-contract]", value, _KEYS)
    fields = _table("window-fields", table.pop("window-fields", {}), WINDOW_FIELDS)
    lists = {key: _names(key, value) for key, value in table.items()}
    constructors = (name.rpartition(".")[2] for name in lists.get("window-constructors", ()))
    return Config(
        select=codes(lists.get("select", CODES)) - codes(lists.get("ignore", ())),
        window_constructors=_CONSTRUCTORS.union(constructors),
        window_fields={name: _names(f"window-fields.{name}", theirs) for name, theirs in fields.items()},
        duration_fields=frozenset(lists.get("duration-fields", ())),
        exclude=tuple(pattern.removeprefix("./").removesuffix("/") for pattern in lists.get("exclude", ())),
        root=root,
    )


def _table(name: str, value: object, keys: tuple[str, ...]) -> dict[str, object]:
    if not isinstance(value, dict):
        raise TimingUsageError(f"{name} must be a table, not {brief(value)}")
    for key in value:
        if key not in keys:
            raise unknown(f"key in {name}:", key, keys)
    return dict(value)


def _names(key: str, value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise TimingUsageError(f"{key} must be a list of names, not {brief(value)}")
    return tuple(names)
