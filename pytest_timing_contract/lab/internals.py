"""The two event loops: all of the lab that needs more of asyncio than its public interface."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, copy_context
from heapq import heapify, heappop, heappush
from typing import Any

from ..intercept import host
from .clock import SECOND_NS
from .loop import ScenarioLoop, StockLoop
from .pace import Events, Pace
from .patching import after_each_call

_NEVER_S = 1e11
"""A timer that is further off than this, as `sleep(math.inf)` is, does not keep a deadlock from being one."""
_STOCK_TURN = StockLoop._run_once.__code__
_new: Callable[[Any], Any] = object.__new__


class OpenLoop(ScenarioLoop):
    """Lets the pace and the run see inside the stock loop."""

    _default_executor: Any
    _timer_cancelled_count: int

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Be the current loop, for fixtures that ask for it, and see which concurrent futures tasks await."""
        events: Any = asyncio.events
        policy = (getattr(events, "_get_event_loop_policy", None) or events.get_event_loop_policy)()

        def chained(result: None, source: Any, destination: Any) -> None:
            if not asyncio.isfuture(source) and getattr(destination, "_loop", None) is self:
                self._outside.await_future(destination)
                if source.done():
                    self._outside.deliveries.append(host.monotonic_ns())

        with ExitStack() as undo:
            if local := getattr(policy, "_local", None):
                undo.callback(setattr, local, "_loop", local._loop)
                local._loop = self
            after_each_call(undo, asyncio.futures, "_chain_future", chained)
            yield

    @contextmanager
    def seeming_to_run(self) -> Iterator[None]:
        running = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            yield
        finally:
            asyncio._set_running_loop(running)

    def watched_fds(self) -> set[int]:
        return set(self._selector.get_map()) - {self._ssock.fileno()}

    def transports(self) -> list[asyncio.BaseTransport]:
        return list(self._transports.values())

    def poll(self, timeout_s: float) -> Events:
        """The self-pipe is read here rather than in a callback, which would be a step that only some runs have."""
        events: list[Any] = self._selector.wait(timeout_s)
        for event in events:
            if event[0].fd == self._ssock.fileno():
                self._read_from_self()
                events.remove(event)
                break
        return events

    def has_ready(self) -> bool:
        return bool(self._ready)

    def ready_count(self) -> int:
        return len(self._ready)

    def only_polls(self) -> bool:
        """Whether all that is ready is tasks that have merely yielded. A task that is woken gets an argument."""
        return not any(handle._args for handle in self._ready)

    def next_up(self, due: list[Any]) -> Any:
        return next((handle for handle in (*self._ready, *due) if not handle._cancelled), None)

    def describe(self, handle: Any) -> str:
        function, arguments = handle._callback, handle._args or ()
        owner = getattr(function, "__self__", None)
        if isinstance(owner, asyncio.Task):
            return f"the next step of {self._capture.locate(owner)}"
        if isinstance(task := getattr(owner, "_task", None) or getattr(owner, "_host_task", None), asyncio.Task):
            return f"the timeout around {self._capture.locate(task)}"  # asyncio's, aiohttp's or anyio's.
        if arguments and asyncio.isfuture(arguments[0]):
            for task in asyncio.all_tasks(self):
                if task._fut_waiter is arguments[0]:  # type: ignore[attr-defined]
                    is_timeout = getattr(function, "__name__", None) == "_release_waiter"  # `wait`'s, and `wait_for`'s.
                    return f"the {'timeout around' if is_timeout else 'wake-up of'} {self._capture.locate(task)}"
        return f"the callback {getattr(function, '__qualname__', type(function).__name__)}"

    def abandon_executor(self) -> list[Any]:
        """Returns the default executor's threads. `shutdown_default_executor` would wait for them for ever."""
        executor, self._default_executor = self._default_executor, None
        if executor is None:
            return []
        executor.shutdown(wait=False, cancel_futures=True)
        return list(executor._threads)

    def has_open_generators(self) -> bool:
        return bool(self._asyncgens)


class _CountingQueue(deque[Any]):
    """The stock loop takes each callback off this queue just before it runs it."""

    pace: Pace

    def popleft(self) -> Any:
        handle, pace = super().popleft(), self.pace
        if not handle._cancelled:
            pace.steps += 1
            if pace.steps >= pace.attention:
                pace.attend(handle)
        return handle


