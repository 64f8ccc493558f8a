import re
import textwrap
from types import SimpleNamespace

import pytest

from pytest_timing_contract.cli import main
from pytest_timing_contract.lint.config import Config
from pytest_timing_contract.lint.source import lint_source


@pytest.fixture
def check():
    """Asserts that `code` is found on exactly the lines that end in `# !`, once on each."""

    def check(code, source, prelude=""):
        source = prelude + textwrap.dedent(source)
        marked = [number for number, line in enumerate(source.split("\n"), 1) if line.endswith("# !")]
        assert [finding.line for finding in lint_source(source, Config(select=frozenset([code])))] == marked

    return check


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    """Writes files in an empty working directory, and runs the command there."""
    monkeypatch.chdir(tmp_path)

    def lint(files, *arguments):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["lint", *(arguments or ["."])])
        out, err = capsys.readouterr()
        found = [place.replace("\\", "/") for place in re.findall(r"^(.*: TIM\d+) ", out, re.MULTILINE)]
        return SimpleNamespace(status=status, out=out, err=err, found=found)

    return lint
