"""The gateway as a process: its tuning, its signals, and the order in which it starts and stops."""

import asyncio
import ctypes
import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from gateway import __version__
from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from gateway.core.gateway import Gateway
from gateway.server.listeners import Listeners
from gateway.telemetry.logs import LibraryLogs
from gateway.telemetry.output import QueuedWriter, queue_standard_streams

Load = Callable[[dict[str, str], bool], Settings]
"""Reads the settings again. Its arguments are extra agents, as URLs by name, and whether this is a reload."""

# glibc's mallopt parameters. By default it maps each large body anew, and the page faults cost more than the work.
_MALLOC = {"M_TRIM_THRESHOLD": (-1, 128 << 20), "M_MMAP_THRESHOLD": (-3, 32 << 20), "M_ARENA_MAX": (-8, 1)}


def run(load: Load, *, demo: bool, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT. Raises ConfigError."""
    stderr = queue_standard_streams()
    _tune()
    with asyncio.Runner(loop_factory=_loop_factory()) as runner:
        runner.run(_serve(load, demo, on_ready, stderr))


async def _serve(load: Load, demo: bool, on_ready: Callable[[str], None], stderr: QueuedWriter | None) -> None:
    stop = asyncio.Event()
    async with AsyncExitStack() as stack:
        agents = {}
        if demo:
            from gateway.server.demo import demo_agent

            agents["demo"] = await stack.enter_async_context(demo_agent())
        gateway = Gateway(load(agents, False))
        if stderr:
            stderr.drop_notice = gateway.log.drop_notice
            gateway.metrics.log_lines_dropped.set_function(lambda: stderr.dropped_lines)
        logging.basicConfig(handlers=[LibraryLogs(gateway.log)], force=True)
        actions = {
            "SIGTERM": stop.set,
            "SIGINT": stop.set,
            "SIGHUP": lambda: reload(gateway, lambda: load(agents, True)),
        }
        for name, action in actions.items():
            with suppress(AttributeError, NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(getattr(signal, name), action)
        await stack.enter_async_context(Listeners(gateway))
        gc.freeze()  # the objects loaded so far are never freed, so the collector can skip them
        addresses = {name: str(address) for name, address in gateway.addresses.items()}
        gateway.log.info("listening", **addresses, version=__version__)
        on_ready(addresses["listen"])
        await stop.wait()
        gateway.log.info("draining", calls=len(gateway.calls))
    gateway.log.info("stopped")


def reload(gateway: Gateway, load: Callable[[], Settings]) -> None:
    old, metrics = gateway.setup.settings, gateway.metrics
    try:
        new = load()
        if moved := sorted({name for name, _ in new.listeners.items() ^ old.listeners.items()}):
            raise ConfigError(f"{' and '.join(moved)} can change only with a restart")
        if old.callers and not (new.callers or new.allow_anonymous):
            raise ConfigError("callers is gone, which would let anyone call; if that is meant, set allow_anonymous")
        gateway.configure(new)
    except ConfigError as error:
        gateway.log.error("reload failed, the old settings stay", message=str(error))
    else:
        gateway.log.info("reloaded")
    reloaded = gateway.setup.settings is not old
    metrics.reloads[reloaded].inc()
    metrics.last_reload_successful.set(reloaded)


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    if sys.platform == "win32":
        return None
    import uvloop

    return uvloop.new_event_loop


def _tune() -> None:
    # Each call makes many short-lived containers. At the default threshold of 700, they would trigger most collections.
    gc.set_threshold(20_000)
    # A call gives up the GIL at each system call, and must then wait this long for a background thread to yield it.
    sys.setswitchinterval(0.0005)
    with suppress(ImportError, ValueError, OSError):
        import resource

        ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # each call takes two descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, ceiling))
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        for parameter, value in _MALLOC.values():
            libc.mallopt(parameter, value)
