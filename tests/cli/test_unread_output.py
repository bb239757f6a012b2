"""`serve` as a real process, with a standard error and a standard output that nobody reads."""

import asyncio
import json
import os
import re
import signal
import sys
from contextlib import suppress

import aiohttp
import pytest

from tests.support import MESSAGE, closed_port

# On SIGUSR1 this writes to both streams in every way that a library can, and then overflows the queue.
NOISY = """
import logging, signal, sys, warnings
from gateway.cli import main

def noise(*_):
    warnings.warn("a warning")
    logging.getLogger("library").error("a record")
    print("printed", flush=True)
    for number in range(5000):
        print(f"noise {number} {'x' * 1000}", file=sys.stderr)

signal.signal(signal.SIGUSR1, noise)
main()
"""


@pytest.fixture
def full_pipe():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    with open(reading, "rb", 0) as reader, open(writing, "wb", 0) as writer:
        yield reader, writer


@pytest.fixture
def serve(stack, full_pipe):
    async def start(*arguments):
        command = (sys.executable, "-c", NOISY, "serve", *arguments)
        process = await asyncio.create_subprocess_exec(*command, stdout=full_pipe[1], stderr=full_pipe[1])

        async def end():
            if process.returncode is None:
                process.kill()
            await process.wait()

        stack.push_async_callback(end)
        return process

    return start


@pytest.fixture
async def flooded(serve, stack):
    """A gateway that has started, overflowed its queue and answered a call, and the lines that it dropped."""
    session, address = await stack.enter_async_context(aiohttp.ClientSession()), f"127.0.0.1:{closed_port()}"
    process = await serve("--demo", "--listen", address)

    async def dropped():
        with suppress(aiohttp.ClientConnectionError):
            async with session.get(f"http://{address}/metrics") as response:
                return float(re.search(r"\na2a_gateway_log_lines_dropped_total (.+)", await response.text())[1])

    async with asyncio.timeout(30):
        while await dropped() is None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        process.send_signal(signal.SIGUSR1)
        while not await dropped():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        async with session.post(f"http://{address}/agents/demo/message:send", json={"message": MESSAGE}) as response:
            assert response.status == 200
        return process, await dropped()


async def test_unread_output_stops_neither_the_start_nor_calls_nor_the_exit(flooded, full_pipe):
    process, _ = flooded
    assert os.get_blocking(full_pipe[1].fileno())
    process.terminate()
    assert await asyncio.wait_for(process.wait(), 30) == 0


async def test_unread_output_does_not_stop_the_exit_after_a_config_error(serve):
    process = await serve("--listen", "nonsense:port")
    assert await asyncio.wait_for(process.wait(), 30) == 2


async def test_late_reader_gets_the_lines_in_order_and_the_number_that_were_dropped(flooded, full_pipe):
    (process, dropped), (reader, writer) = flooded, full_pipe
    writer.close()

    def read_and_stop():
        with open(reader.fileno(), closefd=False) as pipe:
            for line in pipe:
                yield line
                if "log lines dropped" in line:
                    os.kill(process.pid, signal.SIGTERM)

    lines = await asyncio.wait_for(asyncio.to_thread(list, read_and_stop()), 30)
    events = [json.loads(line) for line in lines if line.startswith("{")]
    names = [event["event"] for event in events if event["event"] != "log lines dropped"]
    assert names == ["listening", "library warning", "draining", "stopped"]
    assert [event["lines"] for event in events if "lines" in event] == [dropped]
    numbers = [int(line.split()[1]) for line in lines if line.startswith("noise")]
    assert numbers == list(range(5000 - int(dropped)))
    assert re.search(r"(?s)listening.*The demo agent.*a warning.*a record.*printed", "".join(lines[:100_000]))
