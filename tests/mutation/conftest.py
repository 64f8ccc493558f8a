import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import attrs
import pytest


@attrs.frozen
class Run:
    exit: int
    out: str
    report: dict

    @property
    def mutants(self):
        assert self.report["mutation_error"] is None, self.out
        return sorted(self.report["mutants"], key=lambda mutant: (mutant["file"], mutant["line"]))

    @property
    def statuses(self):
        return [mutant["status"] for mutant in self.mutants]


@attrs.frozen
class Project:
    """A user's folder, with its source in src/. pytest runs in it with our plugin and the named ones alone."""

    path: Path

    def write(self, files):
        for name, content in {"pytest.ini": "[pytest]\npythonpath = src", **files}.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return self

    def start(self, *args, **env):
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", "-ptiming_contract", *args],
            cwd=self.path,
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200", **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def mutate(self, *args, path="src", **env):
        options = f"--timing-mutate={path}", "--timing-mutate-jobs=1", "--timing-report=report.json"
        return self.wait_for(self.start(*options, *args, **env))

    def wait_for(self, process):
        out, report = process.communicate(timeout=600)[0], self.path / "report.json"
        return Run(process.returncode, out, json.loads(report.read_text()) if report.exists() else None)


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    return lambda files: Project(tmp_path_factory.mktemp("project")).write(files)
