from tests.net.rigs import agent, ca, https_agent, public, raw_server

__all__ = ["agent", "ca", "https_agent", "public", "raw_server"]
