import ast
import subprocess
import time
from datetime import UTC, datetime
from shutil import which
from types import SimpleNamespace

import pytest

from pytest_timing_contract.mutation.loader import PROBE
from pytest_timing_contract.mutation.mutants import find_mutants, probed
from pytest_timing_contract.mutation.operators import OPERATORS
from pytest_timing_contract.mutation.source import Source, read_sources
from pytest_timing_contract.usage import TimingUsageError

CHANGES = {
    "sum-for-union": {
        "x = merge(spans)": ["x = spans"],
        "x = self.union_ms(a + b, gap) * 2": ["x = (a + b) * 2"],
        "x = _coalesceAll(spans)": ["x = spans"],
        "from m import merge as m\nm(spans)": ["from m import merge as m\nspans"],
        "merge()": [],
        "merge(*spans)": [],
        "x = merged.append(span)": [],
    },
    "host-clock": {
        "clock.time()": ["__import__('time').time()"],
        "self._clock.monotonic() + 1": ["__import__('time').monotonic() + 1"],
        "TurnClock.perf_counter()": ["__import__('time').perf_counter()"],
        "clock.sleep(1)": [],
        "clocks.time()": [],
        "time.time()": [],
    },
    "monotonic-to-wall": {
        "time.monotonic()": ["time.time()"],
        "self.clock.perf_counter()": ["self.clock.time()"],
        "from time import monotonic as m\nm()": ["from time import monotonic as m\n__import__('time').time()"],
        "time.time()": [],
        "f(time.monotonic)": [],
    },
    "none-to-zero": {
        "x = None": ["x = 0.0"],
        "x: float | None = None": ["x: float | None = 0.0"],
        "def f() -> None: return None": ["def f() -> None: return 0.0"],
        "f(a=None)": ["f(a=0.0)"],
        "x = a if b else None": ["x = a if b else 0.0"],
        "x, y = None, None": ["x, y = 0.0, None", "x, y = None, 0.0"],
        "f(None)": [],
        "x = a is None": [],
        "def f(): return": [],
    },
    "none-as-falsy": {
        "if x is None: f()": ["if not x: f()"],
        "if x is not None: f()": ["if x: f()"],
        "y = x is not None": ["y = bool(x)"],
        "y = (a or b) is None": ["y = not (a or b)"],
        "y = x == None": [],
        "y = x is z": [],
    },
    "unit-slip": {
        "x * 1000": ["x * 1"],
        "x / 1e6 / 1_000_000_000": ["x / 1 / 1_000_000_000", "x / 1e6 / 1"],
        "x * 1000.0": ["x * 1"],
        "f'{x * 1000:.0f} ms'": ["f'{x * 1:.0f} ms'"],
        "x * 100": [],
        "x = '1000'": [],
        "x: Literal[1000]": [],
    },
    "deadline-boundary": {
        "now < end": ["now <= end"],
        "x <= self.deadline": ["x < self.deadline"],
        "clock.time() > x": ["clock.time() >= x"],
        "row['duration_ms'] >= x": ["row['duration_ms'] > x"],
        "a < now < b": ["a <= now < b", "a < now <= b"],
        "a < b < now": ["a < b <= now"],
        "known < count": [],
        "now == deadline": [],
    },
    "drop-clamp": {
        "max(0, x)": ["x"],
        "min(a, b)": ["a"],
        "2 * max(-1, a - b)": ["2 * (a - b)"],
        "max(1, 2)": [],
        "max(a, b, c)": [],
        "max(xs, default=0)": [],
        "max(0, *xs)": [],
    },
    "drop-reset": {
        "self.seen.clear()": ["pass"],
        "self.a = None; self.b = 0": ["pass; self.b = 0", "self.a = None; pass"],
        "self.a = self.b = []": ["pass"],
        "self.a, self.b = {}, ''": ["pass"],
        "self.a: set = set()": ["pass"],
        "def __init__(self): self.a = 0": [],
        "self.a = 1": [],
        "self.a = False": [],
        "a = 0": [],
    },
    "drop-id": {
        "f(message_id=m.id, tool_id=t)": ["f(message_id=None, tool_id=t)", "f(message_id=m.id, tool_id=None)"],
        "f(tool_id=None)": [],
        "f(valid=x)": [],
    },
    "drop-timeout": {
        "get(url, timeout=5)": ["get(url, timeout=None)"],
        "asyncio.wait_for(job, 5)": ["asyncio.wait_for(job, None)"],
        "wait_for(job, timeout=5)": ["wait_for(job, timeout=None)"],
        "asyncio.timeout(left)": ["asyncio.timeout(None)"],
        "asyncio.timeout(delay=left)": ["asyncio.timeout(delay=None)"],
        "get(url, timeout=None)": [],
        "wait_for(job)": [],
    },
    "drop-cancel": {
        "task.cancel()": ["pass"],
        "async def f(): await job.cancel('why')": ["async def f(): pass"],
        "x = task.cancel()": [],
        "task.cancelled()": [],
    },
    "drop-await": {
        "async def f():\n    await g(\n        1,\n    )\n": ["async def f():\n    pass\n"],
        "async def f(): x = await g()": [],
        "async def f(): return await g()": [],
    },
}


