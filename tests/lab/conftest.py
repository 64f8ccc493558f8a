import textwrap

import pytest

IMPORTS = """
import asyncio, contextlib, contextvars, gc, os, signal, threading, time

lab = pytest.mark.timing_lab
timer = pytest.mark.timing_surface("timer")


def is_live():
    return "Live" in type(asyncio.get_running_loop()).__name__


async def in_time():
    "True on a punctual loop, with 5 ms to spare."
    try:
        async with asyncio.timeout(0.025):
            await asyncio.sleep(0.02)
    except TimeoutError:
        return False
    return True

"""


@pytest.fixture
def lab(run):
    """Like `run`, with a few more names in scope."""
    return lambda source, *args, **kwargs: run(IMPORTS + textwrap.dedent(source), *args, **kwargs)
