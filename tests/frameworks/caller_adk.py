"""Google ADK's RemoteA2aAgent as a caller."""

import conversation
import httpx
from a2a.client import ClientConfig, ClientFactory
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner


def content(part):
    return conversation.data_url(part.inline_data.mime_type, part.inline_data.data) if part.inline_data else part.text


async def converse(url, stream, texts):
    async with httpx.AsyncClient(timeout=None) as http:
        factory = ClientFactory(ClientConfig(httpx_client=http, streaming=stream))
        runner = InMemoryRunner(
            RemoteA2aAgent("remote", f"{url}.well-known/agent-card.json", a2a_client_factory=factory)
        )
        for text in texts:
            contents = []
            for event in await runner.run_debug(text, quiet=True):
                if event.error_message:
                    raise RuntimeError(event.error_message)
                if event.content and event.content.parts:
                    contents += map(content, event.content.parts)
            yield contents


conversation.main(converse)
