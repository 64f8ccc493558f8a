"""Correct programs, under the marker itself. Each must pass on any machine, however loaded."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import http.server
import math
import os
import queue
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from unittest import mock

import aiohttp
import aiohttp.web
import aiolimiter
import anyio
import anyio.to_thread
import freezegun
import httpx
import pytest
import tenacity

pytestmark = pytest.mark.timing_lab(seeds=12)
few_seeds = pytest.mark.timing_lab(seeds=3)
HOUR = 3600


async def test_a_lock_keeps_a_counter_right(timing):
    lock, total = asyncio.Lock(), [0]

    async def add():
        async with lock:
            seen = total[0]
            await asyncio.sleep(0.002)
            total[0] = seen + 1

    await asyncio.gather(*(add() for _ in range(5)))
    timing.observe(total=total[0])
    assert total == [5]


async def test_a_queue_keeps_its_order():
    line, got = asyncio.Queue(2), []

    async def consume():
        while True:
            got.append(await line.get())
            await asyncio.sleep(0.001)
            line.task_done()

    consumer = asyncio.create_task(consume())
    for item in range(8):
        await line.put(item)
    await line.join()
    consumer.cancel()
    assert got == list(range(8))


async def test_callbacks_and_equal_sleeps_are_first_in_first_out():
    order = []

    async def nap(number):
        await asyncio.sleep(0.005)
        order.append(number)

    await asyncio.gather(*map(nap, range(30)))
    for number in range(30, 40):
        asyncio.get_running_loop().call_soon(order.append, number)
    await asyncio.sleep(0)
    assert order == list(range(40))


async def test_a_task_group_cancels_in_one_order(timing):
    order = []

    async def child(number):
        try:
            await asyncio.sleep(1)
        finally:
            order.append(number)

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.05), asyncio.TaskGroup() as group:
            for number in range(12):
                group.create_task(child(number))
    timing.observe(order=order)
    assert sorted(order) == list(range(12))


async def test_anyio_cancels_its_scopes_in_one_order(timing):
    order = []

    async def child(number):
        try:
            with anyio.CancelScope():
                await anyio.sleep(1)
        finally:
            order.append(number)

    with anyio.move_on_after(0.05):
        async with anyio.create_task_group() as group:
            for number in range(12):
                group.start_soon(child, number)
    timing.observe(order=order)
    assert sorted(order) == list(range(12))


async def test_as_completed_starts_its_coroutines_in_one_order(timing):
    order = [await each for each in asyncio.as_completed([asyncio.sleep(0, number) for number in range(12)])]
    timing.observe(order=order)
    assert sorted(order) == list(range(12))


async def test_timeouts_with_a_margin():
    assert await asyncio.wait_for(asyncio.sleep(0.01, "done"), 0.035) == "done"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.sleep(0.035), 0.01)
    async with asyncio.timeout(0.04):
        for _ in range(15):
            await asyncio.sleep(0.001)


async def test_no_clock_shows_a_short_sleep():
    clocks = asyncio.get_running_loop().time, time.monotonic, time.perf_counter, time.time
    for seconds in (0.001, 0.003, 0.007):
        before, stamp = [clock() for clock in clocks], datetime.now(UTC)
        await asyncio.sleep(seconds)
        assert all(clock() - start >= seconds for clock, start in zip(clocks, before, strict=True))
        assert (datetime.now(UTC) - stamp).total_seconds() >= seconds
        for clock in clocks:
            start = clock()
            time.sleep(seconds / 10)
            assert clock() - start >= seconds / 10


@few_seeds
async def test_slow_work_trips_no_timeout():
    async with asyncio.timeout(0.03):
        until = time.process_time() + 0.04
        while time.process_time() < until:
            pass
        for _ in range(50_000):
            time.monotonic()
        await asyncio.sleep(0.001)


@few_seeds
async def test_time_reaches_code_that_polls():
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    loop.call_later(0.005, done.set)
    while not done.is_set():
        await asyncio.sleep(0)
    until = time.monotonic() + 0.005
    while time.monotonic() < until:
        pass
    until = loop.time() + 0.003
    while loop.time() < until:
        await asyncio.sleep(0)


@pytest.mark.timing_lab(seeds=5, live=0)
async def test_an_hour_of_polling_ends_on_time(monkeypatch):
    monkeypatch.setattr("pytest_timing_contract.lab.pace.creep_ns", lambda turns: 10**9)  # Skip the slow start.
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    due = loop.call_later(HOUR, done.set).when()
    while not done.is_set():
        await asyncio.sleep(0)
    assert 0 <= loop.time() - due < 0.021


async def test_four_hundred_days():
    loop, start = asyncio.get_running_loop(), datetime.now(UTC)
    for _ in range(400):
        until = loop.time() + 24 * HOUR + 0.1
        while (left := until - loop.time()) > 0:
            await asyncio.sleep(left)
    assert (datetime.now(UTC) - start).total_seconds() == pytest.approx(400 * (24 * HOUR + 0.1), abs=0.025)


async def test_an_abandoned_async_generator():
    async def numbers():
        try:
            for number in range(9):
                yield number
        finally:
            await asyncio.sleep(0)

    async for number in numbers():
        await asyncio.sleep(0.001)
        if number == 2:
            break


async def test_a_task_that_sleeps_for_ever_can_be_cancelled():
    sleeper = asyncio.create_task(asyncio.sleep(math.inf))
    await asyncio.sleep(0.01)
    sleeper.cancel()
    await asyncio.wait([sleeper])


async def test_timers_go_by_a_mock_of_the_loops_time():
    loop, fired = asyncio.get_running_loop(), []
    with mock.patch.object(loop, "time", return_value=0) as now:
        loop.call_later(5, fired.append, 5)
        for now.return_value in (4, 5):
            await asyncio.wait([loop.create_future()], timeout=0)
            assert fired == [5] * (loop.time() == 5)


async def test_a_retrieved_exception():
    async def fail():
        raise KeyError

    assert [type(each) for each in await asyncio.gather(fail(), return_exceptions=True)] == [KeyError]


async def test_anyio():
    send, receive = anyio.create_memory_object_stream(1)

    async def produce():
        async with send:
            for item in range(3):
                await anyio.sleep(0.002)
                await send.send(item)

    async with anyio.create_task_group() as group, receive:
        group.start_soon(produce)
        with anyio.fail_after(0.1):
            assert [item async for item in receive] == [0, 1, 2]
    with anyio.move_on_after(0.005) as scope:
        await anyio.sleep_forever()
    assert scope.cancelled_caught


async def test_tenacity_stops_after_its_delay():
    async def connect():
        raise ConnectionError

    retrying = tenacity.AsyncRetrying(stop=tenacity.stop_after_delay(25), wait=tenacity.wait_fixed(10))
    with pytest.raises(tenacity.RetryError) as raised:
        await retrying(connect)
    assert raised.value.last_attempt.attempt_number == 4


async def test_aiolimiter():
    limiter, start = aiolimiter.AsyncLimiter(2, 0.02), time.monotonic()
    await asyncio.gather(*(limiter.acquire() for _ in range(6)))
    assert 0.039 < time.monotonic() - start < 0.065


@few_seeds
@pytest.mark.timing_surface("timer")
@pytest.mark.parametrize("to_thread", [asyncio.to_thread, anyio.to_thread.run_sync], ids=["asyncio", "anyio"])
async def test_a_thread_takes_real_time_and_an_idle_one_none(to_thread, timing):
    for _ in range(2):
        async with asyncio.timeout(HOUR):
            await to_thread(time.sleep, 0.005)
    async with timing.deadline("after", 2 * HOUR):
        await asyncio.sleep(HOUR)


class OvertakingPool(concurrent.futures.ThreadPoolExecutor):
    """As on a loaded machine, a job is over before the loop's thread runs again."""

    def submit(self, *args):
        concurrent.futures.wait([job := super().submit(*args)])
        return job


