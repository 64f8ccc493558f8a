"""The pytest plugin: options, markers and fixtures.

Every pytest run imports this module, so the rest of the package is imported only when a test uses it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from . import clock_fixtures, hookspecs
from .collector import Collector
from .runtest import MARKERS, Referee, open_ledger

if TYPE_CHECKING:
    from .timing import Timing


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)
    pluginmanager.register(clock_fixtures)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("timing_contract", "timing contract")
    group.addoption("--timing-report", metavar="PATH", help="write findings, verdicts and turns to PATH as JSON")
    group.addoption("--timing-html", metavar="PATH", help="write them to PATH as a page, with each turn's timeline")
    group.addoption("--timing-seeds", metavar="N", type=int, help="run N schedules of each timing_lab test")
    group.addoption("--timing-seed", metavar="N", type=int, help="run only seeds 0 and N of each timing_lab test")
    group.addoption(
        "--timing-mutate",
        metavar="PATH",
        action="append",
        help="after a green run, put timing defects into the source under PATH, and list those that no test notices",
    )
    group.addoption("--timing-mutate-jobs", metavar="N", type=int, help="try N mutants at once (default: one a core)")
    group.addoption("--timing-mutate-no-fork", action="store_true", help="try each mutant in a fresh interpreter")
    parser.addini("timing_fields", "classes of record fields, as lines of 'name = class'", type="linelist")
    parser.addini(
        "timing_max_residual_pct",
        "the percentage of a turn that may be unaccounted for (1; for spans, 5)",
        type="float",
        default=None,
    )


def pytest_configure(config: pytest.Config) -> None:
    for name, description in MARKERS.items():
        config.addinivalue_line("markers", name + description)
    for option, least in (("--timing-seeds", 1), ("--timing-seed", 0), ("--timing-mutate-jobs", 1)):
        if (given := config.getoption(option)) is not None and given < least:
            raise pytest.UsageError(f"{option} must be at least {least}, not {given}")
    try:
        percentage = config.getini("timing_max_residual_pct")
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"timing_max_residual_pct must be a number: {error}") from None
    if percentage is not None or config.getini("timing_fields"):
        from .settings import settings_of

        settings_of(config)  # A wrong ini value stops the run now, rather than failing each test.
    config.pluginmanager.register(Collector(config), Collector.NAME)
    if config.option.timing_mutate and not hasattr(config, "workerinput"):
        from .mutate import Mutation

        config.pluginmanager.register(Mutation(config), Mutation.NAME)


def pytest_collection_finish(session: pytest.Session) -> None:
    # Of two `tryfirst` wrappers the one registered later is the outer, and no conftest.py is loaded after this.
    if not session.config.pluginmanager.has_plugin(Referee.NAME):
        session.config.pluginmanager.register(Referee(), Referee.NAME)


@pytest.fixture(name="timing")  # Here `timing` is taken, by the submodule.
def timing_fixture(request: pytest.FixtureRequest) -> Timing:
    """Takes the test's records (emit, compare, turn, spans). They are judged when the test ends."""
    return open_ledger(request.node).attempt.lend_timing(request)