class LiveLoop(OpenLoop):
    """The stock loop, with its own turn, timers and handles, on the scenario clock."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._ready = _CountingQueue()
        self._ready.pace = self.pace
        self._clock_resolution = 0.5 / SECOND_NS

    def time(self) -> float:
        if sys._getframe(1).f_code is _STOCK_TURN:  # The lab's turn makes no such reads.
            return self._clock.now_ns / SECOND_NS
        return self._clock.read_ns() / SECOND_NS

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:
        if not args:
            self._look_for_task(callback)
        return super().call_soon(callback, *args, context=context)

    def call_later(self, delay: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
        if delay is None or not -_NEVER_S < delay < _NEVER_S or "time" in self._own:
            return super().call_later(delay, callback, *args, context=context)
        clock = self._clock
        if clock.following:
            clock.follow()
        clock.now_ns += 1
        return self.call_at((clock.now_ns + int(delay * 1e9 + 0.5)) / SECOND_NS, callback, *args, context=context)

    def timers(self) -> list[tuple[int, Any]]:
        return [(_to_ns(t._when), t) for t in self._scheduled if not t._cancelled and t._when < _NEVER_S]

    def start_stock_turn(self) -> Events:
        when = self._scheduled[0]._when if self._scheduled else _NEVER_S
        return self.pace.turn(bool(self._ready or self._stopping), _to_ns(when) if when < _NEVER_S else None)


def _to_ns(when: float) -> int:
    return int(when * 1e9 + 0.5) if when > 0 else 0


class VirtualLoop(OpenLoop):
    """The stock loop's turn again, step for step, but with integer timers and without its cost."""

    def __init__(self, *args: Any) -> None:
        self._timers: list[tuple[int, int, int, Any]] = []
        """A heap of when, a serial number, the step that set it, and the handle."""
        self._timers_set = 0
        self._opportunities: list[tuple[int, int]] | None = None
        self._window_ns = 0
        super().__init__(*args)

    def survey(self, opportunities: list[tuple[int, int]] | None, window_ns: int) -> None:
        self._opportunities, self._window_ns = opportunities, window_ns

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:
        if not args:
            self._look_for_task(callback)
        if self._debug or self._closed:
            return super().call_soon(callback, *args, context=context)
        handle = _new(asyncio.Handle)
        handle._callback = callback
        handle._args = args
        handle._loop = self
        handle._context = copy_context() if context is None else context
        handle._cancelled = False
        handle._repr = handle._source_traceback = None
        self._ready.append(handle)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
        if delay is None or not -_NEVER_S < delay < _NEVER_S or "time" in self._own:
            return super().call_later(delay, callback, *args, context=context)
        self._clock.now_ns = now_ns = self._clock.now_ns + 1
        when_ns = now_ns + int(delay * 1e9 + 0.5)
        return self._set_timer(when_ns / SECOND_NS, when_ns, callback, args, context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> Any:
        if when is None:
            raise TypeError("when cannot be None")
        return self._set_timer(when, _to_ns(when) if when < _NEVER_S else None, callback, args, context)

    def _set_timer(self, when: float, when_ns: int | None, callback: Any, args: Any, context: Context | None) -> Any:
        if self._debug or self._closed:
            self._check_closed()
            self._check_thread()
            self._check_callback(callback, "call_at")
        timer = _new(asyncio.TimerHandle)
        timer._callback = callback
        timer._args = args
        timer._loop = self
        timer._context = copy_context() if context is None else context
        timer._cancelled = False
        timer._repr = timer._source_traceback = None
        timer._when = when
        timer._scheduled = when_ns is not None
        if when_ns is None:
            self._scheduled.append(timer)  # Like any timer, it keeps alive the task that sleeps on it.
        else:
            self._timers_set = serial = self._timers_set + 1
            heappush(self._timers, (when_ns, serial, self.pace.steps, timer))
        return timer

    def timers(self) -> list[tuple[int, Any]]:
        return [(when_ns, timer) for when_ns, _, _, timer in self._timers if not timer._cancelled]

    def _run_once(self) -> None:
        timers, ready, pace = self._timers, self._ready, self.pace
        if self._timer_cancelled_count:
            self._drop_cancelled()
        if events := pace.turn(bool(ready) or self._stopping, timers[0][0] if timers else None):
            self._process_events(events)
            events = ()
        now_ns = _to_ns(self.time()) if "time" in self._own else self._clock.now_ns
        fired = None
        while timers and timers[0][0] <= now_ns:
            fired = heappop(timers)
            timer = fired[3]
            timer._scheduled = False
            self._timer_cancelled_count -= timer._cancelled
            ready.append(timer)
        if self._opportunities is not None and timers and timers[0][0] - now_ns <= self._window_ns:
            self._note_opportunities(now_ns, fired)
        for _ in range(len(ready)):
            handle = ready.popleft()
            if not handle._cancelled:
                pace.steps = steps = pace.steps + 1
                if steps >= pace.attention:
                    pace.attend(handle)
                handle._run()
        handle = timer = fired = None

    def _drop_cancelled(self) -> None:
        timers = self._timers
        if self._timer_cancelled_count > 100 and self._timer_cancelled_count * 2 > len(timers):
            timers[:] = [entry for entry in timers if not entry[3]._cancelled]
            heapify(timers)
            self._timer_cancelled_count = 0
        while timers and timers[0][3]._cancelled:
            heappop(timers)
            self._timer_cancelled_count -= 1

    def _note_opportunities(self, now_ns: int, fired: tuple[int, int, int, Any] | None) -> None:
        self._drop_cancelled()
        if self._opportunities is not None and self._timers:
            if (gap_ns := self._timers[0][0] - now_ns) > self._window_ns:
                return
            self._opportunities.append((self.pace.steps, gap_ns))
            if fired:  # Had that timer been set late, the two would have changed places.
                self._opportunities.append((fired[2], self._timers[0][0] - fired[0]))

    def close(self) -> None:
        super().close()
        self._timers.clear()


def take_unretrieved(task: Any) -> BaseException | None:
    """The exception of a task that has ended, if nobody has asked for it. Asking would hide that."""
    return task.exception() if task._log_traceback else None


def is_gathering(future: object) -> bool:
    """Whether it is what `gather` returns, which takes over its tasks' exceptions."""
    return isinstance(future, asyncio.tasks._GatheringFuture)  # type: ignore[attr-defined]


def give_up_on(task: Any) -> None:
    task._log_destroy_pending = False
