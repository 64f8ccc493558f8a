"""Real runs and traces, through the command. $CORPUS names their folder; they are not part of the project."""

import json
import os
from pathlib import Path

import pytest

from pytest_timing_contract.cli import main

CORPUS = Path(os.environ["CORPUS"])
EXPECTED = json.loads((CORPUS / "traces.expected.json").read_text())


def check(capsys, path, *options):
    return main(["check", str(CORPUS / path), *options]), capsys.readouterr().out


@pytest.mark.parametrize("name", ["antigravity", "codex", "opencode", "pi"])
def test_a_healthy_run(capsys, name):
    assert check(capsys, f"harness/real/{name}.json")[0] == 0
    status, out = check(capsys, f"harness/real/{name}.json", "--max-residual-pct=0.0001")
    # The antigravity run's residual, 0.025 ms, is under the floor of 0.1 ms.
    assert (status, f"{name}.json, turn 0" in out) == ((0, False) if name == "antigravity" else (1, True))


def test_the_run_with_a_real_defect(capsys):
    assert check(capsys, "harness/real/claude-code.json", "--max-residual-pct=5")[0] == 1


@pytest.mark.parametrize(("path", "expected"), EXPECTED.items(), ids=EXPECTED)
def test_a_trace(capsys, path, expected):
    turns = json.loads(check(capsys, f"traces/{path}", "--json")[1])["turns"]
    for turn, right in zip(turns, expected, strict=True):
        buckets = {name: value for name, value in right.items() if name != "rules"}
        assert {name: turn[name] for name in buckets} == pytest.approx(buckets, abs=0.01)
        assert [finding["rule"] for finding in turn["findings"]] == right["rules"]


def test_the_three_encodings_agree(capsys):
    first, *others = json.loads(check(capsys, "traces/encodings", "--json")[1])["turns"]
    buckets = {name: value for name, value in first.items() if name.endswith("_ms")}
    assert [{name: turn[name] for name in buckets} for turn in others] == [pytest.approx(buckets, abs=0.01)] * 2
