import pytest

PRELUDE = """\
import pytest_timing_contract as tc
from pytest_timing_contract import Window, Window as W, close_window, close_window as close
from harness.models import AssistantMessage as Telemetry
"""
MAKERS = ["Window", "W", "tc.Window", "Telemetry", "Reply", "dict"]


@pytest.mark.parametrize("maker", MAKERS)
def test_a_window_is_known_by_any_name(check, maker):
    source = f"{maker}(started_at=a, completed_at=a, generation_duration_ms=b - a)  # !"
    for code in ("TIM002", "TIM003", "TIM004"):
        check(code, source, PRELUDE)


@pytest.mark.parametrize("call", ["UserMessage(", "Window(role='user', ", "dict(role='user', "])
def test_only_an_assistants_message_is_a_window(check, call):
    for code in ("TIM002", "TIM003", "TIM004"):
        check(code, f"{call}started_at=a, completed_at=a, generation_duration_ms=b - a)", PRELUDE)


def test_same_bounds(check):
    source = """
    def build(self, a, b, ms, stamps):
        W(started_at=a, completed_at=a, generation_duration_ms=0.0)  # !
        W(started_at=self.now, completed_at=self.now, generation_duration_ms=ms)  # !
        W(started_at=clock.now(), completed_at=clock.now(), generation_duration_ms=ms)  # !
        W(started_at=a, completed_at=a, generation_duration_ms=ms if ms else None)  # !
        row = {"started_at": a, "completed_at": a, "generation_duration_ms": ms}  # !
        copy = a
        W(started_at=a, completed_at=copy, generation_duration_ms=ms)  # !

        nothing = None
        W(started_at=a, completed_at=a, generation_duration_ms=None)
        W(started_at=a, completed_at=a, generation_duration_ms=nothing)
        W(started_at=a, completed_at=a)
        W(started_at=None, completed_at=None, generation_duration_ms=ms)
        W(started_at=a, completed_at=b, generation_duration_ms=ms)
        W(started_at=at(1), completed_at=at(2), generation_duration_ms=ms)
        W(started_at=a + b, completed_at=a - b, generation_duration_ms=ms)
        W(started_at=next(stamps), completed_at=next(stamps), generation_duration_ms=ms)
        a = clock.now()
        W(started_at=copy, completed_at=a, generation_duration_ms=ms)
        lo, hi = stamps
        W(started_at=lo, completed_at=hi, generation_duration_ms=ms)

    def tile(events):
        mark = None
        for event in events:
            now = clock.now()
            W(started_at=mark, completed_at=now, generation_duration_ms=ms)
            mark = now
    """
    check("TIM002", source, PRELUDE)


def test_message_id(check):
    source = """
    def build(a, b, ms, id, rest, old):
        W(generation_duration_ms=ms)  # !
        W(started_at=a, completed_at=b, generation_duration_ms=ms, message_id=None)  # !
        row = {"started_at": a, "completed_at": b, "generation_duration_ms": ms}  # !

        W(generation_duration_ms=ms, message_id=id)
        W(generation_duration_ms=ms, message_id=id if id else None)
        W(generation_duration_ms=ms, **rest)
        W(started_at=a, completed_at=b, generation_duration_ms=None)
        W(title="main")
        row = {**rest, "started_at": a, "completed_at": b, "generation_duration_ms": ms}
        view = {"started_at": a, "completed_at": b, "generation_duration_ms": old.generation_duration_ms}
        replace(old, started_at=a, completed_at=b, generation_duration_ms=ms)
        log.info("closed", generation_duration_ms=ms)
        later = W(generation_duration_ms=ms)
        later.message_id = id
    """
    check("TIM003", source, PRELUDE)


def test_by_hand(check):
    source = """
    def wrong(a, b, seconds, tool_ms, messages):
        started, ms = close_window(mark=a, now=b)
        W(generation_duration_ms=(b - a).total_seconds() * 1000)  # !
        W(generation_duration_ms=seconds * 1000)  # !
        W(generation_duration_ms=ms - tool_ms)  # !
        W(generation_duration_ms=turn_clock.elapsed_ms())  # !
        length = b - a
        rounded = round(max(length, 0), 3)
        W(generation_duration_ms=rounded if a else None)  # !
        messages[-1].generation_duration_ms = length  # !
        messages[-1]["generation_duration_ms"] -= tool_ms  # !
        if tool_ms:
            ms -= tool_ms
        W(generation_duration_ms=ms)  # !

    def reported_once(a, b):
        generation_duration_ms = b - a
        return W(generation_duration_ms=generation_duration_ms)  # !

    def returned(a, b):
        generation_duration_ms = b - a  # !
        return generation_duration_ms

    def right(self, a, b, given, row, done, tokens):
        ms = b - a
        started, ms = close(mark=a - b, now=b)
        W(generation_duration_ms=ms)
        W(generation_duration_ms=round(ms, 3))
        W(generation_duration_ms=tc.close_window(mark=a, now=b)[1])
        W(generation_duration_ms=ms * ((tokens - done) / tokens))
        W(generation_duration_ms=given)
        W(generation_duration_ms=self.ms)
        W(generation_duration_ms=measure(a, b))
        W(generation_duration_ms=row["ms"] + given)
        W(generation_duration_ms=120.0)
        report = {"generation_duration_ms": b - a}
    """
    check("TIM004", source, PRELUDE)
