"""Everything that we need from pytest and that is not its public interface."""

from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import pytest
from _pytest.assertion.rewrite import AssertionRewritingHook
from _pytest.fixtures import SubRequest, resolve_fixture_function
from _pytest.logging import caplog_handler_key
from _pytest.skipping import xfailed_key
from _pytest.tmpdir import tmppath_result_key


def strict_xfail_reason(item: pytest.Item) -> str | None:
    """The reason of the `xfail` mark in force, if it is a strict one."""
    xfail = item.stash.get(xfailed_key, None)
    return xfail.reason if xfail and xfail.strict else None


def unittest_errors(item: pytest.Item) -> list[BaseException]:
    """A `TestCase` never raises: pytest queues what happened, and takes one off the queue for each report."""
    return [excinfo.value for excinfo in getattr(item, "_excinfo", None) or ()]


def forget_unittest_errors(item: pytest.Item) -> None:
    vars(item).pop("_excinfo", None)


def active_fixtures(item: pytest.Item) -> dict[str, pytest.FixtureDef[Any]]:
    request = getattr(item, "_request", None)
    return request._fixture_defs if request else {}


def fixture_arguments(item: pytest.Item) -> tuple[str, ...]:
    """The fixtures that the test names in its own signature."""
    return item._fixtureinfo.argnames if isinstance(item, pytest.Function) else ()


def declared_fixtures(item: pytest.Function) -> list[pytest.FixtureDef[Any]]:
    return [overrides[-1] for overrides in item._fixtureinfo.name2fixturedefs.values() if overrides]


def requesting_item(request: pytest.FixtureRequest) -> pytest.Item:
    """`request.node` is the module or the session, for a fixture of that scope."""
    return request._pyfuncitem


def bound(fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> Callable[..., Any]:
    """The fixture's function, bound to the test's own instance if it is a method."""
    return resolve_fixture_function(fixture, request)


def set_up_fixtures(item: pytest.Function) -> None:
    """Not `item.setup()`, in which pytest-asyncio would start a loop of its own."""
    __tracebackhide__ = True
    item._request._fillfixtures()


def tear_down_fixtures(item: pytest.Function) -> None:
    """The function-scoped ones alone."""
    __tracebackhide__ = True
    results = item.stash.get(tmppath_result_key, {})
    try:
        item.session._setupstate.teardown_exact(item.parent)  # type: ignore[arg-type]
    finally:
        item.stash[tmppath_result_key] = results  # `tmp_path` deletes this key, and needs it at each teardown.


def set_up_again(item: pytest.Function) -> None:
    __tracebackhide__ = True
    if item.cls is not None:
        vars(item).pop("_instance", None)
        item._obj = None
    item._initrequest()
    item.session._setupstate.setup(item)
    if handler := item.stash.get(caplog_handler_key, None):
        handler.clear()


def requested_by_fixture(request: pytest.FixtureRequest) -> bool:
    return isinstance(request, SubRequest) and isinstance(request._parent_request, SubRequest)


def tear_down_session(session: pytest.Session) -> None:
    session._setupstate.teardown_exact(None)


def load_unrewritten(code_of: Callable[[str, str], CodeType | None]) -> None:
    """pytest loads plugins and helpers by itself, to rewrite their asserts. Make it ask `code_of` first."""
    rewriting = AssertionRewritingHook.exec_module

    def exec_module(hook: AssertionRewritingHook, module: ModuleType) -> None:
        if code := code_of(module.__spec__.origin, module.__name__):  # type: ignore[arg-type, union-attr]
            exec(code, vars(module))
        else:
            rewriting(hook, module)

    AssertionRewritingHook.exec_module = exec_module  # type: ignore[method-assign, assignment]
