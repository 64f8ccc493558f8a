"""The JSON view of a test run."""

import json
from collections.abc import Iterable, Iterator

from ..policy import POLICY
from .model import FORMAT_VERSION, MutationReport


def json_parts(tests: Iterable[str], mutation: MutationReport | None = None) -> Iterator[str]:
    """Each of `tests` is a `CaseReport`, already encoded."""
    yield f'{{"version": {FORMAT_VERSION}, "policy": "{POLICY}", "tests": ['
    for index, test in enumerate(tests):
        yield f"{',' if index else ''}\n{test}"
    yield "\n]"
    if mutation is not None:
        mutants = ",\n".join(map(json.dumps, mutation["mutants"]))
        yield f', "mutation_error": {json.dumps(mutation["error"])}, "mutants": [\n{mutants}\n]'
    yield "}\n"
