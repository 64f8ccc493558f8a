"""Publicly reported bugs, under timing_lab's defaults. $CORPUS names their folder; they are not part of the project.

Both releases of each library are installed here. CPython's two bugs are checked on the Python that runs this file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

BUGS = Path(os.environ["CORPUS"], "bugs")
STAGGERED_IS_BROKEN = sys.version_info < (3, 12, 9) or (3, 13) <= sys.version_info < (3, 13, 2)


@pytest.mark.parametrize(
    ("bug", "release", "broken"),
    [
        ("anyio_stream_lost_item", "anyio==4.3.0", True),
        ("anyio_stream_lost_item", "anyio==4.4.0", False),
        ("async_lru_orphan_task", "async-lru==2.0.5", True),
        ("async_lru_orphan_task", "async-lru==2.1.0", False),
        ("cpython_wait_for_swallows_cancel", None, sys.version_info < (3, 12)),
        ("cpython_staggered_undrained", None, STAGGERED_IS_BROKEN),
    ],
)
def test_bug(pytester, monkeypatch, bug, release, broken):
    site = pytester.mkdir("site")
    if release:
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", site, release], check=True)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (site, BUGS))))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        test_it=f"""
        import pytest
        from {bug} import GOOD, scenario

        @pytest.mark.timing_lab
        async def test_it():
            assert await scenario() == GOOD
        """
    )

    def run(*args):
        result = pytester.runpytest_subprocess("-p", "timing_contract", "--timing-report=report.json", *args)
        [test] = json.loads((pytester.path / "report.json").read_text())["tests"]
        [verdict] = test["verdicts"]
        assert result.ret == broken
        assert [attempt["side"] for attempt in verdict["attempts"]] == ["lab", "live"]
        assert (verdict["policy_class"] == "runtime_semantic_bug") == broken
        return "\n".join(test["story"])

    story = run("test_it.py")
    if broken:
        assert "Confirmed: the stock event loop" in story
        assert run(*shlex.split(re.search("again: pytest (.*)", story)[1])) == story
