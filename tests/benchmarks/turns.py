"""How the check of one turn grows with its size."""

import gc
import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from measure import best, show

from pytest_timing_contract import TimingContractError, assert_timing_captured


def make_turn(calls, *, healthy):
    """As decoded from JSON: a 100 ms window for each two calls, which overlap. The lists are shuffled."""

    def at(ms):
        return (datetime(2030, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms)).isoformat()

    starts = range(0, calls * 50, 100)
    messages = [
        {
            "message_id": f"m{start}",
            "started_at": at(start),
            "completed_at": at(start + 100),
            "generation_duration_ms": 40.0 if healthy else 100.0,
        }
        for start in starts
    ]
    commands = [
        {
            "tool_id": f"t{start + offset}",
            "execution_started_at": at(start + offset),
            "execution_completed_at": at(start + offset + 40),
            "duration_ms": 40.0,
            "result_status": "success",
        }
        for start in starts
        for offset in (10, 30)
    ]
    for records in (messages, commands):
        random.Random(0).shuffle(records)
    head_and_tail = {"harness_startup_ms": 0.0, "harness_teardown_ms": 0.0}
    return {"duration_seconds": len(starts) / 10, **head_and_tail, "messages": messages, "commands": commands}


def cpu_seconds(turn, *, healthy):
    gc.collect()
    passed, start = False, time.process_time()
    with suppress(TimingContractError):
        passed = bool(assert_timing_captured(turn))
    elapsed = time.process_time() - start
    assert passed == healthy
    return elapsed


def main():
    for name, healthy in (("healthy", True), ("every window wrong", False)):
        turns = [make_turn(calls, healthy=healthy) for calls in (10_000, 100_000)]
        small, large = best(*(partial(cpu_seconds, turn, healthy=healthy) for turn in turns), repeats=5)
        show(f"100,000 tool calls, {name}", large / small, "x the time of 10,000", most=15)
