"""Start programs on loopback, and leave none of them running."""

import asyncio
import ctypes
import http.client
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
# These lie below the ports that the kernel hands out, so no webhook, gRPC server or connection takes one by chance.
PORTS = range(10000, 16000)
START_TIMEOUT_SECONDS = 240
STOP_TIMEOUT_SECONDS = 5
PROBE_TIMEOUT_SECONDS = 5
PRCTL = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
PR_SET_PDEATHSIG = 1


class SetupError(Exception):
    """Something could not be installed or started."""


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((HOST, port)):
        return True
    return False


def free_ports(names: list[str]) -> dict[str, int]:
    unused = filter(is_free, random.sample(PORTS, len(PORTS)))
    return {name: next(unused) for name in names}


def stop_with_runner() -> None:
    """Runs in each child, so that it is stopped even when the runner is killed outright."""
    if PRCTL:
        PRCTL(PR_SET_PDEATHSIG, signal.SIGTERM)


@asynccontextmanager
async def running(argv: list[str], **streams: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    """A process in a group of its own; the group is stopped on the way out."""
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=stop_with_runner, **streams
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            for stop in (signal.SIGTERM, signal.SIGKILL):  # both: a wrapper may end before its children do
                with suppress(ProcessLookupError, TimeoutError):
                    os.killpg(process.pid, stop)
                    await asyncio.wait_for(process.wait(), STOP_TIMEOUT_SECONDS)


async def capture(argv: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, and return what it printed."""
    async with running(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        stdout, stderr = await process.communicate()
    return subprocess.CompletedProcess(argv, await process.wait(), stdout.decode(), stderr.decode())


def ready(port: int, path: str | None) -> bool:
    """Tell whether the port listens and, if there is a path, answers it with 200."""
    with closing(http.client.HTTPConnection(HOST, port, timeout=PROBE_TIMEOUT_SECONDS)) as probe:
        try:
            probe.connect()
            if path is None:
                return True
            probe.request("GET", path)
            return probe.getresponse().status == http.client.OK
        except (OSError, http.client.HTTPException):
            return False


async def serve(
    stack: AsyncExitStack, name: str, argv: list[str], port: int, logs: Path, path: str | None = None, **options: Any
) -> None:
    """Start an agent or the gateway, to run until the stack closes, and wait until it is ready."""
    log = logs / f"{name}.log"
    with log.open("w") as output:
        process = await stack.enter_async_context(running(argv, stdout=output, stderr=output, **options))
    with suppress(TimeoutError):
        async with asyncio.timeout(START_TIMEOUT_SECONDS):
            while process.returncode is None:
                if ready(port, path):
                    return
                await asyncio.sleep(0.1)
    raise SetupError(f"{name} did not start on port {port}; the end of {log}:\n{log.read_text()[-2000:]}")
