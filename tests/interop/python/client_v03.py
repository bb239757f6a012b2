"""Scenario client on a2a-sdk 0.3.x.

That SDK's client has no calls to list or delete push configs, so those two are
sent by hand and their answers are parsed with the SDK's own types.
"""

import asyncio
import base64
import sys
import time
import uuid

import common as c
import grpc
from a2a import types as t
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.client.errors import A2AClientHTTPError, A2AClientJSONRPCError
from a2a.grpc import a2a_pb2, a2a_pb2_grpc
from common import check, same
from google.protobuf.json_format import ParseDict

# The SDK's own server tells an error by its class name, and the other servers by the status.
GRPC_ERRORS = {-32001: ("TaskNotFoundError", "NOT_FOUND"), -32002: ("TaskNotCancelableError", "FAILED_PRECONDITION")}


def file_part(content, name=None):
    encoded = base64.b64encode(content).decode()
    return t.FilePart(file=t.FileWithBytes(bytes=encoded, name=name, mime_type="application/octet-stream"))


def rich_parts(details=False):
    """One part of each kind; with `details`, they also have file names and metadata."""
    metadata, blob, report = (c.PART_METADATA, "blöb.bin", "report.pdf") if details else (None, None, None)
    return [
        t.TextPart(text=c.TEXT, metadata=metadata),
        file_part(c.FILE_BYTES, blob),
        t.FilePart(file=t.FileWithUri(uri=c.FILE_URI, name=report, mime_type="application/pdf")),
        t.DataPart(data=c.DATA),
    ]


def message(command, parts=(), **fields):
    parts = [t.Part(root=part) for part in (t.TextPart(text=command), *parts)]
    return t.Message(message_id=str(uuid.uuid4()), role=t.Role.user, parts=parts, **fields)


def dump(model):
    return model.model_dump(mode="json", exclude_none=True)


def plain(parts):
    """Parts as JSON values, with empty metadata counted as absent."""
    return [{k: v for k, v in dump(p).items() if (k, v) != ("metadata", {})} for p in parts]


def state(holder):
    return holder.status.state.value


def label(event):
    """'task', 'message', 'artifact-update' or the state of a status update."""
    return state(event) if event.kind == "status-update" else event.kind


async def wire_events(stream):
    """Undo the SDK's (task, update) pairing; copy, because it keeps editing what it yields."""
    async for item in stream:
        event = item if isinstance(item, t.Message) else item[1] or item[0]
        yield event.model_copy(deep=True)


async def collect(stream):
    return [event async for event in wire_events(stream)]


