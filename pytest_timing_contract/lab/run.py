"""One run of a scenario, on its own loop and clock."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from typing import Any

import attrs

from ..intercept import host
from ..policy import Observation
from ..usage import TimingUsageError, brief
from . import cleanup, internals
from .blocking import watch_blocking_waits
from .capture import IN_BODY, Capture, Failure, Leftover, failure_from
from .clock import SECOND_NS, START_NS, ScenarioClock, Stuck
from .deadline import Deadline, DeadlineRecord
from .options import LabOptions
from .ordering import keep_sets_in_order
from .outside import Elders, Outside
from .records import Plan, Result
from .schedule import Survey

_AUTOMATIC = (
    "terminal_outcome",
    "unexpected_failure",
    "quiescent",
    "loser_drain",
    "leaked_obligations",
    "timeout_outcome_class",
    "schedule_hash",
    "event_count",
    "wall_elapsed_ns",
    "nondeterminism_notes",
)


class Obligation:
    """Something that the scenario must see through. If `resolve()` is never called, the run has leaked it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.resolved = False

    def resolve(self) -> None:
        self.resolved = True


class Run:
    """Call `open`, set up fixtures, call `body`, tear them down, call `close`, and take the `result`."""

    def __init__(
        self, plan: Plan, options: LabOptions, elders: Elders, *, ends_test: Callable[[BaseException], bool]
    ) -> None:
        """`ends_test` is true of an exception that is not the scenario's failure, such as a skip."""
        self.plan = plan
        self._facts: dict[str, object] = {}
        self._options = options
        self._ends_test = ends_test
        self._outside = Outside(elders)
        self.clock = ScenarioClock(self._outside, live=plan.side == "live")
        self._capture = Capture(options.allow_tasks)
        kind = internals.LiveLoop if plan.side == "live" else internals.VirtualLoop
        self.loop: internals.OpenLoop = kind(self.clock, self._outside, self._capture)
        self._pace = self.loop.pace
        # A live run that has taken a far longer path than the lab's must not sleep it out.
        self._pace.real_until_ns = START_NS + (2 * options.live_limit_s + 5) * SECOND_NS
        if elders.have_called or (plan.side == "lab" and not plan.seed):
            self._pace.patience_s = 2
        self._obligations: list[Obligation] = []
        self._deadlines: dict[str, DeadlineRecord] = {}
        self._undo = ExitStack()
        self._outcome = "ok"
        self._leftovers: list[Leftover] = []
        self._survey = Survey(steps=0, opportunities=[])
        self._started_host_ns = host.monotonic_ns()
        self._interrupted = False
        self._result: Result | None = None

    def open(self) -> None:
        self._undo.enter_context(self.loop.installed())
        keep_sets_in_order(self._undo)
        self._outside.watch(self._undo)
        watch_blocking_waits(self._undo, self.clock, self._outside)
        self._undo.callback(self.clock.stop)
        self.clock.start()

    def observe(self, facts: Mapping[str, object]) -> None:
        for name in facts:
            if name in _AUTOMATIC:
                raise TimingUsageError(f"the lab records {name!r} itself: give your fact another name")
        self._facts.update(Observation(self.plan.side, facts).fields)  # An observation takes a snapshot.

    def obligation(self, name: str) -> Obligation:
        if not (isinstance(name, str) and name):
            raise TimingUsageError(f"an obligation's name must be a string that is not empty, not {brief(name)}")
        self._obligations.append(obligation := Obligation(name))
        return obligation

    def deadline(self, name: str, seconds: float | None, expect: object) -> Deadline:
        return Deadline(name, seconds, expect, records=self._deadlines, clock=self.clock, outside=self._outside)

    @property
    def overhead_ms(self) -> float:
        """At most how far the loop's own turns and wake-ups have moved the clock."""
        return self._pace.steps / 1000

    def abort(self, error: BaseException) -> None:
        self._interrupted = True
        self._pace.stop_with(error)

    def _complete(self, future: Awaitable[Any]) -> Any:
        __tracebackhide__ = True
        self._pace.allow(self.plan.most_steps)
        try:
            result = self.loop.run_until_complete(future)
        except KeyboardInterrupt:
            self._interrupted = True
            raise
        if self._pace.abort:
            raise self._pace.abort
        return result

    def fixture(self, name: str, generator: AsyncGenerator[Any]) -> Iterator[Any]:
        """An async generator as a plain one. Both halves run in one task, as cancel scopes and task groups need."""
        __tracebackhide__ = True
        value, resume, context = self.loop.create_future(), self.loop.create_future(), copy_context()

        async def live_through() -> None:
            __tracebackhide__ = True
            async for yielded in generator:
                if value.done():
                    raise TimingUsageError(f"the async fixture {name!r} must yield only once")
                value.set_result(yielded)
                await resume

        task = self.loop.create_task(live_through(), context=context, name=f"fixture {name}")
        with self._naming_the_stuck():
            self._complete(asyncio.wait([task, value], return_when=asyncio.FIRST_COMPLETED))
        if not value.done():
            task.result()
            return
        current = copy_context()
        tokens = [(var, var.set(it)) for var, it in context.items() if var not in current or current[var] is not it]
        yield value.result()
        for var, token in tokens:
            with suppress(ValueError):  # Set up from within another context.
                var.reset(token)
        if not resume.done():
            resume.set_result(None)
        with self._naming_the_stuck():
            self._complete(task)

    @contextmanager
    def _naming_the_stuck(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except Stuck as stuck:
            raise RuntimeError("\n".join([f"an async fixture is stuck. {stuck}", *self._capture.stacks()])) from None

    def body(self, function: Callable[[], Coroutine[Any, Any, object]], name: str) -> None:
        __tracebackhide__ = True
        context = copy_context()
        context.run(IN_BODY.set, self._capture)
        task = self.loop.create_task(self._body(function), context=context, name=name)
        try:
            if error := self._complete(task):
                raise error
        except BaseException as error:
            self._stop_being_late()
            self._outcome = str(error).partition(":")[0] if isinstance(error, Stuck) else "error"
            self.fail(error)
        if task.done():
            try:
                self._pace.allow(self.plan.most_steps)
                self._pace.drain()
            except BaseException as error:
                self.fail(error)
            for other in asyncio.all_tasks(self.loop):  # An eager one may have gone unseen.
                context.run(self._capture.on_task, other)
        # What a failing body leaves behind is the failure's doing, and would only bury it.
        self._leftovers = self._capture.leftovers() if self._outcome == "ok" else []
        if not task.done():
            cleanup.end_tasks(self.loop, self.clock, [task])

    async def _body(self, function: Callable[[], Coroutine[Any, Any, object]]) -> BaseException | None:
        __tracebackhide__ = True
        pace, plan, window_ns = self._pace, self.plan, self._options.window_ns
        first_step = pace.steps
        opportunities: list[tuple[int, int]] = []
        if isinstance(self.loop, internals.VirtualLoop) and not plan.seed:
            self.loop.survey(opportunities, window_ns)
        pace.stall(plan.stalls)
        coroutine = function()
        if plan.side == "live" and not plan.replay:
            self.clock.start_following(window_ns)
        try:
            if self.loop.timers():  # A fixture's. The body may start late against it, so that must be a step too.
                await asyncio.sleep(0)
            await coroutine
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            return error
        finally:
            self._stop_being_late()
            in_body = [(step - first_step, gap_ns) for step, gap_ns in opportunities if step > first_step]
            self._survey = Survey(steps=pace.steps - first_step, opportunities=sorted(in_body))
        return None

    def _stop_being_late(self) -> None:
        self.clock.following = False
        self._pace.stall(())
        if isinstance(self.loop, internals.VirtualLoop):
            self.loop.survey(None, 0)

    def fail(self, error: BaseException, context: str = "") -> None:
        """Record `error` as the run's failure, or raise it if it is no fault of the scenario."""
        __tracebackhide__ = True
        if self._pace.abort:
            raise self._pace.abort
        if isinstance(error, KeyboardInterrupt):
            self._interrupted = True
            raise error
        if self._ends_test(error):
            raise error
        if isinstance(error, Stuck):
            failure = Failure(summary=str(error), kind=self._outcome, stacks=self._capture.stacks())
        else:
            failure = failure_from(error, context)
        self._capture.failures.insert(len(self._capture.failures) if context else 0, failure)

    def close(self) -> None:
        """May be called more than once, and at any point."""
        if self.loop.is_closed():
            return
        try:
            self._capture.take_unretrieved()
            self._result = self._snapshot()
            self._capture.closed = True
            cleanup.end_tasks(self.loop, self.clock, self._capture.pending(), and_generators=True)
        finally:
            cleanup.abandon(self.loop, self._capture.pending())
            self._undo.close()
            cleanup.end_jobs(self.loop, wait=not self._interrupted and self._outcome != "deadlock")
            self.loop.close()

    @property
    def result(self) -> Result:
        assert self._result is not None
        return attrs.evolve(self._result, failures=tuple(self._capture.failures))  # A teardown's comes last.

    def _snapshot(self) -> Result:
        clock, pace, work = self.clock, self._pace, tuple(self._outside.seen)
        notes = [f"the scenario clock could not answer every read: {obstacle}" for obstacle in clock.obstacles]
        if work:
            notes.append(
                f"this {self.plan.side} run waited in real time for {' and '.join(work)}, so it can't be replayed"
            )
        if clock.window_spent:
            notes.append(
                f"the host was late by the whole {self._options.window_ms:g} ms window, "
                "and from then on the live clock moved as the lab's does"
            )
        if self.plan.side == "live" and not clock.live:
            notes.append("the live run went on far past live_limit_s, and was finished on virtual time")
        return Result(
            plan=self.plan,
            terminal_outcome=self._outcome,
            failures=tuple(self._capture.failures),
            leftovers=tuple(self._leftovers),
            obligations=tuple(sorted(each.name for each in self._obligations if not each.resolved)),
            facts=dict(self._facts),
            deadlines={
                name: attrs.evolve(record, outcomes=record.outcomes.copy()) for name, record in self._deadlines.items()
            },
            delays=tuple(pace.delays),
            survey=self._survey,
            schedule_hash=f"{pace.fingerprint % 2**64:016x}",
            event_count=pace.steps - pace.turns,
            elapsed_ns=clock.now_ns - START_NS,
            wall_elapsed_ns=host.monotonic_ns() - self._started_host_ns,
            outside_work=work,
            notes=tuple(notes),
        )
