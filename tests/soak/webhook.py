"""The callers' webhook. It writes down each notification, and reads only the version of the caller that named it."""

import asyncio
import contextlib
import time

import orjson
from aiohttp import web

from tests.soak.ledger import PUSHED_PREFIX, Arrival
from tests.soak.wire import notification_status


def url(port, dialect, call_id, pause=0):
    """The webhook waits for `pause` seconds before it answers."""
    return f"http://127.0.0.1:{port}/{dialect.version}/{call_id}/{pause}"


def number_in(document, old, task_id):
    """The number of a notification, or None unless it is exactly what an agent sent, in the form of that version."""
    try:
        if old:
            key, fields = document["kind"], document
        else:
            [(key, fields)] = document.items()
        number = int(fields["status"]["message"]["messageId"])
        about = fields[{"task": "id", "statusUpdate": "taskId"}[key]]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return number if about == task_id and fields["status"] == notification_status(old, task_id, number) else None


@contextlib.asynccontextmanager
async def listening(run, listener):
    async def handle(request):
        _, version, call_id, pause = request.path.split("/")
        number = number_in(orjson.loads(await request.read()), version == "0.3", PUSHED_PREFIX + call_id)
        has_token = request.headers.get("X-A2A-Notification-Token") == f"token-{call_id}"
        run.arrivals.append(Arrival(call_id, number if has_token else None, time.monotonic()))
        await asyncio.sleep(float(pause))
        return web.Response(status=204)

    runner = web.ServerRunner(web.Server(handle, keepalive_timeout=86400, access_log=None))
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
