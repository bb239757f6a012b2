"""Microsoft Agent Framework's A2AAgent as a caller. It gets a URL for sends, and the card that it needs for streams."""

import conversation
import httpx
from a2a.client import A2ACardResolver
from agent_framework.a2a import A2AAgent


async def converse(url, stream, texts):
    async with httpx.AsyncClient(timeout=None) as http:
        target = {"agent_card": await A2ACardResolver(http, url).get_agent_card()} if stream else {"url": url}
        agent = A2AAgent(**target, http_client=http)
        session = agent.create_session()
        for text in texts:
            run = agent.run(text, stream=stream, session=session)
            response = await (run.get_final_response() if stream else run)
            yield [content.uri or content.text for message in response.messages for content in message.contents]


conversation.main(converse)
