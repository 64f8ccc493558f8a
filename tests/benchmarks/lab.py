"""The lab's loop against other virtual-time loops.

The lab's figure is for a whole run under seed 0, with capture, interception and the survey of stalls all on.
"""

import asyncio
from functools import partial

import async_solipsism
import looptime
import trio
import trio.testing
from measure import best, each_s, show

from pytest_timing_contract.lab.hunt import PUNCTUAL
from pytest_timing_contract.lab.options import LabOptions
from pytest_timing_contract.lab.outside import Elders
from pytest_timing_contract.lab.run import Run

COUNT = 5_000


class Asyncio:
    sleep = staticmethod(asyncio.sleep)

    @staticmethod
    async def together(functions):
        async with asyncio.TaskGroup() as group:
            for function in functions:
                group.create_task(function())

    @staticmethod
    async def nap(seconds, limit):
        try:
            async with asyncio.timeout(limit):
                await asyncio.sleep(seconds)
        except TimeoutError:
            pass


class Trio:
    sleep = staticmethod(trio.sleep)

    @staticmethod
    async def together(functions):
        async with trio.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)

    @staticmethod
    async def nap(seconds, limit):
        with trio.move_on_after(limit):
            await trio.sleep(seconds)


async def sequential_sleeps(library):
    for _ in range(COUNT):
        await library.sleep(1)


async def many_tasks(library):
    async def task(number):
        for lap in range(5):
            await library.sleep(1 + (number * 7 + lap) % 1000 / 997)

    await library.together(partial(task, number) for number in range(COUNT // 5))


async def many_timeouts(library):
    for number in range(COUNT):
        await library.nap(1 + number % 2 * 2, 2)


def in_the_lab(scenario):
    run = Run(PUNCTUAL, LabOptions(), Elders(), ends_test=lambda error: True)
    run.open()
    try:
        run.body(partial(scenario, Asyncio), "benchmark")
    finally:
        run.close()


def on_looptime(scenario):
    with asyncio.Runner(loop_factory=lambda: looptime.patch_event_loop(asyncio.new_event_loop())) as runner:
        runner.run(scenario(Asyncio))


def on_trio(scenario):
    trio.run(scenario, Trio, clock=trio.testing.MockClock(autojump_threshold=0))


def on_solipsism(scenario):
    with asyncio.Runner(loop_factory=async_solipsism.EventLoop) as runner:
        runner.run(scenario(Asyncio))


def main():
    peers = {on_looptime: ("looptime", 6), on_trio: ("trio's MockClock", 2), on_solipsism: ("async-solipsism", None)}
    for scenario in (sequential_sleeps, many_tasks, many_timeouts):
        ours, *others = best(*(partial(each_s, partial(run, scenario)) for run in (in_the_lab, *peers)), repeats=7)
        for theirs, (peer, least) in zip(others, peers.values(), strict=True):
            show(scenario.__name__.replace("_", " "), theirs / ours, f"x as fast as {peer}", least=least)