@pytest.fixture
def source(tmp_path):
    def source(text):
        (tmp_path / "m.py").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Source(tmp_path / "m.py", "m.py")

    return source


def edits(source, operator=None):
    mutants = find_mutants(source, {operator: OPERATORS[operator]} if operator else OPERATORS)
    return [source.edited(mutant.edit).decode() for mutant in mutants]


def test_the_table_has_all_thirteen():
    assert list(CHANGES) == list(OPERATORS)
    assert len(OPERATORS) == 13


@pytest.mark.parametrize(("operator", "text"), [(name, text) for name in CHANGES for text in CHANGES[name]])
def test_changes(operator, text, source):
    parsed = source(text)
    assert edits(parsed, operator) == CHANGES[operator][text]
    assert ast.dump(parsed.tree) == ast.dump(ast.parse(text))


@pytest.mark.parametrize("reading", [5.0, datetime(2001, 1, 1), datetime(2001, 1, 1, tzinfo=UTC)])
def test_the_hosts_now_is_of_the_clocks_own_kind(reading, source):
    [text] = edits(source("clock.now()"), "host-clock")
    before = time.time()
    read = eval(text, {"clock": SimpleNamespace(now=lambda: reading)})
    assert read > reading
    assert (read if isinstance(read, float) else read.timestamp()) == pytest.approx(before, abs=86_400)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("x = None  # pragma: no mutate", 0),
        ("x = None  # noqa  # pragma: no mutate (never read)\ny = None", 1),
        ("x = max(\n    a,  # pragma: no mutate\n    0,\n)", 0),
        ("x = f('# pragma: no mutate', a=None)", 1),
    ],
)
def test_the_pragma_spares_its_line(text, count, source):
    assert len(edits(source(text))) == count


def test_a_probe_reports_only_what_runs(source):
    parsed = source("def f(a):\n    match a:\n        case 1000: pass\n    return a * 1000 if a else None\nf(0)")
    mutants, reached = find_mutants(parsed, OPERATORS), []
    exec(probed(parsed, [(mutant.site, number) for number, mutant in enumerate(mutants)]), {PROBE: reached.append})
    assert [(mutants[number].edit.line, mutants[number].operator) for number in reached] == [
        (3, "unit-slip"),
        (4, "none-to-zero"),
    ]


@pytest.mark.skipif(not which("git"), reason="needs git")
@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfx = 1000\r\ny = 2\r\n",
        "é = '😀'; x = 1000".encode(),
        b"a = 1\n\x0c\n" + b"b = 2\n" * 9 + b"x = 1000\n" + b"c = 3\n" * 9,
    ],
    ids=["bom-crlf", "wide-characters", "form-feed"],
)
def test_the_diff_applies_and_gives_the_mutant(data, source, tmp_path):
    parsed = source(data)
    [mutant] = find_mutants(parsed, OPERATORS)
    command = ["git", "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"]
    subprocess.run(command, input=parsed.diff(mutant.edit).encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "m.py").read_bytes() == parsed.edited(mutant.edit) == data.replace(b"1000", b"1")


def test_a_file_keeps_its_encoding(source):
    parsed = source(data := b"# coding: latin-1\nx = '\xe9', 1000\n")
    [mutant] = find_mutants(parsed, OPERATORS)
    assert parsed.edited(mutant.edit) == data.replace(b"1000", b"1")


def test_a_folders_tests_and_environments_are_left_out(tmp_path):
    for name in ("a.py", "p/b.py", "p/test_b.py", "conftest.py", ".tox/c.py", "env/d.py", "env/pyvenv.cfg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sources = read_sources([".", "a.py"], base=tmp_path, test_files=["test_*.py"])
    assert [each.name for each in sources] == ["a.py", "p/b.py"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("gone", "there is no file or folder 'gone'"), ("a.txt", "neither a folder nor"), ("b.py", "not valid Python")],
)
def test_a_wrong_path(path, message, tmp_path):
    for name in ("a.txt", "b.py"):
        (tmp_path / name).write_text("def")
    with pytest.raises(TimingUsageError, match=message):
        read_sources([path], base=tmp_path, test_files=[])
