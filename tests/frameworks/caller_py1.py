"""The official Python SDK 1.x as a caller."""

from uuid import uuid4

import conversation
import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import Message, Part, Role, SendMessageRequest


def content(part):
    return conversation.data_url(part.media_type, part.raw) if part.raw else part.text


async def converse(url, stream, texts):
    async with httpx.AsyncClient(timeout=None) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        client = ClientFactory(ClientConfig(httpx_client=http, streaming=stream)).create(card)
        context_id = None
        for text in texts:
            message = Message(
                message_id=str(uuid4()), context_id=context_id, role=Role.ROLE_USER, parts=[Part(text=text)]
            )
            holders = []
            async for event in client.send_message(SendMessageRequest(message=message)):
                kind = event.WhichOneof("payload")
                if kind is None:
                    raise ValueError("The SDK yielded an empty event.")
                context_id = getattr(event, kind).context_id
                # Of these, the ones that the event does not hold are empty.
                holders += [entry for entry in event.task.history if entry.role == Role.ROLE_AGENT]
                holders += [event.task.status.message, *event.task.artifacts, event.message]
                holders += [event.status_update.status.message, event.artifact_update.artifact]
            yield [content(part) for holder in holders for part in holder.parts]


conversation.main(converse)