@few_seeds
@pytest.mark.parametrize("pool", [concurrent.futures.ThreadPoolExecutor, OvertakingPool])
async def test_a_job_shows_on_the_clock(pool):
    asyncio.get_running_loop().set_default_executor(pool())
    start = time.monotonic()
    async with asyncio.timeout(HOUR):
        await asyncio.to_thread(time.sleep, 0.01)
    assert time.monotonic() - start >= 0.009
    async with asyncio.timeout(0.05):
        await asyncio.sleep(0.01)


@few_seeds
async def test_a_thread_that_is_fed_through_a_queue():
    loop, jobs = asyncio.get_running_loop(), queue.Queue()

    def work():
        while future := jobs.get():
            time.sleep(0.002)
            loop.call_soon_threadsafe(future.set_result, None)

    (worker := threading.Thread(target=work)).start()
    for _ in range(3):
        jobs.put(future := loop.create_future())
        await asyncio.wait_for(future, HOUR)
        await asyncio.sleep(HOUR)
    jobs.put(None)
    worker.join()


@few_seeds
async def test_polling_for_a_thread():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for pause in (0, 0.001, 0.001):
            job = pool.submit(time.sleep, 0.005)
            async with asyncio.timeout(HOUR):
                while not job.done():
                    await asyncio.sleep(pause)


