import textwrap

import pytest


@pytest.fixture
def write(pytester):
    """Write a file below the inner run's rootdir."""

    def write(path, source=""):
        file = pytester.path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return file

    return write


@pytest.fixture
def blamed():
    """For each test of a run, the `path:line` of its host clock reads."""

    def blamed(run):
        return {
            name: [f["message"].partition(": ")[0] for f in test["findings"] if f["rule"] == "host-clock-read"]
            for name, test in run.tests.items()
        }

    return blamed
