"""`timing-contract check`, whole process: against a lean script, its memory, and how it scales with spans.

Name full-size task.json files as arguments to use copies of those. Otherwise it makes up its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).parents[2] / "docs/examples/runs/healthy"
CHECK = [sys.executable, "-m", "pytest_timing_contract", "check"]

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


def measure(command):
    """CPU seconds and peak megabytes."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # An installed package has its bytecode.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def best(*commands, repeats):
    return map(min, zip(*([measure(command)[0] for command in commands] for _ in range(repeats)), strict=True))


def made_up_task():
    run = json.loads((SAMPLES / "task.json").read_bytes())
    for record in (record for turn in run["iterations"] for record in (*turn["messages"], *turn["commands"])):
        record["content"] = [{"type": "text", "n": n, "text": 'A line of "output".\n' * 20} for n in range(18)]
    return json.dumps(run, indent=2).encode()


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


def main(tasks=()):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        originals = []
        for number, content in enumerate([Path(task).read_bytes() for task in tasks] or [made_up_task()]):
            originals.append(root / f"original-{number}")
            originals[-1].write_bytes(content)
        few, many = folder_of(root, originals, 1500), folder_of(root, originals, 15000)
        lean, ours = best([sys.executable, "-c", LEAN, few], [*CHECK, few], repeats=7)
        print(f"1,500 task files: {lean / ours:.2f}x a lean script that checks the identity alone (target: 1.5x)")
        megabytes = [measure([*CHECK, folder])[1] for folder in (few, many)]
        print("memory: {:.0f} MB at 1,500 files, {:.0f} MB at 15,000 (target: under 60)".format(*megabytes))
        for name, sizes in {"one trace": [(1, 10000), (1, 100000)], "many": [(1000, 10), (10000, 10)]}.items():
            small, large = best(*(trace_file(root / f"{n}.jsonl", *size) for n, size in enumerate(sizes)), repeats=3)
            print(f"ten times the spans, in {name}: {large / small:.1f}x the time (target: at most 15x)")


if __name__ == "__main__":
    main(sys.argv[1:])
