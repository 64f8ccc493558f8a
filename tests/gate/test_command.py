import json
import os
import subprocess
import sys

import pytest


def test_a_healthy_folder(check, make):
    result = check({"runs/a/task.json": make.run(make.turn(), make.turn(scale=2))}, paths=["runs"])
    assert result.exit == 0
    assert [" ".join(line.split()) for line in result.out.splitlines()[1:]] == [
        "mine 2 2 0 3000ms 300ms 1800ms 750ms 150ms 0ms (0.00%)",
        "",
        "OK: 0 of 2 turns with findings",
    ]


def test_a_finding_names_its_file_and_turn(check, make):
    result = check({"a.json": make.run(make.turn(), make.turn(extra_ms=100))})
    assert result.exit == 1
    assert "\na.json, turn 1 (mine)\n  identity: 100ms is booked twice" in result.out
    assert "-100ms (5.00%)" in result.out


def test_an_unknown_is_left_out_of_the_mean(check, make):
    result = check({"a.json": make.run(make.turn(), make.turn(harness_startup_ms=None))})
    assert result.out.splitlines()[1].split()[4:6] == ["2000ms", "200ms"]


@pytest.mark.parametrize(
    ("extra_ms", "options", "status"),
    [
        (19, [], 0),
        (21, [], 1),
        (21, ["--max-residual-pct=2"], 0),
        (0.2, ["--max-residual-pct=0"], 1),
        (0.05, ["--max-residual-pct=0"], 0),
        (21, ["--report-only"], 0),
        (21, ["--ignore=identity"], 0),
        (21, ["--ignore=window-gap"], 1),
        (0, ["--min-turn-ms=2000"], 0),
        (0, ["--min-turn-ms=2001"], 1),
        (0, ["--min-turn-ms=2001", "--report-only"], 1),
    ],
)
def test_exit_status(check, make, extra_ms, options, status):
    assert check({"a.json": make.run(make.turn(extra_ms))}, *options).exit == status


def test_ignored_findings_are_counted(check, make):
    result = check({"a.json": [make.turn(50), make.turn(60)]}, "--ignore=identity", "--ignore=coverage")
    assert "ignored: 2 x identity\n" in result.out
    assert "ignored: 0 x coverage\n" in result.out


def test_a_short_turn_is_spared_the_identity_alone(check, make):
    turns = make.turn(), make.turn(50, scale=0.1), make.turn(50, scale=0.1, tool_union_ms=9)
    assert check({"a.json": make.run(*turns)}, "--json").rules == [[], [], ["stored-union"]]


def test_crashed_and_untimed_turns_are_skipped_unless_asked_for(check, make):
    files = {"a.json": make.run(make.turn(), make.turn(99, crashed=True), {"duration_seconds": 3, "messages": []})}
    result = check(files, "--json")
    assert (result.exit, result.report["skipped"]) == (0, {"crashed": 1, "untimed": 1})
    assert check(files, "--json", "--include-crashed").rules == [[], ["identity"], ["unmeasured"]]
    assert "the first is a.json, turn 1" in check(files).out


@pytest.mark.parametrize("turns", [[], [{"crashed": True, "messages": []}]])
def test_each_harness_needs_a_gated_turn(check, make, turns):
    result = check({"a.json": make.run(make.turn()), "b.json": make.run(*turns, harness="idle")})
    assert result.exit == 1
    assert "harness 'idle' has no gated turn" in result.out
    assert result.out.endswith("with findings, but too little was measured\n")


def test_no_turn_is_no_pass(check):
    result = check({"runs/notes.txt": b""}, paths=["runs"])
    assert result.exit == 1
    assert "no turn was found" in result.out


def test_an_old_file_is_explained(check, make):
    old = {key: value for key, value in make.turn().items() if not key.startswith("harness_")}
    result = check({"a.json": {"agent_type": "mine", "turns": [old]}})
    assert result.exit == 1
    assert "before its release 0.12.2" in result.out


def test_json(check, make):
    files = {"runs/b.JSON": make.run(make.turn(50)), "runs/a/x.jsonl": make.turn(), "runs/c.json": b"{"}
    result = check(files, "--json", paths=["runs"])
    assert (result.exit, result.report["version"]) == (2, 1)
    assert [(turn["source"], turn["index"], turn["harness"]) for turn in result.turns] == [
        (os.path.join("runs", "a", "x.jsonl"), 0, "unknown"),
        (os.path.join("runs", "b.JSON"), 0, "mine"),
    ]
    assert result.buckets == [(2000, 200, 1200, 500, 100, 0), (2000, 250, 1200, 500, 100, -50)]
    assert [f"error: {error}" for error in result.report["errors"]] == result.err.splitlines() != []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--ignore=identiti"], "did you mean 'identity'"),
        (["--max-residual-pct=nan"], "not 'nan'"),
        (["--min-turn-ms=-1"], "not '-1'"),
        (["--html=."], "is a folder"),
    ],
)
def test_a_wrong_call(check, make, options, words):
    result = check({"a.json": make.turn()}, *options)
    assert (result.exit, result.out) == (2, "")
    assert words in result.err


def test_users_text_cannot_steer_the_terminal(check, make):
    text = "[bold]x\x1b[2J\x9b\ny\udcff"
    result = check({"a\x1b.json": make.run(make.turn(99, tool_name=text), harness=text), "b\x1b.json": b""})
    assert r"[bold]x\x1b[2J\x9b\ny\udcff" in result.out
    assert (result.out + result.err).replace("\n", "").isprintable()


def test_links_in_a_folder(check, make, tmp_path):
    check({"runs/a.json": make.turn(), "elsewhere/b.json": make.turn()})
    (tmp_path / "runs/loop").symlink_to(tmp_path / "runs")
    (tmp_path / "runs/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "runs/gone.json").symlink_to(tmp_path / "nowhere")
    result = check({}, "--json", paths=["runs"])
    assert (result.exit, len(result.turns), len(result.report["errors"])) == (2, 2, 1)


def test_standard_input_with_no_test_tool_loaded(make):
    command = [sys.executable, "-Ximporttime", "-m", "pytest_timing_contract", "check", "-"]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    turn = json.dumps(make.turn(harness_startup_ms=None))
    result = subprocess.run(command, input=turn, capture_output=True, text=True, env=environment)
    assert result.returncode == 1
    assert "<stdin>, turn 0" in result.stdout
    assert not {"pytest", "rich", "jinja2"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_progress_loses_no_file(check, make, monkeypatch):
    readings = iter(range(100))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("pytest_timing_contract.cli.time", type("Clock", (), {"monotonic": lambda: next(readings)}))
    assert "0 of 30 turns" in check({f"{n}.json": make.turn() for n in range(30)}).out
