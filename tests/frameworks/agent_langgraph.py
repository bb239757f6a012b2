"""A graph behind the LangGraph server. Its model repeats all that it was told in the thread, or draws a picture."""

import sys

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_api.cli import run_server

PICTURE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}


async def echo(state):
    heard = " ".join(message.text for message in state["messages"] if message.type == "human")
    if heard == "draw":
        return {"messages": AIMessage([{"type": "text", "text": "echo: draw"}, PICTURE])}
    return {"messages": await GenericFakeChatModel(messages=iter([f"echo: {heard}"])).ainvoke(heard)}


graph = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo").compile()

if __name__ == "__main__":
    run_server(port=int(sys.argv[1]), graphs={"echo": f"{__file__}:graph"}, disable_persistence=True)
