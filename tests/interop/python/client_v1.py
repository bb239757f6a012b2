"""Scenario client on a2a-sdk 1.x. The SDK itself drops to 0.3 when the card offers no 1.0."""

import asyncio
import sys
import time
import uuid

import common as c
from a2a import types as t
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError
from common import check, same
from google.protobuf.json_format import MessageToDict, ParseDict


def data_part(value):
    return ParseDict({"data": value}, t.Part())


def file_part(content, filename=None):
    return t.Part(raw=content, filename=filename, media_type="application/octet-stream")


def rich_parts(details=False):
    """One part of each kind; with `details`, they also have file names and metadata."""
    metadata, blob, report = (c.PART_METADATA, "blöb.bin", "report.pdf") if details else (None, None, None)
    return [
        t.Part(text=c.TEXT, metadata=metadata),
        file_part(c.FILE_BYTES, blob),
        t.Part(url=c.FILE_URI, filename=report, media_type="application/pdf"),
        data_part(c.DATA),
    ]


def request(command, parts=(), configuration=None, **fields):
    message = t.Message(
        message_id=str(uuid.uuid4()), role=t.Role.ROLE_USER, parts=[t.Part(text=command), *parts], **fields
    )
    return t.SendMessageRequest(message=message, configuration=configuration)


def plain(parts):
    """Parts as JSON values, with empty metadata counted as absent."""
    return [{k: v for k, v in MessageToDict(p).items() if (k, v) != ("metadata", {})} for p in parts]


def state(holder):
    return t.TaskState.Name(holder.status.state).removeprefix("TASK_STATE_")


def label(event):
    """'task', 'message', 'artifact_update' or the state of a status update."""
    kind = event.WhichOneof("payload")
    return state(event.status_update) if kind == "status_update" else kind


async def expect_error(error_class, awaitable):
    try:
        await awaitable
    except error_class:
        return
    raise AssertionError(f"expected {error_class.__name__}, got success")


async def collect(stream):
    return [event async for event in stream]