@few_seeds
async def test_a_thread_sees_time_pass_while_the_loop_is_blocked():
    def wait():
        until = time.monotonic() + 0.005
        while time.monotonic() < until:
            time.sleep(0.001)

    (thread := threading.Thread(target=wait)).start()
    thread.join()


@few_seeds
async def test_child_processes():
    async with asyncio.timeout(HOUR):
        child = await asyncio.create_subprocess_exec(sys.executable, "-Sc", "print(6 * 7)", stdout=subprocess.PIPE)
        assert (await child.communicate())[0].strip() == b"42"
        with subprocess.Popen([sys.executable, "-Sc", ""]) as plain:
            while plain.poll() is None:
                await asyncio.sleep(0.01)


@few_seeds
async def test_a_signal():
    loop, heard = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGUSR1, callback=heard.set)
    loop.call_later(0.001, os.kill, os.getpid(), signal.SIGUSR1)
    await asyncio.wait_for(heard.wait(), HOUR)
    loop.remove_signal_handler(signal.SIGUSR1)


@pytest.mark.timing_surface("timer")
@pytest.mark.parametrize("think_s", [0.005, HOUR])
async def test_streams_with_both_ends_in_the_loop(think_s, timing):
    async def echo(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        await asyncio.sleep(think_s)
        writer.close()

    async with await asyncio.start_server(echo, "127.0.0.1") as server, timing.deadline("echo", think_s + 0.05):
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(bytes(3_000_000))
        writer.write_eof()
        assert len(await reader.read()) == 3_000_000
        writer.close()


@pytest.mark.timing_surface("timer")
async def test_raw_sockets_under_nagle(timing):
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as client:
        listener.setblocking(False)
        client.setblocking(False)
        await loop.sock_connect(client, listener.getsockname())
        with (await loop.sock_accept(listener))[0] as server:
            async with timing.deadline("exchange", 0.03):
                for sender, receiver in [(client, server), (server, client)] * 3:
                    for part in (b"a", b"b", b"c"):
                        await loop.sock_sendall(sender, part)
                    got = b""
                    while got != b"abc":
                        got += await loop.sock_recv(receiver, 9)


async def test_a_socket_pair():
    loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        sending = asyncio.create_task(asyncio.sleep(HOUR))
        sending.add_done_callback(lambda _: theirs.send(b"x"))
        assert await loop.sock_recv(ours, 1) == b"x"


async def get_with_aiohttp(url, limit_s):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(limit_s)) as session, session.get(url) as response:
        return await response.text()


async def get_with_httpx(url, limit_s):
    async with httpx.AsyncClient(timeout=limit_s, verify=False, trust_env=False) as client:
        return (await client.get(url)).text


@pytest.fixture
async def server_in_the_loop():
    async def answer(request):
        await asyncio.sleep(float(request.query["think"]))
        return aiohttp.web.Response(text="hello")

    app = aiohttp.web.Application()
    app.router.add_get("/", answer)
    await (runner := aiohttp.web.AppRunner(app)).setup()
    await aiohttp.web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    await runner.cleanup()


@pytest.mark.timing_surface("timer")
@pytest.mark.parametrize("think_s", [0.005, HOUR])
@pytest.mark.parametrize("get", [get_with_aiohttp, get_with_httpx])
async def test_http_inside_the_loop(get, think_s, server_in_the_loop, timing):
    async with timing.deadline("request", think_s + 0.05):
        assert await get(f"{server_in_the_loop}?think={think_s}", think_s + 0.05) == "hello"


@pytest.fixture(scope="module")
def server_in_a_thread():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.005)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello")

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        (thread := threading.Thread(target=server.serve_forever, args=[0.01])).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
        thread.join()


@few_seeds
@pytest.mark.parametrize("get", [get_with_aiohttp, get_with_httpx])
@pytest.mark.parametrize("then_s", [0.001, HOUR])
async def test_http_outside_the_loop(get, then_s, server_in_a_thread):
    assert await get(server_in_a_thread, 600) == "hello"
    await asyncio.sleep(then_s)


REQUEST_ID = contextvars.ContextVar("REQUEST_ID")


@pytest.fixture
async def background():
    REQUEST_ID.set(7)
    async with anyio.create_task_group() as group:
        group.start_soon(anyio.sleep_forever)
        yield asyncio.get_running_loop()
        group.cancel_scope.cancel()


async def test_a_fixture_keeps_its_own_tasks_and_shares_its_context(background):
    assert (background, REQUEST_ID.get()) == (asyncio.get_running_loop(), 7)


async def test_a_shielded_failure_that_is_retrieved_later():
    async def fail():
        await asyncio.sleep(0.04)
        raise KeyError

    task = asyncio.create_task(fail())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.shield(task), 0.001)
    with pytest.raises(KeyError):
        await task


