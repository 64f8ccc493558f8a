"""What the lab's loop and the live one share, as far as asyncio's public interface reaches. See `internals`."""

import asyncio
import selectors
import socket
from contextvars import Context
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ..intercept import host
from .clock import SECOND_NS, START_NS, ScenarioClock
from .ordering import OrderedTask
from .outside import Outside
from .pace import Delay, Pace
from .sockets import Wiring, open_fds, trace

if TYPE_CHECKING:
    from .capture import Capture

    StockLoop = Any  # The stubs leave out what the subclasses need.
else:
    StockLoop = asyncio.SelectorEventLoop


class _Selector(selectors.DefaultSelector):
    """Tells the loop when its files change, and gives the stock loop's waiting to the pace."""

    loop: "ScenarioLoop"

    def register(self, *args: Any, **kwargs: Any) -> Any:
        key = super().register(*args, **kwargs)
        self.loop.rewire()
        return key

    def unregister(self, *args: Any, **kwargs: Any) -> Any:
        key = super().unregister(*args, **kwargs)
        self.loop.rewire()
        return key

    def select(self, timeout: float | None = None) -> Any:
        return self.loop.start_stock_turn()

    wait = selectors.DefaultSelector.select


class ScenarioLoop(StockLoop):  # type: ignore[misc]
    """Both loops must count steps and set timers alike, or a replay would drift."""

    def __init__(self, clock: ScenarioClock, outside: Outside, capture: "Capture") -> None:
        self.watched = False
        """Whether any file or signal can wake the loop."""
        self.pace = Pace(self, clock, outside)
        self._own = vars(self)
        """A test may mock this loop's `time`. Timers then go by the mock, as they would on any loop."""
        self._clock = clock
        self._outside = outside
        self._capture = capture
        self._tasks_made = 0
        self._wiring: Wiring | None = None
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._hears_signals = False
        self._files = selector = _Selector()
        selector.loop = self
        super().__init__(selector)

    def time(self) -> float:
        return self._clock.read_ns() / SECOND_NS

    def create_task(self, coro: Any, **kwargs: Any) -> Any:
        if self.get_task_factory() is not None or super().is_closed():
            return super().create_task(coro, **kwargs)
        task = OrderedTask.__new__(OrderedTask)
        self._tasks_made = task.serial = self._tasks_made + 1
        self._capture.on_task(task)  # Before `__init__`, in which an eager task already runs.
        OrderedTask.__init__(task, coro, loop=self, **kwargs)
        try:
            return task
        finally:
            del task  # A traceback that holds this frame must not hold the task.

    def _look_for_task(self, callback: Any) -> None:
        """`asyncio.Task(...)` bypasses `create_task`, but it has to schedule its first step."""
        owner = getattr(callback, "__self__", None)
        if type(owner) is not OrderedTask and isinstance(owner, asyncio.Task):
            self._capture.on_task(owner)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:
        job = super().run_in_executor(executor, func, *args)
        if not job.done() or job.cancelled():
            return job
        # It was over before this thread ran again. The clock takes in a job's time between turns, so there must be one.
        relay = self.create_future()

        def hand_over(error: BaseException | None) -> None:
            if error and not relay.cancelled():
                relay.set_exception(error)
            elif not relay.cancelled():
                relay.set_result(job.result())

        def deliver() -> None:  # By now the job's own callbacks have run, which would make the loop look busy.
            self._outside.deliveries.append(host.monotonic_ns())
            self.call_soon(hand_over, job.exception())

        self.call_soon(deliver)
        return relay

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Context | None = None) -> Any:
        self._outside.deliver()
        return super().call_soon_threadsafe(callback, *args, context=context)

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        self._capture.on_error(context)
        super().default_exception_handler(context)

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        self._adopt(sock)
        await super().sock_connect(sock, address)

    async def sock_accept(self, sock: socket.socket) -> Any:
        accepted = await super().sock_accept(sock)
        self._adopt(accepted[0])
        return accepted

    def _adopt(self, sock: socket.socket) -> None:
        self._sockets.add(sock)
        self._wiring = None

    def add_signal_handler(self, *args: Any, **kwargs: Any) -> None:
        super().add_signal_handler(*args, **kwargs)
        self._hears_signals = True
        self.rewire()

    def rewire(self) -> None:
        self._wiring = None
        self.watched = len(self._files.get_map()) > 1 or self._hears_signals

    def wiring(self) -> Wiring:
        if self._wiring is None:
            ends = [transport.get_extra_info("socket") for transport in self.transports()]
            owned = open_fds([*ends, *self._sockets])
            outside = self._outside
            self._wiring = trace(self.watched_fds(), owned, outside.socket_pairs, bystanders=bool(outside.bystanders))
        return self._wiring

    def describe_stall(self, callback: Any, late_ns: int) -> Delay:
        now_ns = self._clock.now_ns
        timers = sorted((timer for timer in self.timers() if timer[0] <= now_ns + late_ns), key=lambda timer: timer[0])
        due = [handle for when_ns, handle in timers if when_ns <= now_ns]
        first = callback or self.next_up(due)
        overtaken = timers[len(due) :][:3]
        return Delay(
            at_ns=now_ns - START_NS,
            late_ns=late_ns,
            held_up=self.describe(first) if first else "the loop's I/O",
            overtaken=tuple((when_ns - now_ns, self.describe(handle)) for when_ns, handle in overtaken),
        )
