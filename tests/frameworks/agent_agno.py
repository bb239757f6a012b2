"""An Agno agent behind the A2A interface of AgentOS. Its model repeats all that it was told in the session."""

import sys

import uvicorn
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.os import AgentOS


def chunks(messages):
    return "echo: ", " ".join(message.content for message in messages if message.role == "user")


class Echo(Model):
    async def ainvoke(self, messages, **options):
        return ModelResponse(role="assistant", content="".join(chunks(messages)))

    async def ainvoke_stream(self, messages, **options):
        for text in chunks(messages):
            yield ModelResponse(role="assistant", content=text)

    # Agno declares these abstract, but its server calls none of them.
    invoke = invoke_stream = _parse_provider_response = _parse_provider_response_delta = None


if __name__ == "__main__":
    agent = Agent(
        id="echo", name="echo", model=Echo(id="echo"), db=InMemoryDb(), add_history_to_context=True, telemetry=False
    )
    app = AgentOS(agents=[agent], a2a_interface=True, telemetry=False).get_app()
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
