"""What TurnRecorder costs as a turn grows: python tests/benchmarks/recorder.py"""

import time

from pytest_timing_contract import TurnClock, TurnRecorder


def cost_us(steps):
    """CPU time for each event: to record it, and to finish the turn."""
    recorder = TurnRecorder(TurnClock())
    ids = [f"id-{step}" for step in range(steps)]
    started_s = time.process_time()
    for id in ids:
        recorder.generation_start(id)
        recorder.tool_start(id)
        recorder.generation_end(id)
        recorder.tool_end(id)
    recorded_s = time.process_time()
    recorder.finish()
    return [seconds * 1e6 / (4 * steps) for seconds in (recorded_s - started_s, time.process_time() - recorded_s)]


if __name__ == "__main__":
    for steps in (100, 2_500, 50_000):
        record_us, finish_us = map(min, zip(*[cost_us(steps) for _ in range(3)], strict=True))
        print(f"{4 * steps:7} events: {record_us:.1f} µs each to record, {finish_us:.1f} µs each to finish")
