"""What an agent does with one request, whatever the binding: it follows the caller's plan and writes its ledger."""

import asyncio
import time

import aiohttp
import orjson

from tests.soak.ledger import GENERATION_HEADER, ID_PREFIX, PLAN_HEADER, PUSHED_PREFIX, Note, Plan, refusal
from tests.soak.wire import STREAMING, WITH_MESSAGE, notification

LONGEST_WAIT_SECONDS = 900


class Exchange:
    """The methods named in `Plan.script` are the ways in which a request can end.

    A binding adds `encode`, `write`, `finish` and `fail`, and the scripts `reset`, `stop_early` and `truncate`.
    """

    def __init__(self, agent, headers):
        self.agent, self.dialect = agent, agent.dialect
        self.plan = Plan(**orjson.loads(headers.get(PLAN_HEADER, "{}")))
        self.generation = int(headers.get(GENERATION_HEADER, 0))
        self.sent = 0

    def take(self, operation, params):
        """Keep what is needed of the request, which may be huge."""
        self.operation, self.streaming = operation, operation in STREAMING and self.plan.script != "refuse"
        if operation in WITH_MESSAGE:
            self.id, text = params["message"]["messageId"], params["message"][self.dialect.parts_key][0]["text"]
        else:
            self.id = text = params["id"]
        self.text = text if self.plan.echo else self.id
        self.push_config = params.get("configuration", {}).get(self.dialect.push_key)

    def note(self, event, **facts):
        note = Note(self.id, self.agent.name, event, time.monotonic(), self.generation, self.agent.tls, **facts)
        self.agent.ledger.write(orjson.dumps(note) + b"\n")

    async def run(self):
        if self.id.startswith(PUSHED_PREFIX):  # the gateway reads the task for a webhook of 0.3
            return await self.finish(self.ending())
        if not self.id.startswith(ID_PREFIX):  # the gateway's probe
            self.plan = Plan()  # it has the headers of the call that caused it, but is not that call
            return await self.fail("TASK_NOT_FOUND", "Task not found")
        if self.plan.subscribes and self.operation == "get":  # nothing has been made that the stream will not send
            return await self.finish(self.encode("task", self.task("working"), bare=True))
        self.note("received")
        try:
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                if self.plan.pushes:
                    await asyncio.shield(self.notify())
                if self.streaming:
                    await self.write(self.encode("task", self.task("working")))
                    for _ in range(self.plan.chunks):
                        await self.write_chunk()
                await getattr(self, self.plan.script)()
        except ConnectionError:
            self.note("abandoned")
        except asyncio.CancelledError:
            self.note("abandoned")
            raise

    async def notify(self):
        """Post each notification once, and the next only when the last is answered, as the SDKs do."""
        async with aiohttp.ClientSession() as session:
            for number in range(1, self.plan.pushes + 1):
                body = notification(self.dialect.old, PUSHED_PREFIX + self.id, number)
                self.note("posted", number=number)
                try:
                    async with session.post(self.push_config["url"], json=body) as response:
                        status = response.status
                except aiohttp.ClientError:
                    status = 0
                self.note("post_ended", number=number, status=status)

    async def answer(self):
        self.note("answered")
        await self.finish(self.ending())

    async def hold(self):
        await self.agent.released.wait()
        await self.answer()

    async def refuse(self):
        self.note("answered")
        await self.fail("CONTENT_TYPE_NOT_SUPPORTED", refusal(self.id, self.plan))

    async def hang(self):
        await asyncio.Future()

    async def endless(self):
        while True:
            await self.write_chunk()

    async def write_chunk(self):
        fields = {"taskId": self.id, "contextId": self.id, "artifact": self.next_artifact(), "append": self.sent > 1}
        await self.write(self.encode("artifactUpdate", fields))
        await asyncio.sleep(self.plan.pause)

    def next_artifact(self):
        self.sent += 1
        return self.dialect.artifact(f"{self.sent} {self.text}{' ' * self.plan.padding}")

    def task(self, state):
        return {"id": self.id, "contextId": self.id, "status": {"state": self.dialect.state(state)}}

    def ending(self):
        if self.streaming:
            fields = {"taskId": self.id, "contextId": self.id, "status": {"state": self.dialect.state("completed")}}
            return self.encode("statusUpdate", fields | ({"final": True} if self.dialect.old else {}))
        task = self.task("canceled" if self.operation == "cancel" else "completed")
        task["artifacts"] = [self.next_artifact()]
        return self.encode("task", task, bare=self.operation != "send")
