"""A small agent harness: it asks a model, runs the tools that the model wants in parallel, and keeps to a deadline.

`Reducer` turns the harness's events into a turn's record. `TurnRecorder` would do the same job; this one is written
out, as an existing harness's would be. test_harness.py is the suite.
"""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field

from pytest_timing_contract import ToolCall, TurnClock, TurnRecord, Window, close_window, head_and_tail, union_ms


class Reducer:
    """Stamps each event as it comes, and does all the arithmetic when the turn is over."""

    def __init__(self, clock=time):
        self.clock = clock
        self.stamps = defaultdict(dict)
        self.begin()

    def begin(self):
        self.stamps.clear()
        self.turn_clock = TurnClock(self.clock)
        self.started_at = self.turn_clock.now()

    def feed(self, kind, id, parent=None):
        if not parent:  # A sub-agent's time is already inside the call that spawned it.
            self.stamps[kind].setdefault(id, self.turn_clock.now())  # A repeated event changes nothing.

    def finish(self):
        completed_at = self.turn_clock.now()
        starts, ends = self.stamps["tool_start"], self.stamps["tool_end"]
        tools = [(starts[id], end) for id, end in ends.items()]

        messages = []
        for id, now in self.stamps["generation_end"].items():
            mark = messages[-1].completed_at if messages else self.stamps["generation_start"][id]
            opened, generation_ms = close_window(mark=mark, now=now, tools=tools)
            messages.append(
                Window(message_id=id, started_at=opened, completed_at=now, generation_duration_ms=generation_ms)
            )

        windows = [(message.started_at, message.completed_at) for message in messages]
        head_ms, tail_ms = head_and_tail(start=self.started_at, end=completed_at, windows=windows, tools=tools)
        return TurnRecord(
            duration_seconds=(completed_at - self.started_at).total_seconds(),
            harness_startup_ms=head_ms,
            harness_teardown_ms=tail_ms,
            tool_union_ms=None if starts and not ends else union_ms(tools),
            messages=messages,
            commands=[command(id, start, ends.get(id)) for id, start in starts.items()],
        )


def command(id, start, end):
    status, duration_ms = "unknown", None
    if end:
        status, duration_ms = "success", (end - start).total_seconds() * 1000
    return ToolCall(
        tool_id=id,
        execution_started_at=start,
        execution_completed_at=end,
        duration_ms=duration_ms,
        result_status=status,
    )


@dataclass
class Reply:
    """What the model says: the tools that it wants, or else its answer."""

    tools: list[str] = field(default_factory=list)
    answer: str = ""


class Agent:
    """`model(results, timeout=seconds)` and each of `tools`, as `tool(timeout=seconds)`, are coroutine functions."""

    def __init__(self, model, tools, *, clock=time, budget_s=600, tool_limit_s=60):
        self.model, self.tools, self.clock = model, tools, clock
        self.budget_s, self.tool_limit_s = budget_s, tool_limit_s
        self.reducer = Reducer(clock)

    async def run(self, budget_s=None):
        """Return the model's answer, which is empty if time ran out, and the turn's record."""
        self.reducer.begin()
        deadline = self.clock.monotonic() + (self.budget_s if budget_s is None else budget_s)
        results, step = {}, 0
        while self.clock.monotonic() < deadline:
            step += 1
            self.reducer.feed("generation_start", f"reply-{step}")
            reply = await self.model(results, timeout=self.seconds_until(deadline))
            self.reducer.feed("generation_end", f"reply-{step}")
            if not reply.tools:
                return reply.answer, self.reducer.finish()
            results = await self.run_tools(reply.tools, step, min(self.tool_limit_s, self.seconds_until(deadline)))
        return "", self.reducer.finish()

    def seconds_until(self, deadline):
        return max(deadline - self.clock.monotonic(), 0)

    async def run_tools(self, names, step, limit_s):
        tasks = {name: asyncio.create_task(self.call(name, f"{name}-{step}", limit_s)) for name in names}
        done, late = await asyncio.wait(tasks.values(), timeout=limit_s)
        for task in late:
            task.cancel()
        await asyncio.gather(*late, return_exceptions=True)
        return {name: task.result() for name, task in tasks.items() if task in done}

    async def call(self, name, id, limit_s):
        self.reducer.feed("tool_start", id)
        result = await self.tools[name](timeout=limit_s)
        self.reducer.feed("tool_end", id)  # A cancelled call never gets here, and stays an orphan.
        return result
