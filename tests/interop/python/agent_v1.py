"""Test agent on a2a-sdk 1.x. Speaks A2A 1.0 only, on one binding."""

import asyncio
import uuid
from functools import partial

import httpx
from a2a import types as t
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from common import AGENT_FILE, BINDINGS, CHUNKS, SECURITY_V1, SLOW_INTERVAL, SLOW_UPDATES, agent_args, digest, serve
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette
from starlette.routing import Mount


def digest_parts(parts):
    received = b"".join(part.raw for part in parts)
    return [t.Part(text=digest(received)), t.Part(raw=AGENT_FILE, media_type="application/octet-stream")]


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        print("received a message", flush=True)  # counted by test_validator.py
        message = context.message
        parts = list(message.parts)
        command = next((part.text for part in parts if part.HasField("text")), "")
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)

        def say(text):
            return updater.new_agent_message([t.Part(text=text)])

        async def add_chunks(*numbers):
            for n in numbers:
                last = n == len(CHUNKS) - 1
                await updater.add_artifact([t.Part(text=CHUNKS[n])], "chunks", append=n > 0, last_chunk=last)

        if context.current_task:
            command = "more" if command == "more" else "task"  # Any follow-up completes the task.
        elif command in ("reply", "digest"):
            await event_queue.enqueue_event(
                t.Message(
                    message_id=str(uuid.uuid4()),
                    context_id=context.context_id,
                    role=t.Role.ROLE_AGENT,
                    parts=parts if command == "reply" else digest_parts(parts),
                    metadata=message.metadata if message.HasField("metadata") else None,
                )
            )
            return
        else:
            await event_queue.enqueue_event(
                t.Task(
                    id=context.task_id,
                    context_id=context.context_id,
                    status=t.TaskStatus(state=t.TaskState.TASK_STATE_SUBMITTED),
                    history=[message],
                )
            )

        if command == "ask":
            await updater.requires_input(say("Which one?"))
        elif command == "fail":
            await updater.failed(say("Failed on request."))
        elif command == "stream":
            await updater.start_work()
            await add_chunks(0, 1, 2)
            await updater.complete()
        elif command == "draft":
            await add_chunks(0)
            await updater.requires_input(say("Which one?"))
        elif command == "more":
            await add_chunks(1, 2)
            await updater.complete()
        elif command == "slow":
            for _ in range(SLOW_UPDATES):
                await updater.start_work()
                await asyncio.sleep(SLOW_INTERVAL)
            await updater.complete()
        else:
            await updater.add_artifact(parts, "echo", name="echo")
            await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def make_card(url, binding, skills):
    return t.AgentCard(
        name="python-v1",
        description="Interop test agent",
        version="1.0.0",
        supported_interfaces=[t.AgentInterface(url=url, protocol_binding=BINDINGS[binding], protocol_version="1.0")],
        capabilities=t.AgentCapabilities(streaming=True, push_notifications=True, extended_agent_card=True),
        default_input_modes=["*/*"],
        default_output_modes=["*/*"],
        skills=[t.AgentSkill(id=s, name=s, description=s, tags=["test"]) for s in skills],
    )


def make_app(binding, url, grpc_server):
    card = make_card(url, binding, ["echo"])
    push_store = InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        agent_executor=Executor(),
        task_store=InMemoryTaskStore(),
        agent_card=card,
        extended_agent_card=make_card(url, binding, ["echo", "extended"]),
        push_config_store=push_store,
        push_sender=BasePushNotificationSender(httpx.AsyncClient(trust_env=False), push_store),
    )
    routes = []
    if grpc_server:
        add_A2AServiceServicer_to_server(GrpcHandler(handler), grpc_server)
    else:
        routes = create_jsonrpc_routes(handler, "/") if binding == "jsonrpc" else create_rest_routes(handler)
    secured = create_agent_card_routes(ParseDict(SECURITY_V1, make_card(url, binding, ["echo"])))
    return Starlette(routes=[*create_agent_card_routes(card), Mount("/secured", routes=secured), *routes])


if __name__ == "__main__":
    args = agent_args()
    serve(args, partial(make_app, args.binding))
