import os
import re
from pathlib import Path

import pytest

import pytest_timing_contract
from pytest_timing_contract.cli import main
from pytest_timing_contract.lint.config import CODES
from pytest_timing_contract.lint.source import RULES

ZERO = "show(x_ms or 0)\n"
TWO = ZERO + "import time\ndef f(clock):\n    time.time()\n"
TABLE = "[tool.timing-contract]\n"


def test_output_and_exit_status(lint):
    result = lint({"b.py": TWO, "a/c.py": ZERO, "notes.txt": ZERO})
    assert result.found == ["b.py:1:6: TIM001", "b.py:4:5: TIM006", "a/c.py:1:6: TIM001"]
    assert result.out.startswith("b.py:1:6: TIM001 a missing `x_ms` becomes 0")
    assert (result.status, result.err) == (1, "")
    result = lint({"clean.py": ""}, "clean.py")
    assert (result.status, result.out, result.err) == (0, "", "")


def test_help_names_every_rule(capsys):
    with pytest.raises(SystemExit):
        main(["lint", "--help"])
    text = capsys.readouterr().out
    assert tuple(RULES) == CODES
    assert all(f"  {code}  " in text for code in CODES)


def test_the_linter_is_clean(lint):
    assert lint({}, str(Path(pytest_timing_contract.__file__).parent / "lint")).status == 0


def test_no_python_file_is_not_a_pass(lint):
    result = lint({"notes.txt": ""})
    assert (result.status, result.err) == (2, "error: there is no Python file to lint in '.'\n")


def test_folders_skip_what_is_not_the_project(lint):
    skipped = ["env/x.py", ".tox/x.py", "conda/x.py", "lib/site-packages/x.py", ".#a.py"]
    files = {**dict.fromkeys([*skipped, "venv/mine.py"], ZERO), "env/pyvenv.cfg": "", "conda/conda-meta/history": ""}
    assert lint(files).found == ["venv/mine.py:1:6: TIM001"]
    assert lint({}, ".tox", "env/x.py", "./env/x.py").found == [".tox/x.py:1:6: TIM001", "env/x.py:1:6: TIM001"]


@pytest.mark.skipif(os.name != "posix", reason="needs pipes, links and odd names")
def test_odd_entries(lint):
    os.mkfifo("pipe.py")
    os.symlink(".", "loop")
    result = lint({"a\x1b[2J\n.py": ZERO})
    assert result.out.startswith("a\\x1b[2J\\n.py:1:6: ")
    assert len(result.found) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x = 1\ndef (:\n", "at line 2: invalid syntax"),
        (b"x = 1\0", "null bytes"),
        (b"\n\nx = '\xff'", "can't be decoded"),
        (b"# coding: nope\n", "unknown encoding"),
        (b"# coding: hex\n", "can't be decoded"),
        ("x = 1".encode("utf-16"), "can't be"),
        ("x = " + "(" * 5000 + ")" * 5000, "can't be parsed"),
        ("x = " + "-" * 100_000 + "1", "can't be parsed"),
        ("x = 1" + " + 1" * 200_000, "can't be parsed"),
        (b"#" * (11 << 20), "limit of 10 MiB"),
    ],
    ids=lambda value: ascii(value[:16]),
)
def test_a_bad_file_is_reported_and_the_rest_are_linted(lint, content, cause):
    result = lint({"a.py": content, "b.py": ZERO})
    assert (result.status, result.found) == (2, ["b.py:1:6: TIM001"])
    assert result.err.startswith("error: a.py: ")
    assert cause in result.err
    assert result.err.count("\n") == 1


def test_a_missing_file(lint):
    result = lint({"b.py": ZERO}, "gone.py", "b.py")
    assert (result.status, len(result.found)) == (2, 1)
    assert result.err.startswith("error: gone.py: can't be read")


def test_long_chains_are_linted(lint):
    source = "import time\ndef f(clock):\n    a0 = x.time\n"
    source += "".join(f"    a{n + 1} = a{n} + a{n} if a{n} else a{n}\n" for n in range(600))
    source += f"    a600(a600 - a600{' + 1' * 600}, x{'.y' * 600}(), x_ms or 0)\n"
    result = lint({"a.py": source})
    assert (result.err, len(result.found)) == ("", 1)


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (b"\xef\xbb\xbfshow(x_ms or 0)", "1:6"),
        (b"a = 1\r\nshow(x_ms or 0)\r\nshow(x_ms or 0)  # noqa\r\n", "2:6"),
        (b"a = 1\rshow(x_ms or 0)\rshow(x_ms or 0)  # noqa\r", "2:6"),
        ("# coding: latin-1\nshow('éé', x_ms or 0)".encode("latin-1"), "2:12"),
        ("# coding: shift_jis\nshow('時間', x_ms or 0)".encode("shift_jis"), "2:12"),
        ("show('é😀', x_ms or 0)", "1:12"),
        ("\f\n# \u2028 \x85 \f\nshow('é', x_ms or 0)\nshow(x_ms or 0)  # noqa", "3:11"),
        ("if a:\n\tshow('\\d', x_ms or 0)", "2:13"),
        ("show(f'é {x_ms or 0}')", "1:11"),
    ],
)
def test_positions(lint, content, place):
    assert lint({"a.py": content}).found == [f"a.py:{place}: TIM001"]


