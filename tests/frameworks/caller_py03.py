"""The official Python SDK 0.3 as a caller."""

import base64

import conversation
import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory, create_text_message_object
from a2a.types import Role


def content(part):
    if part.kind == "file":
        return conversation.data_url(part.file.mime_type, base64.b64decode(part.file.bytes))
    return part.text


def holders(event):
    """Return the agent's messages and artifacts in an event."""
    match event.kind:
        case "task":
            history = [entry for entry in event.history or [] if entry.role == Role.agent]
            return [*history, event.status.message, *(event.artifacts or [])]
        case "status-update":
            return [event.status.message]
        case "artifact-update":
            return [event.artifact]
    return [event]


async def converse(url, stream, texts):
    async with httpx.AsyncClient(timeout=None) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        client = ClientFactory(ClientConfig(httpx_client=http, streaming=stream)).create(card)
        context_id = None
        for text in texts:
            message = create_text_message_object(content=text)
            message.context_id = context_id
            contents = []
            async for item in client.send_message(message):
                # The SDK yields a message, or the task so far with the update that led to it, if any.
                event = (item[1] or item[0]) if isinstance(item, tuple) else item
                context_id = event.context_id
                contents += [content(part.root) for holder in holders(event) if holder for part in holder.parts]
            yield contents


conversation.main(converse)
