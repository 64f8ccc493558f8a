"""The JSON view of a test run."""

from collections.abc import Iterable, Iterator

from ..policy import POLICY
from .model import FORMAT_VERSION


def json_parts(tests: Iterable[str]) -> Iterator[str]:
    """Each of `tests` is a `CaseReport`, already encoded."""
    yield f'{{"version": {FORMAT_VERSION}, "policy": "{POLICY}", "tests": ['
    for index, test in enumerate(tests):
        yield f"{',' if index else ''}\n{test}"
    yield "\n]}\n"
