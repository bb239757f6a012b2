"""Agno's RemoteAgent as a caller. The second argument is its protocol mode, `rest` or `json-rpc`."""

import sys

import conversation
from agno.agent import RemoteAgent


async def converse(url, stream, texts):
    agent = RemoteAgent(url, agent_id="remote", protocol="a2a", a2a_protocol=sys.argv[2])
    session_id = None
    for text in texts:
        run = agent.arun(text, stream=stream, session_id=session_id)
        outputs = [event async for event in run] if stream else [await run]
        session_id = outputs[-1].session_id
        if not session_id:
            raise RuntimeError("No task arrived. Agno reads a JSON-RPC error as an empty answer.")
        yield [output.content for output in outputs if output.content]


conversation.main(converse)
