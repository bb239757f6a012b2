import asyncio
import sys


def pytest_asyncio_loop_factories(config, item):
    """The gateway runs on uvloop where there is one, and the two loops meet a broken connection differently."""
    if sys.platform == "win32":
        return {"asyncio": asyncio.new_event_loop}
    import uvloop

    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}
