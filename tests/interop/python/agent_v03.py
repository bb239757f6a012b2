"""Test agent on a2a-sdk 0.3.x, on one binding. With --binding jsonrpc it also runs on 0.2.16."""

import asyncio
import base64
import uuid
from functools import partial

import httpx
from a2a import types as t
from a2a.server import apps
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.utils.errors import ServerError
from common import AGENT_FILE, BINDINGS, CHUNKS, SECURITY_V03, SLOW_INTERVAL, SLOW_UPDATES, agent_args, digest, serve
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route


def text_part(text):
    return t.Part(root=t.TextPart(text=text))


def digest_parts(parts):
    files = [part.root.file for part in parts if part.root.kind == "file"]
    received = b"".join(base64.b64decode(file.bytes) for file in files if isinstance(file, t.FileWithBytes))
    own = t.FileWithBytes(bytes=base64.b64encode(AGENT_FILE).decode(), mime_type="application/octet-stream")
    return [text_part(digest(received)), t.Part(root=t.FilePart(file=own))]


class Executor(AgentExecutor):
    def __init__(self):
        self.slow_tasks = {}

    async def execute(self, context, event_queue):
        print("received a message", flush=True)  # counted by test_validator.py
        message = context.message
        command = next((part.root.text for part in message.parts if part.root.kind == "text"), "")
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)

        def say(text):
            return updater.new_agent_message([text_part(text)])

        async def add_chunks(*numbers):
            for n in numbers:
                last = n == len(CHUNKS) - 1
                await updater.add_artifact([text_part(CHUNKS[n])], "chunks", append=n > 0, last_chunk=last)

        if context.current_task:
            command = "more" if command == "more" else "task"  # Any follow-up completes the task.
        elif command in ("reply", "digest"):
            await event_queue.enqueue_event(
                t.Message(
                    message_id=str(uuid.uuid4()),
                    context_id=context.context_id,
                    role=t.Role.agent,
                    parts=message.parts if command == "reply" else digest_parts(message.parts),
                    metadata=message.metadata or None,
                )
            )
            return
        else:
            await event_queue.enqueue_event(
                t.Task(
                    id=context.task_id,
                    context_id=context.context_id,
                    status=t.TaskStatus(state=t.TaskState.submitted),
                    history=[message],
                )
            )

        if command == "ask":
            await updater.requires_input(say("Which one?"), final=True)
        elif command == "fail":
            await updater.failed(say("Failed on request."))
        elif command == "stream":
            await updater.start_work()
            await add_chunks(0, 1, 2)
            await updater.complete()
        elif command == "draft":
            await add_chunks(0)
            await updater.requires_input(say("Which one?"), final=True)
        elif command == "more":
            await add_chunks(1, 2)
            await updater.complete()
        elif command == "slow":
            self.slow_tasks[context.task_id] = updater
            for _ in range(SLOW_UPDATES):
                await updater.start_work()
                await asyncio.sleep(SLOW_INTERVAL)
            del self.slow_tasks[context.task_id]
            await updater.complete()
        else:
            await updater.add_artifact(message.parts, "echo", name="echo")
            await updater.complete()

    async def cancel(self, context, event_queue):
        if context.current_task.status.state == t.TaskState.completed:
            raise ServerError(t.TaskNotCancelableError())  # SDK 0.2 leaves this check to the agent
        # The SDK hands cancel() a private queue that open streams never see,
        # so a running task is cancelled on the queue it was started with.
        updater = self.slow_tasks.pop(context.task_id, None)
        await (updater or TaskUpdater(event_queue, context.task_id, context.context_id)).cancel()


def make_card(url, binding, skills, **security):
    return t.AgentCard(
        name="python-v03",
        description="Interop test agent",
        version="1.0.0",
        url=url,
        preferred_transport=BINDINGS[binding],
        capabilities=t.AgentCapabilities(streaming=True, push_notifications=True),
        supports_authenticated_extended_card=True,
        default_input_modes=["*/*"],
        default_output_modes=["*/*"],
        skills=[t.AgentSkill(id=s, name=s, description=s, tags=["test"]) for s in skills],
        **security,
    )


def make_app(binding, url, grpc_server):
    push_store = InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        agent_executor=Executor(),
        task_store=InMemoryTaskStore(),
        push_config_store=push_store,
        push_sender=BasePushNotificationSender(httpx.AsyncClient(trust_env=False), push_store),
    )
    if grpc_server:
        # SDK 0.2 is installed without gRPC.
        from a2a.grpc.a2a_pb2_grpc import add_A2AServiceServicer_to_server
        from a2a.server.request_handlers import GrpcHandler

        # This handler has one card, which it gives as the extended one.
        servicer = GrpcHandler(make_card(url, binding, ["echo", "extended"]), handler)
        add_A2AServiceServicer_to_server(servicer, grpc_server)

    def build(**security):
        if grpc_server:
            card = make_card(url, binding, ["echo"], **security).model_dump(mode="json", exclude_none=True)
            return Starlette(routes=[Route("/.well-known/agent-card.json", JSONResponse(card))])
        application = apps.A2AStarletteApplication if binding == "jsonrpc" else apps.A2ARESTFastAPIApplication
        return application(
            agent_card=make_card(url, binding, ["echo"], **security),
            http_handler=handler,
            extended_agent_card=make_card(url, binding, ["echo", "extended"]),
        ).build()

    app = build()
    app.mount("/secured", build(**SECURITY_V03))
    return app


if __name__ == "__main__":
    args = agent_args()
    serve(args, partial(make_app, args.binding))
