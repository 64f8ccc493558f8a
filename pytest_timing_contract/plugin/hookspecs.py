"""Our own hooks, for a conftest.py or another plugin to implement."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..findings import Finding
    from ..mutation.operators import Operator
    from ..policy import Observation
    from ..turns import TurnRecord
    from ..turns.traces import TraceTurn


@pytest.hookspec(firstresult=True)
def pytest_timing_contract_adapt(record: object) -> object | None:
    """Turn a harness's own object into a turn or a mapping. Return `None` to leave it as it is."""


@pytest.hookspec(firstresult=True)
def pytest_timing_contract_field_class(name: str) -> str | None:
    """Return the class of a field that is neither built in nor declared, or `None` to leave it undeclared."""


@pytest.hookspec
def pytest_timing_contract_check(
    item: pytest.Item, records: list[Observation | TurnRecord | TraceTurn]
) -> list[Finding] | None:
    """Judge a test's records, which are its observations and then its turns. Any finding fails the test."""


@pytest.hookspec
def pytest_timing_contract_operators() -> dict[str, Operator] | None:
    """Return more operators for `--timing-mutate`, by name. Each is a function `(node, place)` that yields changes."""
