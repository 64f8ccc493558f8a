"""Which modules keep real time, whatever is intercepted."""

import sys
from functools import cache

OWN_PACKAGE = __name__.partition(".")[0]

_WAITERS = (
    "asyncio",
    "concurrent.futures._base",
    "concurrent.interpreters",
    "imaplib",
    "multiprocessing",
    "queue",
    "selectors",
    "socketserver",
    "subprocess",
    "trio._core",
)
# `threading` isn't among them. It waits by its own alias of `monotonic`, which is never rebound, so that any other
# read from its frames is a user's `Thread(target=time.sleep)`.

_TOOLS = (
    "_pydev_bundle",
    "_pydevd_bundle",
    "_pyrepl",
    "_pytest",
    "coverage",
    "debugpy",
    "execnet",
    "freezegun",
    "hypothesis",
    "pluggy",
    "pydevd",
    "pytest_asyncio",
    "pytest_benchmark",
    "pytest_rerunfailures",
    "pytest_retry",
    "pytest_subtests",
    "pytest_timeout",
    "unittest.case",
    "unittest.runner",
    "xdist",
)


def within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(package + ".") for package in packages)


@cache
def keeps_real_time(module: object) -> bool:
    """True of a module that waits for real events, or that runs and times the tests."""
    return isinstance(module, str) and within(module, _WAITERS + _TOOLS)


def is_stdlib(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in sys.stdlib_module_names