class Suite:
    SCENARIOS = (
        "card", "reply", "task", "part_details", "file_bytes", "fail", "stream", "multi_turn", "get_history",
        "cancel", "subscribe", "push_set_get", "push_list", "push_delete", "extended_card", "list_tasks",
        "not_found", "not_cancelable",
    )  # fmt: skip
    EXTRA = (
        "card_security", "stream_reply", "stream_ask", "stream_append", "stream_error", "subscribe_snapshot",
        "history_zero", "data_values", "push_get_by_id", "push_delivery",
    )  # fmt: skip

    def __init__(self, args, http, webhook):
        self.args, self.http = args, http
        self.webhook_url, self.deliveries = webhook

    async def connect(self):
        self.agent_card = await A2ACardResolver(self.http, self.args.url).get_agent_card()
        self.unary, self.streaming = (
            ClientFactory(
                ClientConfig(
                    streaming=streaming,
                    httpx_client=self.http,
                    grpc_channel_factory=c.channel_factory(self.args),
                    supported_protocol_bindings=[c.BINDINGS[self.args.binding]],
                )
            ).create(self.agent_card)
            for streaming in (False, True)
        )

    async def send(self, req, expect="task"):
        (event,) = await collect(self.unary.send_message(req))
        same(event.WhichOneof("payload"), expect, "result type")
        return getattr(event, expect)

    async def start_slow(self):
        started = time.monotonic()
        task = await self.send(request("slow", configuration={"return_immediately": True}))
        check(time.monotonic() - started < 5, "non-blocking send blocked")
        check(state(task) in ("SUBMITTED", "WORKING"), f"unexpected state {state(task)}")
        return task

    async def two_turns(self):
        first = await self.send(request("ask"))
        return first, await self.send(request("blue", task_id=first.id, context_id=first.context_id))

    async def add_push_config(self, task, config_id, authenticated=True):
        authentication = t.AuthenticationInfo(scheme="Bearer", credentials="not-a-secret")
        config = t.TaskPushNotificationConfig(
            task_id=task.id,
            id=config_id,
            url=self.webhook_url,
            token="token-1",
            authentication=authentication if authenticated else None,
        )
        created = await self.unary.create_task_push_notification_config(config)
        same(MessageToDict(created), MessageToDict(config), "created config")
        return config

    async def push_config_ids(self, task):
        req = t.ListTaskPushNotificationConfigsRequest(task_id=task.id)
        return sorted(x.id for x in (await self.unary.list_task_push_notification_configs(req)).configs)

    async def card(self):
        interfaces = self.agent_card.supported_interfaces
        c.check_endpoints(self.args, [i.url for i in interfaces])
        return ", ".join(f"{i.protocol_binding} {i.protocol_version}" for i in interfaces)

    async def reply(self, details=False):
        req = request("reply", rich_parts(details), metadata=c.METADATA)
        message = await self.send(req, expect="message")
        same(message.role, t.Role.ROLE_AGENT, "role")
        same(plain(message.parts), plain(req.message.parts), "parts")
        same(MessageToDict(message.metadata), c.METADATA, "metadata")

    async def task(self, details=False):
        req = request("task", rich_parts(details))
        task = await self.send(req)
        same(state(task), "COMPLETED", "state")
        same([plain(a.parts) for a in task.artifacts], [plain(req.message.parts)], "artifacts")

    async def part_details(self):
        await self.reply(details=True)
        await self.task(details=True)

    async def file_bytes(self):
        message = await self.send(request("digest", [file_part(c.FILE_BYTES)]), expect="message")
        digest, file = message.parts
        same((digest.text, file.raw), (c.digest(c.FILE_BYTES), c.AGENT_FILE), "digest at the agent, and its own file")

    async def fail(self):
        same(state(await self.send(request("fail"))), "FAILED", "state")

    async def stream(self):
        events = await collect(self.streaming.send_message(request("stream")))
        same([label(e) for e in events], ["task", "WORKING", *["artifact_update"] * 3, "COMPLETED"], "events")
        chunks = [e.artifact_update for e in events[2:5]]
        same([(u.append, u.last_chunk) for u in chunks], [(False, False), (True, False), (True, True)], "flags")
        same({u.task_id for u in chunks}, {events[0].task.id}, "task ids")
        stored = await self.unary.get_task(t.GetTaskRequest(id=events[0].task.id))
        streamed = plain(p for u in chunks for p in u.artifact.parts)
        same([plain(a.parts) for a in stored.artifacts], [streamed], "stored artifact")

    async def multi_turn(self):
        first, second = await self.two_turns()
        same((state(first), state(second)), ("INPUT_REQUIRED", "COMPLETED"), "states")
        same((second.id, second.context_id), (first.id, first.context_id), "ids")

    async def get_history(self):
        _, task = await self.two_turns()
        full = await self.unary.get_task(t.GetTaskRequest(id=task.id, history_length=50))
        last = await self.unary.get_task(t.GetTaskRequest(id=task.id, history_length=1))
        check(len(full.history) >= 2, f"history has {len(full.history)} messages")
        same([m.message_id for m in last.history], [full.history[-1].message_id], "historyLength=1")

    async def cancel(self):
        task = await self.start_slow()
        same(state(await self.unary.cancel_task(t.CancelTaskRequest(id=task.id))), "CANCELED", "cancel")
        same(state(await self.unary.get_task(t.GetTaskRequest(id=task.id))), "CANCELED", "get")

    async def watch_then_cancel(self):
        task, labels = await self.start_slow(), []
        async for event in self.streaming.subscribe(t.SubscribeToTaskRequest(id=task.id)):
            labels.append(label(event))
            if labels[-1] == "WORKING" and labels.count("WORKING") == 2:
                await self.unary.cancel_task(t.CancelTaskRequest(id=task.id))
        return labels

    async def subscribe(self):
        labels = await self.watch_then_cancel()
        same(labels[-1:], ["CANCELED"], f"last of {labels}")

    async def push_set_get(self, ids=("a",)):
        task = await self.send(request("ask"))
        for config in [await self.add_push_config(task, name) for name in ids]:
            req = t.GetTaskPushNotificationConfigRequest(task_id=task.id, id=config.id)
            fetched = await self.unary.get_task_push_notification_config(req)
            same(MessageToDict(fetched), MessageToDict(config), "fetched config")

    async def push_list(self):
        task = await self.send(request("ask"))
        for name in ("a", "b"):
            await self.add_push_config(task, name)
        same(await self.push_config_ids(task), ["a", "b"], "listed")

    async def push_delete(self):
        task = await self.send(request("ask"))
        for name in ("a", "b"):
            await self.add_push_config(task, name)
        req = t.DeleteTaskPushNotificationConfigRequest(task_id=task.id, id="a")
        await self.unary.delete_task_push_notification_config(req)
        same(await self.push_config_ids(task), ["b"], "listed after delete")

    async def extended_card(self):
        card = await self.unary.get_extended_agent_card(t.GetExtendedAgentCardRequest())
        check(len(card.skills) > len(self.agent_card.skills), "extended card has no extra skill")
        check(card.supported_interfaces, "extended card has no interfaces")
        c.check_endpoints(self.args, [i.url for i in card.supported_interfaces])

    async def list_tasks(self):
        context_id = str(uuid.uuid4())
        ids = [(await self.send(request("task", context_id=context_id))).id for _ in range(2)]
        req = t.ListTasksRequest(context_id=context_id, page_size=1)
        first = await self.unary.list_tasks(req)
        req.page_token = first.next_page_token
        second = await self.unary.list_tasks(req)
        same(sorted(x.id for x in [*first.tasks, *second.tasks]), sorted(ids), "task ids")
        same((first.total_size, second.next_page_token), (2, ""), "total size and last token")

    async def not_found(self):
        await expect_error(TaskNotFoundError, self.unary.get_task(t.GetTaskRequest(id=c.MISSING_TASK)))

    async def not_cancelable(self):
        task = await self.send(request("task"))
        await expect_error(TaskNotCancelableError, self.unary.cancel_task(t.CancelTaskRequest(id=task.id)))

    async def card_security(self):
        async with c.http_client(self.args.secured_url) as http:
            card = await A2ACardResolver(http, self.args.secured_url).get_agent_card()
        read = t.AgentCard(security_requirements=card.security_requirements, security_schemes=card.security_schemes)
        same(MessageToDict(read), MessageToDict(ParseDict(c.SECURITY_V1, t.AgentCard())), "security")

    async def stream_reply(self):
        req = request("reply", rich_parts())
        (event,) = await collect(self.streaming.send_message(req))
        same(plain(event.message.parts), plain(req.message.parts), "parts")

    async def stream_ask(self):
        events = await collect(self.streaming.send_message(request("ask")))
        same(label(events[-1]), "INPUT_REQUIRED", "last event")
        events = await collect(self.streaming.send_message(request("blue", task_id=events[0].task.id)))
        same(label(events[-1]), "COMPLETED", "last event of the follow-up")

    async def stream_append(self):
        task = await self.send(request("draft"))
        events = await collect(self.streaming.send_message(request("more", task_id=task.id)))
        same([e.artifact_update.append for e in events if label(e) == "artifact_update"], [True, True], "append")
        stored = await self.unary.get_task(t.GetTaskRequest(id=task.id))
        same([[part.text for part in a.parts] for a in stored.artifacts], [c.CHUNKS], "stored artifact")

    async def stream_error(self):
        stream = self.streaming.subscribe(t.SubscribeToTaskRequest(id=c.MISSING_TASK))
        await expect_error(TaskNotFoundError, collect(stream))

    async def subscribe_snapshot(self):
        same((await self.watch_then_cancel())[:1], ["task"], "first event")

    async def history_zero(self):
        _, task = await self.two_turns()
        task = await self.unary.get_task(t.GetTaskRequest(id=task.id, history_length=0))
        same(len(task.history), 0, "history length")

    async def data_values(self):
        req = request("reply", [data_part(value) for value in ([1, "a"], "text", 0, False, None)])
        same(plain((await self.send(req, expect="message")).parts), plain(req.message.parts), "parts")

    async def push_get_by_id(self):
        await self.push_set_get(ids=("a", "b"))

    async def push_delivery(self):
        def completed(body):
            event = ParseDict(body, t.StreamResponse())
            check(event.WhichOneof("payload"), "the notification is empty")
            return label(event) == "COMPLETED" or state(event.task) == "COMPLETED"

        task = await self.send(request("ask"))
        # The JS 1 agent sends the token only when there is no authentication.
        await self.add_push_config(task, "a", authenticated=False)
        await self.send(request("blue", task_id=task.id, context_id=task.context_id))
        await c.expect_completion(self.deliveries, completed)


if __name__ == "__main__":
    sys.exit(asyncio.run(c.run(Suite, c.client_args())))