class Suite:
    SCENARIOS = (
        "card", "reply", "task", "part_details", "file_bytes", "fail", "stream", "multi_turn", "get_history",
        "cancel", "subscribe", "push_set_get", "push_list", "push_delete", "extended_card",
        "not_found", "not_cancelable",
    )  # fmt: skip
    EXTRA = (
        "card_security", "stream_reply", "stream_ask", "stream_append", "stream_error", "push_get_by_id",
        "push_delivery",
    )  # fmt: skip

    def __init__(self, args, http, webhook):
        self.args, self.http = args, http
        self.webhook_url, self.deliveries = webhook
        self.rest = args.binding == "rest"

    async def connect(self):
        binding = c.BINDINGS[self.args.binding]
        card = self.agent_card = await A2ACardResolver(self.http, self.args.url).get_agent_card()
        if self.args.grpc_agent:  # The served card does not list gRPC 0.3 for an agent that has to be named.
            card.url, card.preferred_transport, card.additional_interfaces = self.args.grpc_address, binding, None
        channel = c.channel_factory(self.args)
        transport = {"httpx_client": self.http, "grpc_channel_factory": channel, "supported_transports": [binding]}
        self.unary, self.streaming, self.polling = (
            ClientFactory(ClientConfig(**transport, **mode)).create(card)
            for mode in ({"streaming": False}, {"streaming": True}, {"streaming": False, "polling": True})
        )
        self.endpoint = self.endpoints(card)[binding]
        self.stub = channel and a2a_pb2_grpc.A2AServiceStub(channel(self.endpoint))

    @staticmethod
    def endpoints(card):
        others = {i.transport: i.url for i in card.additional_interfaces or []}
        return {card.preferred_transport or "JSONRPC": card.url, **others}

    async def send(self, msg, expect="task", client=None):
        (event,) = await collect((client or self.unary).send_message(msg))
        same(event.kind, expect, "result type")
        return event

    async def start_slow(self):
        started = time.monotonic()
        task = await self.send(message("slow"), client=self.polling)
        check(time.monotonic() - started < 5, "non-blocking send blocked")
        check(state(task) in ("submitted", "working"), f"unexpected state {state(task)}")
        return task

    async def two_turns(self):
        first = await self.send(message("ask"))
        return first, await self.send(message("blue", task_id=first.id, context_id=first.context_id))

    async def expect_error(self, code, status, awaitable):
        """This SDK gives a code over JSON-RPC, only the HTTP status over REST, and the raw error over gRPC."""
        try:
            await awaitable
        except A2AClientJSONRPCError as error:
            same(error.error.code, code, "error code")
        except grpc.aio.AioRpcError as error:
            class_name, status_name = GRPC_ERRORS[code]
            if error.code().name != status_name and not error.details().startswith(f"{class_name}: "):
                raise
        except A2AClientHTTPError as error:
            if not self.rest or error.status_code != status:
                raise
        else:
            raise AssertionError("expected an error, got success")

    async def add_push_config(self, task, config_id, authenticated=True):
        authentication = t.PushNotificationAuthenticationInfo(schemes=["Bearer"], credentials="not-a-secret")
        config = t.TaskPushNotificationConfig(
            task_id=task.id,
            push_notification_config=t.PushNotificationConfig(
                id=config_id,
                url=self.webhook_url,
                token="token-1",
                authentication=authentication if authenticated else None,
            ),
        )
        same(dump(await self.unary.set_task_callback(config)), dump(config), "created config")
        return config

    async def rpc(self, request, response_class):
        response = await self.http.post(self.endpoint, json=dump(request))
        return response_class.model_validate(response.raise_for_status().json()).result

    def push_url(self, task):
        return f"{self.endpoint.rstrip('/')}/v1/tasks/{task.id}/pushNotificationConfigs"

    async def push_config_ids(self, task):
        if self.rest:
            body = (await self.http.get(self.push_url(task))).raise_for_status().json()
            configs = ParseDict(body, a2a_pb2.ListTaskPushNotificationConfigResponse()).configs
        elif self.stub:
            request = a2a_pb2.ListTaskPushNotificationConfigRequest(parent=f"tasks/{task.id}")
            configs = (await self.stub.ListTaskPushNotificationConfig(request)).configs
        else:
            request = t.ListTaskPushNotificationConfigRequest(id=1, params={"id": task.id})
            configs = await self.rpc(request, t.ListTaskPushNotificationConfigSuccessResponse)
        return sorted(x.push_notification_config.id for x in configs)

    async def card(self):
        endpoints = self.endpoints(self.agent_card)
        c.check_endpoints(self.args, [self.agent_card.url, *endpoints.values()])
        return ", ".join(f"{name} {self.agent_card.protocol_version}" for name in endpoints)

    async def reply(self, details=False):
        sent = message("reply", rich_parts(details), metadata=c.METADATA)
        reply = await self.send(sent, expect="message")
        same(reply.role, t.Role.agent, "role")
        same(plain(reply.parts), plain(sent.parts), "parts")
        same(reply.metadata, c.METADATA, "metadata")

    async def task(self, details=False):
        sent = message("task", rich_parts(details))
        task = await self.send(sent)
        same(state(task), "completed", "state")
        same([plain(a.parts) for a in task.artifacts or []], [plain(sent.parts)], "artifacts")

    async def part_details(self):
        await self.reply(details=True)
        await self.task(details=True)

    async def file_bytes(self):
        reply = await self.send(message("digest", [file_part(c.FILE_BYTES)]), expect="message")
        digest, file = (part.root for part in reply.parts)
        received = (digest.text, base64.b64decode(file.file.bytes))
        same(received, (c.digest(c.FILE_BYTES), c.AGENT_FILE), "digest at the agent, and its own file")

    async def fail(self):
        same(state(await self.send(message("fail"))), "failed", "state")

    async def stream(self):
        events = await collect(self.streaming.send_message(message("stream")))
        same([label(e) for e in events], ["task", "working", *["artifact-update"] * 3, "completed"], "events")
        same((events[1].final, events[-1].final), (False, True), "final")
        chunks = events[2:5]
        flags = [(bool(u.append), bool(u.last_chunk)) for u in chunks]
        same(flags, [(False, False), (True, False), (True, True)], "flags")
        same({u.task_id for u in chunks}, {events[0].id}, "task ids")
        stored = await self.unary.get_task(t.TaskQueryParams(id=events[0].id))
        streamed = plain(p for u in chunks for p in u.artifact.parts)
        same([plain(a.parts) for a in stored.artifacts or []], [streamed], "stored artifact")

    async def multi_turn(self):
        first, second = await self.two_turns()
        same((state(first), state(second)), ("input-required", "completed"), "states")
        same((second.id, second.context_id), (first.id, first.context_id), "ids")

    async def get_history(self):
        _, task = await self.two_turns()
        full = (await self.unary.get_task(t.TaskQueryParams(id=task.id, history_length=50))).history or []
        last = (await self.unary.get_task(t.TaskQueryParams(id=task.id, history_length=1))).history or []
        check(len(full) >= 2, f"history has {len(full)} messages")
        same([m.message_id for m in last], [full[-1].message_id], "historyLength=1")

    async def cancel(self):
        task = await self.start_slow()
        same(state(await self.unary.cancel_task(t.TaskIdParams(id=task.id))), "canceled", "cancel")
        same(state(await self.unary.get_task(t.TaskQueryParams(id=task.id))), "canceled", "get")

    async def subscribe(self):
        task, labels = await self.start_slow(), []
        async for event in wire_events(self.streaming.resubscribe(t.TaskIdParams(id=task.id))):
            labels.append(label(event))
            if labels[-1] == "working" and labels.count("working") == 2:
                await self.unary.cancel_task(t.TaskIdParams(id=task.id))
        same(labels[-1:], ["canceled"], f"last of {labels}")

    async def push_set_get(self, ids=("a",)):
        task = await self.send(message("ask"))
        for config in [await self.add_push_config(task, name) for name in ids]:
            params = t.GetTaskPushNotificationConfigParams(
                id=task.id, push_notification_config_id=config.push_notification_config.id
            )
            same(dump(await self.unary.get_task_callback(params)), dump(config), "fetched config")

    async def push_list(self):
        task = await self.send(message("ask"))
        for name in ("a", "b"):
            await self.add_push_config(task, name)
        same(await self.push_config_ids(task), ["a", "b"], "listed")

    async def push_delete(self):
        task = await self.send(message("ask"))
        for name in ("a", "b"):
            await self.add_push_config(task, name)
        if self.rest:
            (await self.http.delete(f"{self.push_url(task)}/a")).raise_for_status()
        elif self.stub:
            name = f"tasks/{task.id}/pushNotificationConfigs/a"
            await self.stub.DeleteTaskPushNotificationConfig(a2a_pb2.DeleteTaskPushNotificationConfigRequest(name=name))
        else:
            params = {"id": task.id, "pushNotificationConfigId": "a"}
            request = t.DeleteTaskPushNotificationConfigRequest(id=1, params=params)
            await self.rpc(request, t.DeleteTaskPushNotificationConfigSuccessResponse)
        same(await self.push_config_ids(task), ["b"], "listed after delete")

    async def extended_card(self):
        card = await self.unary.get_card()
        check(len(card.skills) > len(self.agent_card.skills), "extended card has no extra skill")
        c.check_endpoints(self.args, [card.url, *self.endpoints(card).values()])

    async def not_found(self):
        await self.expect_error(-32001, 404, self.unary.get_task(t.TaskQueryParams(id=c.MISSING_TASK)))

    async def not_cancelable(self):
        task = await self.send(message("task"))
        await self.expect_error(-32002, 409, self.unary.cancel_task(t.TaskIdParams(id=task.id)))

    async def card_security(self):
        async with c.http_client(self.args.secured_url) as http:
            card = dump(await A2ACardResolver(http, self.args.secured_url).get_agent_card())
        same({field: card.get(field) for field in c.SECURITY_V03}, c.SECURITY_V03, "security")

    async def stream_reply(self):
        sent = message("reply", rich_parts())
        (event,) = await collect(self.streaming.send_message(sent))
        same(plain(event.parts), plain(sent.parts), "parts")

    async def stream_ask(self):
        events = await collect(self.streaming.send_message(message("ask")))
        same((label(events[-1]), events[-1].final), ("input-required", True), "last event")
        events = await collect(self.streaming.send_message(message("blue", task_id=events[0].id)))
        same(label(events[-1]), "completed", "last event of the follow-up")

    async def stream_append(self):
        task = await self.send(message("draft"))
        events = await collect(self.streaming.send_message(message("more", task_id=task.id)))
        same([e.append for e in events if label(e) == "artifact-update"], [True, True], "append")
        stored = await self.unary.get_task(t.TaskQueryParams(id=task.id))
        same([[part.root.text for part in a.parts] for a in stored.artifacts or []], [c.CHUNKS], "stored artifact")

    async def stream_error(self):
        stream = self.streaming.send_message(message("task", task_id=c.MISSING_TASK))
        await self.expect_error(-32001, 404, collect(stream))

    async def push_get_by_id(self):
        await self.push_set_get(ids=("a", "b"))

    async def push_delivery(self):
        def completed(body):
            same(body.get("kind"), "task", "kind of notification")
            return state(t.Task.model_validate(body)) == "completed"

        task = await self.send(message("ask"))
        # The JS 1 agent sends the token only when there is no authentication.
        await self.add_push_config(task, "a", authenticated=False)
        await self.send(message("blue", task_id=task.id, context_id=task.context_id))
        await c.expect_completion(self.deliveries, completed)


if __name__ == "__main__":
    sys.exit(asyncio.run(c.run(Suite, c.client_args())))