@pytest.mark.parametrize(
    ("comment", "left"),
    [
        ("# noqa", []),
        ("# noqa: TIM001", ["TIM006"]),
        ("#NOQA:E501,TIM006 because", ["TIM001"]),
        ("# type: ignore  # noqa: TIM001, TIM006 - why", []),
        ("# noqa: E501", ["TIM001", "TIM006"]),
        ("# noqa: TIM0011", ["TIM001", "TIM006"]),
        ("# timing: host-clock", ["TIM001"]),
        ("# timing: host-clocks", ["TIM001", "TIM006"]),
        (", '# noqa'", ["TIM001", "TIM006"]),
    ],
)
def test_comments(lint, comment, left):
    result = lint({"a.py": f"import time\ndef f(clock):\n    show(x_ms or 0, time.time()) {comment}\n"})
    assert [place[-6:] for place in result.found] == left


def test_noqa_on_any_line_of_what_is_reported(lint):
    source = "Window(\n    generation_duration_ms=ms,\n)  # noqa: TIM003\n" + ZERO
    assert lint({"a.py": source}).found == ["a.py:4:6: TIM001"]


@pytest.mark.parametrize(
    ("settings", "flags", "left"),
    [
        ('select = ["TIM006"]', [], ["TIM006"]),
        ('select = ["TIM"]\nignore = ["TIM006"]', [], ["TIM001"]),
        ('ignore = ["TIM006"]', ["--select", "TIM005,TIM006"], ["TIM006"]),
        ("", ["--ignore", "TIM001"], ["TIM006"]),
    ],
)
def test_choosing_rules(lint, settings, flags, left):
    result = lint({"pyproject.toml": TABLE + settings, "a.py": TWO}, *flags, "a.py")
    assert [place[-6:] for place in result.found] == left


def test_the_nearest_table_applies(lint):
    files = {
        "pyproject.toml": "\ufeff" + TABLE + 'select = ["TIM001"]\nexclude = ["tests/", "*_pb2.py"]',
        "own/pyproject.toml": TABLE + 'select = ["TIM006"]',
        "plain/pyproject.toml": "[project]",
        **dict.fromkeys(["own/a.py", "plain/a.py", "tests/a.py", "plain/x_pb2.py"], TWO),
    }
    assert lint(files).found == ["own/a.py:4:5: TIM006", "plain/a.py:1:6: TIM001"]
    assert lint({}, "tests/a.py").found == ["tests/a.py:1:6: TIM001"]


def test_a_harness_of_other_names(lint):
    source = "from m import reply as r\nr(begin=a, end=a, gen=b - a)\nr(gen=ms, id=1)\nshow(took or 0)\n"
    assert lint({"a.py": source}).found == []
    settings = """
    window-constructors = ["m.reply"]
    duration-fields = ["took"]
    window-fields = { started_at = "begin", completed_at = "end", generation_duration_ms = ["gen"], message_id = "id" }
    """
    found = lint({"pyproject.toml": TABLE + settings}).found
    assert found == ["a.py:2:1: TIM002", "a.py:2:1: TIM003", "a.py:2:23: TIM004", "a.py:4:6: TIM001"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("selct = []", "did you mean 'select'?"),
        ('select = ["TIM009"]', "unknown code 'TIM009'"),
        ("select = []", "no rule to run"),
        ("exclude = [1]", "exclude must be a list of names, not [1]"),
        ("window-fields = 3", "window-fields must be a table, not 3"),
        ('window-fields = { start_at = "a" }', "did you mean 'started_at'?"),
        ("select = [", "pyproject.toml: "),
    ],
)
def test_wrong_settings(lint, settings, cause):
    result = lint({"pyproject.toml": TABLE + settings, "a.py": ZERO})
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_the_examples_in_the_guide(lint):
    guide = (Path(__file__).parents[2] / "docs" / "lint.md").read_text(encoding="utf-8")
    examples = re.findall(r"```text\n(.*?)```", guide, re.DOTALL)
    assert len(examples) == len(CODES)
    for example in examples:
        marked = [(n, line[-6:]) for n, line in enumerate(example.splitlines(), 1) if line[-6:] in CODES]
        assert [(int(place.split(":")[1]), place[-6:]) for place in lint({"a.py": example}).found] == marked
    settings = re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1]
    assert lint({"pyproject.toml": settings, "a.py": "show(took or 0)"}).found == ["a.py:1:6: TIM001"]
