"""A pydantic-ai agent served by fasta2a. Its model repeats what it was told."""

import asyncio
import sys

import uvicorn
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.models.function import FunctionModel


async def echo(messages, info):
    await asyncio.sleep(0.2)  # like any real model, it is not done when fasta2a answers the send
    yield "echo: "
    yield "".join(messages[-1].parts[-1].content)


if __name__ == "__main__":
    port = int(sys.argv[1])
    app = agent_to_a2a(Agent(FunctionModel(stream_function=echo), name="echo"), url=f"http://127.0.0.1:{port}")
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")
