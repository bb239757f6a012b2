"""A Strands agent behind Strands' own A2A server. Its model repeats what it was told."""

import sys

from strands import Agent
from strands.models import Model
from strands.multiagent.a2a import A2AServer


class Echo(Model):
    def update_config(self, **model_config):
        pass

    def get_config(self):
        return {}

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        yield {"messageStart": {"role": "assistant"}}
        for text in ("echo: ", messages[-1]["content"][0]["text"]):
            yield {"contentBlockDelta": {"delta": {"text": text}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}


def make_agent(context_id):
    return Agent(model=Echo(), name="echo", description="Repeats what it is told", callback_handler=None)


if __name__ == "__main__":
    A2AServer(agent_factory=make_agent, port=int(sys.argv[1])).serve(log_level="warning")