async def test_a_cancelled_gather():
    asyncio.gather(asyncio.sleep(1), asyncio.sleep(1)).cancel()


async def test_freezegun_stops_no_timer():
    with freezegun.freeze_time("2020-01-01"):
        await asyncio.sleep(0.005)
        assert datetime.now(UTC).year == 2020


@few_seeds
@pytest.mark.timing_surface("timer")
@pytest.mark.parametrize("wait", [threading.Event().wait, functools.partial(queue.Queue().get, True)])
async def test_a_blocking_wait_that_is_retried_until_a_deadline(wait, timing):
    async with timing.deadline("wait", 0.03):
        until, tries = time.monotonic() + 0.005, 0
        while (left := until - time.monotonic()) > 0:
            assert (tries := tries + 1) < 50
            with contextlib.suppress(queue.Empty):
                wait(timeout=left)


def block_on_a_job():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(time.sleep, 0.01).result()


def block_on_a_thread():
    (thread := threading.Thread(target=time.sleep, args=[0.01])).start()
    thread.join()


def block_on_a_child():
    subprocess.run([sys.executable, "-Sc", "import time; time.sleep(0.01)"], capture_output=True, check=True)


@few_seeds
@pytest.mark.parametrize("block", [block_on_a_job, block_on_a_thread, block_on_a_child])
async def test_blocking_on_outside_work_shows_on_the_clock(block):
    start = time.monotonic()
    block()
    assert time.monotonic() - start >= 0.01
    async with asyncio.timeout(0.03):
        await asyncio.sleep(0.001)


@few_seeds
@pytest.mark.parametrize("limit_s", [None, HOUR])
async def test_a_child_that_runs_while_the_loop_is_held_up_shows_on_the_clock(limit_s):
    start = time.monotonic()
    async with asyncio.timeout(limit_s):
        child = await asyncio.create_subprocess_exec(sys.executable, "-Sc", "import time; time.sleep(0.1)")
        await asyncio.sleep(0.001)
        select.select([], [], [], 0.08)
        await child.wait()
    assert time.monotonic() - start >= 0.1


@pytest.fixture(scope="module")
def wider_child_and_job():
    released = threading.Event()
    with (
        subprocess.Popen([sys.executable, "-Sc", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE),
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        pool.submit(released.wait, HOUR)
        yield
        released.set()


@pytest.mark.timing_surface("timer")
async def test_what_a_wider_fixture_starts_is_not_work(wider_child_and_job, timing):
    async with timing.deadline("nap", 1):
        await asyncio.sleep(0.01)


@pytest.fixture(scope="module")
def wider_echo():
    code = "import os, time\nwhile data := os.read(0, 9): time.sleep(0.01); os.write(0, data)"
    ours, theirs = socket.socketpair()
    with subprocess.Popen([sys.executable, "-Sc", code], stdin=theirs), ours:
        theirs.close()
        ours.setblocking(False)
        yield ours


@few_seeds
async def test_a_socket_pair_that_leads_to_a_wider_fixtures_child(wider_echo):
    wider_echo.send(b"x")
    async with asyncio.timeout(HOUR):
        assert await asyncio.get_running_loop().sock_recv(wider_echo, 1) == b"x"


@few_seeds
@pytest.mark.timing_surface("timer")
async def test_a_socket_pair_of_ones_own_stays_virtual_beside_that_child(wider_echo, timing):
    loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        loop.call_later(0.01, theirs.send, b"x")
        async with timing.deadline("no limit", None):  # Outside work would make it an unsupported claim.
            assert await loop.sock_recv(ours, 1) == b"x"


@pytest.fixture(scope="module")
def wider_caller():
    call = "time.sleep(0.01); socket.create_connection(('127.0.0.1', int(port))).close()"
    code = f"import socket, sys, time\nfor port in sys.stdin: {call}"
    with subprocess.Popen([sys.executable, "-Sc", code], stdin=subprocess.PIPE, text=True) as child:
        yield child


@few_seeds
@pytest.mark.parametrize("first_runs", [[], [0]], ids=["at once under seed 0", "always later"])
async def test_a_listener_that_a_wider_fixtures_child_calls(wider_caller, first_runs):
    called = asyncio.Event()

    def answer(reader, writer):
        writer.close()
        called.set()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server, asyncio.timeout(HOUR):
        print(server.sockets[0].getsockname()[1], file=wider_caller.stdin, flush=True)
        if not first_runs:  # As on a loaded machine, the call is in before the loop looks.
            first_runs.append(0)
            select.select(server.sockets, [], [])
        assert await called.wait()
