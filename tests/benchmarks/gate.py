"""`timing-contract check`, whole process: against a lean script, its memory, and how it scales with spans.

The inputs are full-size task.json files, of which it makes copies. By default it makes up its own.
"""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

from measure import best, process, show
from turns import make_turn

CHECK = ["-m", "pytest_timing_contract", "check", "--min-turn-ms=0"]

LEAN = """
import json, sys
from datetime import datetime
from pathlib import Path

stamp, failed = datetime.fromisoformat, 0
for path in Path(sys.argv[1]).rglob("*.json"):
    for turn in json.loads(path.read_bytes())["iterations"]:
        spans = sorted(
            (stamp(call["execution_started_at"]), stamp(call["execution_completed_at"]))
            for call in turn["commands"]
            if call["execution_started_at"] and call["execution_completed_at"]
        )
        tools, reached = 0.0, None
        for start, end in spans:
            tools += max((end - max(start, reached or start)).total_seconds(), 0) * 1000
            reached = max(end, reached or end)
        generation = sum(m.get("generation_duration_ms") or 0 for m in turn["messages"] if m.get("role") != "user")
        wall = turn["duration_seconds"] * 1000
        failed += abs(wall - turn["harness_startup_ms"] - generation - tools - turn["harness_teardown_ms"]) > wall / 100
print(failed)
"""


def least_seconds(*commands, repeats):
    return best(*(partial(lambda command: process(*command).seconds, command) for command in commands), repeats=repeats)


def made_up_task():
    """About 70 KB, nearly all of it prompts and output, around one turn of 7 windows and 14 tools."""
    turn = make_turn(14, healthy=True)
    for record in (*turn["messages"], *turn["commands"]):
        record["content"] = [{"type": "text", "n": n, "text": 'A line of "output".\n' * 8} for n in range(10)]
    return json.dumps({"agent_type": "coder", "iterations": [turn]}, indent=2).encode()


def folder_of(root, originals, count):
    for number in range(count):
        (root / str(count) / str(number)).mkdir(parents=True)
        os.link(originals[number % len(originals)], root / str(count) / str(number) / "task.json")
    return str(root / str(count))


def trace_file(path, traces, spans_each):
    with path.open("w") as file:
        for trace in range(traces):
            for n in range(spans_each):
                start_ms, end_ms = (0, spans_each * 100) if n == 0 else (n * 100, n * 100 + 100)
                operation = "invoke_agent" if n == 0 else ("execute_tool", "chat")[n % 2]
                span = {
                    "traceId": f"{trace + 1:032x}",
                    "spanId": f"{n + 1:016x}",
                    "parentSpanId": f"{1:016x}" if n else "",
                    "startTimeUnixNano": str(10**18 + start_ms * 10**6),
                    "endTimeUnixNano": str(10**18 + end_ms * 10**6),
                    "attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": operation}}],
                }
                print(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}), file=file)
    return [*CHECK, str(path)]


def main(*tasks):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        originals = []
        for number, content in enumerate([Path(task).read_bytes() for task in tasks] or [made_up_task()]):
            originals.append(root / f"original-{number}")
            originals[-1].write_bytes(content)
        few, many = folder_of(root, originals, 1500), folder_of(root, originals, 15000)
        lean, ours = least_seconds(["-c", LEAN, few], [*CHECK, few], repeats=7)
        show("1,500 task files", lean / ours, "x as fast as a lean script", least=1.5)
        for count, folder in (("1,500", few), ("15,000", many)):
            show(f"memory at {count} files", process(*CHECK, folder).megabytes, " MB", most=60)
        for name, sizes in {"one trace": [(1, 10000), (1, 100000)], "many": [(1000, 10), (10000, 10)]}.items():
            commands = [trace_file(root / f"{n}.jsonl", *size) for n, size in enumerate(sizes)]
            small, large = least_seconds(*commands, repeats=3)
            show(f"ten times the spans, in {name}", large / small, "x the time", most=15)
