"""Under Hypothesis, each example gets reset fixtures and is judged by itself, so that shrinking works."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from hypothesis.errors import UnsatisfiedAssumption

from ..findings import TimingContractError
from . import internals
from .attempt import Attempt
from .judge import Judgement
from .ledger import erasure


@contextmanager
def each_example(attempt: Attempt, test: Any) -> Iterator[None]:
    """`test` is what `@given` returned."""
    attempt.by_example = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(test.hypothesis, "inner_test", _wrap(test.hypothesis.inner_test, Examples(attempt)))
        _hide_our_fixtures(attempt.item, test, patch)
        yield


def _hide_our_fixtures(item: pytest.Item, test: Any, patch: pytest.MonkeyPatch) -> None:
    """Hypothesis's plugin objects to each function-scoped fixture in the signature, and is right but for ours."""
    function, active, runtest = getattr(test, "__func__", test), internals.active_fixtures(item), item.runtest
    whole = inspect.signature(function)
    theirs = [
        parameter
        for name, parameter in whole.parameters.items()
        if name not in active or not active[name].func.__module__.startswith("pytest_timing_contract.")
    ]

    def run_with_whole_signature() -> None:
        __tracebackhide__ = True
        function.__signature__ = whole  # The plugin has looked by now, and `@given` itself needs the truth.
        runtest()

    patch.setattr(function, "__signature__", whole.replace(parameters=theirs), raising=False)
    patch.setitem(vars(item), "runtest", run_with_whole_signature)


class Examples:
    """A context manager that is entered once for each example."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        # Back to how the body found them, so that what other fixtures did in set-up holds for every example.
        self._resets = [part.checkpoint() for part in (attempt.records, attempt.clock) if part is not None]
        self._kept: dict[str, Judgement] = {}

    def __enter__(self) -> None:
        for reset in self._resets:
            reset()
        self._attempt.start_watching()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        attempt = self._attempt
        judgement = attempt.new_judgement()
        # Hypothesis also drops an example by raising a BaseException, when a draw runs out of data.
        dropped = isinstance(error, UnsatisfiedAssumption) or not isinstance(error, Exception | None)
        judgement.add(attempt.stop_watching(completed=error is None))
        try:
            attempt.judge_records(judgement)
        finally:
            if isinstance(error, UnsatisfiedAssumption) and judgement.hard:
                judgement.add([erasure("assume() tried to discard this example")])
            if judgement.hard or not dropped:
                self._keep(judgement, failed=bool(error or attempt.due(judgement)))
        if (error is None and attempt.due(judgement)) or (isinstance(error, UnsatisfiedAssumption) and judgement.hard):
            attempt.raised = TimingContractError(attempt.due(judgement))
            raise attempt.raised from None

    def _keep(self, judgement: Judgement, *, failed: bool) -> None:
        """Hypothesis runs the smallest failing example last. Shrinking may slip from a hard finding to another."""
        kept = self._kept
        kept["hard" if judgement.hard else "failed" if failed else "waiting" if judgement.findings else "last"] = (
            judgement
        )
        if judgement.hard:
            kept.pop("failed", None)
        failures = [kept[kind] for kind in ("hard", "failed") if kind in kept]
        self._attempt.judgements = failures or [kept.get("waiting") or kept["last"]]
        self._attempt.own.waived |= judgement.waived


def _wrap(inner_test: Callable[..., Any], examples: Examples) -> Callable[..., Any]:
    # pytest-asyncio and anyio wrap `inner_test` after us, and only if it is still a coroutine function.
    if inspect.iscoroutinefunction(inner_test):

        @functools.wraps(inner_test)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with examples:
                return await inner_test(*args, **kwargs)

        return run_async

    @functools.wraps(inner_test)
    def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with examples:
            return inner_test(*args, **kwargs)

    return run
