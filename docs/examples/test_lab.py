"""A cache that shares one fetch among its callers, tested under many schedules and then on the stock event loop."""

import asyncio
import contextlib

import pytest


class Cache:
    def __init__(self, fetch):
        self._fetch = fetch
        self._fetching = {}

    async def get(self, key):
        if key not in self._fetching:
            self._fetching[key] = asyncio.create_task(self._fetch(key))
        return await asyncio.shield(self._fetching[key])

    async def close(self):
        for task in self._fetching.values():
            task.cancel()
        await asyncio.gather(*self._fetching.values(), return_exceptions=True)


@pytest.mark.timing_lab
async def test_callers_share_one_fetch(timing):
    fetched = []

    async def fetch(key):
        fetched.append(key)
        await asyncio.sleep(0.01)
        return key.upper()

    async def get_after(seconds):
        await asyncio.sleep(seconds)
        return await cache.get("a")

    cache = Cache(fetch)
    assert await asyncio.gather(get_after(0), get_after(0.005), get_after(0.01)) == ["A"] * 3
    timing.observe(fetched=fetched)


@pytest.mark.timing_lab
@pytest.mark.timing_surface("timer")
async def test_a_stuck_fetch_times_out_and_is_cleaned_up(timing):
    async def fetch(key):
        connection = timing.obligation("close the connection")
        try:
            await asyncio.sleep(3600)
        finally:
            connection.resolve()

    cache = Cache(fetch)
    with contextlib.suppress(TimeoutError):
        async with timing.deadline("get", 30, expect={"cancelled"}):
            await cache.get("a")
    await cache.close()  # Without this, the fetch outlives the test, which fails.
