"""Real harness records, through the plugin. $CORPUS names their folder; they are not part of the project."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from pytest_timing_contract import busy_ms, decompose, union_ms

HARNESS = Path(os.environ["CORPUS"], "harness")
UNIONS = json.loads((HARNESS / "union_cases.json").read_text())
BUCKETS = "wall_ms", "head_ms", "generation_ms", "tool_union_ms", "tail_ms", "residual_ms"
FINDINGS = {"claude-code.json": ["identity", "window-sum"], "opencode_orphan.json": ["invented-time"]}


def published_buckets(name):
    for line in (HARNESS.parent / "README.md").read_text().splitlines():
        if line.startswith(f"| {name} |"):
            return [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in line.split("|")[2:8]]
    raise LookupError(name)


@pytest.mark.parametrize("path", sorted(HARNESS.glob("*/*.json")), ids=lambda path: path.name)
def test_record(pytester, path):
    pytester.makepyfile(
        f"""
        import json, pathlib

        def test_run(timing):
            for turn in json.loads(pathlib.Path({str(path)!r}).read_bytes())["iterations"]:
                timing.turn(turn)
        """
    )
    result = pytester.runpytest_subprocess("-p", "timing_contract", "--timing-report=report.json")
    [test] = json.loads((pytester.path / "report.json").read_text())["tests"]
    assert test["turns"]
    assert sorted(finding["rule"] for finding in test["findings"]) == FINDINGS.get(path.name, [])
    assert result.ret == (path.name in FINDINGS)
    if path.parent.name == "real":
        assert [test["turns"][0][name] for name in BUCKETS] == pytest.approx(published_buckets(path.stem), abs=0.001)
    if path.name == "claude-code.json":
        result.stdout.fnmatch_lines(["window-sum: *messages[[]13[]]*481.6*"])


def stamps(pair):
    return tuple(datetime(2030, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms) for ms in pair)


@pytest.mark.parametrize("case", UNIONS["cases"], ids=lambda case: case["name"])
def test_clipped_union(case):
    assert busy_ms(map(stamps, case["spans"]), *stamps(case["window"])) == case["expected_ms"]


@pytest.mark.parametrize("case", UNIONS["union_cases"], ids=lambda case: case["name"])
def test_union(case):
    assert union_ms(map(stamps, case["spans"])) == case["expected_ms"]


@pytest.mark.parametrize("case", UNIONS["unbounded_cases"], ids=lambda case: case["name"])
def test_a_bare_duration_adds_nothing(case):
    bounded = [
        {"execution_started_at": start, "execution_completed_at": end} for start, end in map(stamps, case["spans"])
    ]
    union = decompose({"commands": bounded + [{"duration_ms": ms} for ms in case["unbounded_ms"]]}).tool_union_ms
    assert union == (case["expected_ms"] if bounded else None)
