import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from pytest_timing_contract.cli import main

START = datetime(2030, 1, 1, tzinfo=UTC)
START_NS = int(START.timestamp()) * 10**9
OPERATIONS = {"agent": "invoke_agent", "model": "chat", "tool": "execute_tool"}


class Make:
    """Records to put in files. Times are in milliseconds."""

    @staticmethod
    def turn(extra_ms=0, scale=1, tool_name="Bash", **fields):
        def at(ms):
            return (START + timedelta(milliseconds=ms * scale)).isoformat()

        window = {"started_at": at(200), "completed_at": at(1900), "generation_duration_ms": 1200 * scale}
        call = {"execution_started_at": at(500), "execution_completed_at": at(1000), "duration_ms": 500 * scale}
        return {
            "duration_seconds": 2 * scale,
            "harness_startup_ms": 200 * scale + extra_ms,
            "harness_teardown_ms": 100 * scale,
            "messages": [window],
            "commands": [{**call, "tool_name": tool_name, "result_status": "success"}],
            **fields,
        }

    @staticmethod
    def run(*turns, harness="mine"):
        return {"agent_type": harness, "final_status": "ERROR", "iterations": list(turns)}

    @staticmethod
    def otlp(outline, trace=1, scope="framework"):
        """From lines of `name start end`, indented under their parents. The name's first word gives the role."""
        spans, above = [], {}
        lines = [line for line in outline.splitlines() if line.strip()]
        for number, line in enumerate(lines, 1):
            depth = len(line) - len(line.lstrip())
            name, start, end = line.split()
            above = {level: id_ for level, id_ in above.items() if level < depth}
            role = name.partition("-")[0]
            attributes = {"gen_ai.operation.name": OPERATIONS[role]} if role in OPERATIONS else {}
            attributes |= {"openinference.span.kind": role.upper()} if role.isupper() or role == "chain" else {}
            spans.append(
                {
                    "traceId": f"{trace:032x}",
                    "spanId": f"{number:016x}",
                    "parentSpanId": above[max(above)] if above else "",
                    "name": name,
                    "startTimeUnixNano": str(START_NS + round(float(start) * 1e6)),
                    "endTimeUnixNano": "0" if end == "-" else str(START_NS + round(float(end) * 1e6)),
                    "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
                }
            )
            above[depth] = spans[-1]["spanId"]
        return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}


@pytest.fixture(scope="session")
def make():
    return Make


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Save the files, then run `timing-contract check` on `args`, or else on the files by name."""
    monkeypatch.chdir(tmp_path)

    def check(files, *options, paths=None):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        try:
            status = main(["check", *options, *(files if paths is None else paths)])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        report = json.loads(out, parse_constant=pytest.fail) if "--json" in options else {}
        turns = report.get("turns", [])
        rules = [[finding["rule"] for finding in turn["findings"]] for turn in turns]
        names = "wall_ms", "head_ms", "generation_ms", "tool_union_ms", "tail_ms", "residual_ms"
        buckets = [tuple(turn[name] for name in names) for turn in turns]
        return SimpleNamespace(exit=status, out=out, err=err, report=report, turns=turns, rules=rules, buckets=buckets)

    return check
