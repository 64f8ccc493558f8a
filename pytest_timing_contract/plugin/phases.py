"""Judges a test as each of its phases ends, and raises if the phase must fail."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

from ..findings import TimingContractError
from . import internals
from .attempt import excuse_in
from .ledger import Ledger

EXPECTED_FAILURE = "unittest.expectedFailure"


@contextmanager
def body(ledger: Ledger) -> Iterator[None]:
    __tracebackhide__ = True
    ledger.attempt.start_body()
    with ExitStack() as stack:
        test = getattr(ledger.item, "obj", None)
        if getattr(test, "is_hypothesis_test", False) and hasattr(test, "hypothesis"):
            from .examples import each_example

            stack.enter_context(each_example(ledger.attempt, test))
        else:
            ledger.attempt.start_watching()
        yield


def end_phase(ledger: Ledger, when: str, error: BaseException | None) -> None:
    """Returns if the phase's own outcome may stand: it passed and has no findings, or it fails anyway."""
    __tracebackhide__ = True
    attempt = ledger.attempt
    shown = set(ledger.findings if when == "teardown" else ())
    try:
        if when == "teardown":
            attempt.end_teardown(error)
        else:
            attempt.end_body([error] if error else _unittest_errors(ledger.item))
    finally:
        ledger.owed[when] = owed = [finding for finding in ledger.findings if finding not in shown]
    if not owed or (error and not excuse_in(error)):
        return
    if isinstance(error, pytest.exit.Exception):
        ledger.item.session.shouldfail = f"pytest.exit(): {error.msg}"
    attempt.raised = TimingContractError(owed)
    if when == "call" and expects_failure(ledger.item) and not (ledger.erasures or attempt.skipped):
        # unittest judged the body before we did, and may have seen it pass.
        internals.forget_unittest_errors(ledger.item)
        pytest.xfail(EXPECTED_FAILURE)
    raise attempt.raised from None


def expects_failure(item: pytest.Item) -> bool:
    """True under `unittest.expectedFailure`."""
    owners = getattr(item, "obj", None), getattr(item, "cls", None)
    return any(getattr(owner, "__unittest_expecting_failure__", False) for owner in owners)


def _unittest_errors(item: pytest.Item) -> list[BaseException]:
    errors = internals.unittest_errors(item)
    if not (errors and expects_failure(item)):
        return errors
    # pytest spells the expected failure as `xfail()`, and a body that passed as `fail("Unexpected success")`.
    if isinstance(errors[0], pytest.xfail.Exception):
        return [AssertionError("the expected failure")]
    return [] if isinstance(errors[0], pytest.fail.Exception) else errors
