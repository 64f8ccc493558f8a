"""What happens between two turns of either loop: the clock moves, the loop waits or stalls, or the run is stuck."""

import sys
from _thread import _count as other_threads
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from ..intercept import host
from .clock import SECOND_NS, START_NS, ScenarioClock, Stuck, creep_ns
from .outside import JOB, SOCKET, THREAD, Outside
from .schedule import Stall

if TYPE_CHECKING:
    from .internals import OpenLoop

Events = Sequence[Any]

MOST_STEPS = 5_000_000
MOST_SILENCE_S = 60.0
_MOST_DRAINING_TURNS = 1_000
_TURN_NS = 1_000
_WAKE_NS = 500
"""A wake-up is this far past its timer: enough to take in those set with it, and for floats to show a full sleep."""
_TURNS_A_LOOK = 1_024
_LOOK_S = 0.002
_MOST_DEBT_NS = 2_000_000
_BENEFIT_OF_DOUBT_S = 1.0


@attrs.frozen(kw_only=True)
class Delay:
    """A stall as it happened."""

    at_ns: int
    late_ns: int
    held_up: str
    overtaken: tuple[tuple[int, str], ...]
    """The first few timers that fell due meanwhile, each with how far into the stall."""


class Pace:
    def __init__(self, loop: "OpenLoop", clock: ScenarioClock, outside: Outside) -> None:
        self.steps = self.turns = self.fingerprint = 0
        self.attention = self._last_step = MOST_STEPS
        """The next step at which `attend` must be called."""
        self.delays: list[Delay] = []
        self.abort: BaseException | None = None
        self.real_until_ns: float = float("inf")
        self.hurry_after_s: float | None = None
        """While a run is being wound up, the host time after which outside work is no longer waited for."""
        self.patience_s = 0.0
        """How much longer a listener may really wait for a caller who is older than the test."""
        self._loop = loop
        self._clock = clock
        self._outside = outside
        self._stalls: list[Stall] = []
        self._allowance = MOST_STEPS
        self._busy_turns = 1
        self._turn_ns = _TURN_NS
        self._draining = 0
        self._ahead_ns: int | None = None
        """The scenario clock less the host's, while outside work keeps the two in step."""
        self._busy_since_s: float | None = None

    def allow(self, steps: int) -> None:
        self._allowance, self._last_step = steps, self.steps + steps
        self.attention = 0

    def stall(self, stalls: Iterable[Stall]) -> None:
        """Their steps count from now."""
        self._stalls = sorted((attrs.evolve(stall, step=self.steps + stall.step) for stall in stalls), reverse=True)
        self.attention = 0

    def stop_with(self, error: BaseException) -> None:
        """For a signal's exception, which the task that it lands in might swallow."""
        self.abort, self.attention = error, 0

    def drain(self) -> None:
        """Run until nothing is ready, without waiting for any timer."""
        self._draining = _MOST_DRAINING_TURNS
        try:
            self._loop.run_forever()
        finally:
            self._draining = 0

    def turn(self, busy: bool, due_ns: int | None) -> Events:
        """`due_ns` is the next timer's. Returns the I/O that is ready."""
        clock, outside, loop = self._clock, self._outside, self._loop
        if clock.following:
            clock.follow()
        events = self._poll(0) if loop.watched else ()
        if outside.unreaped:
            self._take_in_children(due_ns)
        if self._draining:
            events = self._drain(busy, events)
        elif busy or events:
            if outside.deliveries:
                self._take_deliveries(due_ns)
            if self._busy_turns:  # The turn after a wake-up was paid for by the timer.
                clock.now_ns += self._turn_ns
            self._busy_turns += 1
            if not self._busy_turns % _TURNS_A_LOOK or self._turn_ns != _TURN_NS:
                self._long_busy(due_ns)
        else:
            if due_ns is None or clock.live or loop.watched or outside.tracking or other_threads() or _may_fork():
                events = self._wait(due_ns)
            else:
                clock.now_ns = max(due_ns + _WAKE_NS, clock.now_ns + 1)
            self._busy_turns, self._turn_ns, self._busy_since_s = 0, _TURN_NS, None
        clock.reads = 0
        self.turns += 1
        self.steps = steps = self.steps + 1
        if steps >= self.attention:
            self.attend(None)
        self.fingerprint = hash((self.fingerprint, steps, clock.now_ns))
        return events

    def attend(self, callback: Any) -> None:
        """`callback` is the handle that is about to run, or `None` between turns."""
        while self._stalls and self._stalls[-1].step <= self.steps:
            self._be_late(self._stalls.pop().late_ns, callback)
        if callback is None and self.abort:
            raise self.abort
        if callback is None and self.steps >= self._last_step:
            elapsed_s = (self._clock.now_ns - START_NS) / SECOND_NS
            raise Stuck(f"livelock: still going after {self._allowance:,} steps and {elapsed_s:,.0f} s of virtual time")
        self.attention = (
            0 if self.abort else min(self._last_step, self._stalls[-1].step if self._stalls else sys.maxsize)
        )

    def _be_late(self, late_ns: int, callback: Any) -> None:
        clock = self._clock
        self.delays.append(delay := self._loop.describe_stall(callback, late_ns))
        if clock.live:
            host.sleep(late_ns / SECOND_NS)
        clock.be_late(late_ns)
        if delay.overtaken:  # What was being polled for may have come.
            self._busy_turns, self._turn_ns = min(self._busy_turns, 1), _TURN_NS

    def _drain(self, busy: bool, events: Events) -> Events:
        self._clock.now_ns += _TURN_NS
        events = events or (() if busy else self._await_kernel())
        self._draining -= 1
        if not (self._draining and (busy or events)):
            self._loop.stop()
        return events

    def _long_busy(self, due_ns: int | None) -> None:
        """Tasks that poll with `sleep(0)` never let the loop go idle, so time has to reach them here."""
        clock = self._clock
        if self._turn_ns != _TURN_NS and due_ns is not None and clock.now_ns >= due_ns:
            clock.now_ns, self._busy_turns, self._turn_ns = max(due_ns, clock.now_ns - self._turn_ns), 1, _TURN_NS
        elif self._busy_turns % _TURNS_A_LOOK:
            return
        elif kind := self._work():
            self._busy_since_s = self._busy_since_s or host.monotonic()
            if due_ns is None and host.monotonic() - self._busy_since_s > MOST_SILENCE_S:
                raise Stuck(f"livelock: the loop has spun for {MOST_SILENCE_S:g} s, beside {kind}")
            self._keep_in_step(host.monotonic_ns(), forgive=False)
            self._catch_up(host.monotonic_ns(), due_ns)
            self._busy_turns, self._turn_ns = 1, _TURN_NS
            self.allow(self._allowance)
        else:
            waits_for_time = (due_ns is not None or clock.reads) and self._loop.only_polls()
            self._turn_ns = creep_ns(self._busy_turns) if waits_for_time else _TURN_NS

    def _work(self) -> str | None:
        if self.hurry_after_s is not None and host.monotonic() > self.hurry_after_s:
            return None
        if self._loop.watched and self._loop.wiring().leads_outside:
            self._outside.note(SOCKET)
            return SOCKET
        return self._outside.may_be_working(self._loop.has_ready)

    def _keep_in_step(self, host_ns: int, *, forgive: bool) -> None:
        """Tie the clock to the host's. `forgive` drops real time that the loop itself has spent since the last wait."""
        now_ns, started_ns = self._clock.now_ns, self._outside.started_host_ns
        self._outside.started_host_ns = None
        if started_ns is not None:
            self._ahead_ns = now_ns - started_ns
        elif self._ahead_ns is None:
            self._ahead_ns = now_ns - host_ns
        elif forgive:
            self._ahead_ns = min(self._ahead_ns, now_ns + _MOST_DEBT_NS - host_ns)
        self._ahead_ns = max(self._ahead_ns, now_ns - host_ns)

    def _catch_up(self, host_ns: int, due_ns: int | None) -> bool:
        """Never past the next timer: however long the host took, the loop sees punctual wake-ups. True if at it."""
        until_ns = host_ns + (self._ahead_ns or 0)
        reached = due_ns is not None and until_ns >= due_ns
        self._clock.wait_until(due_ns + _WAKE_NS if reached and due_ns is not None else until_ns)
        return reached

    def _take_deliveries(self, due_ns: int | None) -> None:
        outside = self._outside
        deliveries, outside.deliveries = outside.deliveries, []
        outside.note(next(iter(outside.seen), THREAD))
        if self._loop.ready_count() <= len(deliveries):  # But for them, the loop would have been waiting.
            self._keep_in_step(deliveries[-1], forgive=False)
            self._catch_up(deliveries[-1], due_ns)
            self._ahead_ns = None

    def _take_in_children(self, due_ns: int | None) -> None:
        """A child may end without the loop having waited. Its time is added, unless that would crowd a timer."""
        missing_ns = self._outside.take_ended_children() - self._clock.now_ns
        if missing_ns > 0 and (due_ns is None or due_ns - self._clock.now_ns > max(10 * missing_ns, SECOND_NS)):
            self._clock.wait_until(self._clock.now_ns + missing_ns)

    def _await_kernel(self) -> Events:
        for _ in range(250 if self._loop.watched else 0):
            in_flight = self._loop.wiring().in_flight()
            if (events := self._poll(0.001 if in_flight else 0)) or not in_flight:
                return events
        return ()

    def _await_caller(self, due_ns: int | None) -> Events:
        """The clock stands still meanwhile, so if nobody calls, the run is the same as if we had not waited."""
        loop = self._loop
        if due_ns is None or self.patience_s <= 0 or loop.has_ready():
            return ()
        if not (loop.watched and loop.wiring().open_to_elders):
            return ()
        began_s = host.monotonic()
        events = self._poll(min(self.patience_s, max(due_ns - self._clock.now_ns, 0) / SECOND_NS))
        self.patience_s -= host.monotonic() - began_s
        return events

    def _poll(self, timeout_s: float) -> Events:
        events = self._loop.poll(timeout_s)
        if events and self.patience_s > 0 and any(key.fd in self._loop.wiring().open_to_elders for key, _ in events):
            self._outside.elders.have_called = True
            self._outside.note(SOCKET)
        return events

    def _wait(self, due_ns: int | None) -> Events:
        clock, outside, loop = self._clock, self._outside, self._loop
        began_ns, began_at_ns = host.monotonic_ns(), clock.now_ns
        kind = self._work()
        self._keep_in_step(began_ns, forgive=kind != JOB)
        if kind is None and not loop.has_ready():
            self._ahead_ns = clock.now_ns - began_ns
        if not kind and (events := self._await_kernel() or self._await_caller(due_ns)):
            self._ahead_ns = None
            return events
        events = ()
        hopeless_since_ns = began_ns
        while not (events or loop.has_ready()):
            host_ns = host.monotonic_ns()
            waited_s = (host_ns - began_ns) / SECOND_NS
            if due_ns is None:
                if kind:
                    self._catch_up(host_ns, None)
                if kind and not (kind == JOB and outside.nobody_can_finish_it()):
                    hopeless_since_ns = host_ns
                self._check_for_deadlock(kind, waited_s, (host_ns - hopeless_since_ns) / SECOND_NS)
            elif not (kind or self._really_waits(due_ns)) or self._catch_up(host_ns, due_ns):
                clock.wait_until(max(due_ns + _WAKE_NS, began_at_ns + 1))
                break
            left_s = _LOOK_S if due_ns is None else (due_ns - clock.now_ns) / SECOND_NS
            events = self._poll(min(left_s, _LOOK_S if kind else 60))
            if not (events or loop.has_ready()):
                kind = self._work()
        else:
            if kind or clock.live or outside.deliveries:
                self._catch_up(host.monotonic_ns(), due_ns)
            if outside.deliveries:
                outside.deliveries = []
                outside.note(kind or THREAD)
            clock.wait_until(clock.now_ns + 1)
        if not kind:
            self._ahead_ns = None
        if clock.following:
            clock.follow()
        return events

    def _really_waits(self, due_ns: int) -> bool:
        self._clock.live &= due_ns <= self.real_until_ns
        return self._clock.live

    def _check_for_deadlock(self, kind: str | None, waited_s: float, hopeless_s: float) -> None:
        if kind and waited_s > MOST_SILENCE_S:
            raise Stuck(f"deadlock: no timer is set, and nothing has come from {kind} for {MOST_SILENCE_S:g} s")
        # An older thread or a signal isn't work that we wait for, but it may be what the test waits for.
        doubt = self.hurry_after_s is None and (kind or self._outside.bystanders or self._loop.watched)
        if hopeless_s >= (_BENEFIT_OF_DOUBT_S if doubt else 0):
            raise Stuck("deadlock: every task is waiting, and no timer or I/O can wake one")


def _may_fork() -> bool:
    module = sys.modules.get("multiprocessing.process")
    return bool(module and module._children)
