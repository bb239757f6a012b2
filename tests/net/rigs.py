"""What the tests of discovery and egress share. Only loopback is ever dialled."""

import asyncio
import re
import shlex
import ssl
from ipaddress import ip_network

import pytest
import trustme
from aiohttp import web

from gateway.cli.options import settings_from
from gateway.cli.serve import serve
from gateway.net import policy, tls
from tests.support import rpc_error, rpc_result

OLD_CARD_PATH = "/.well-known/agent.json"
PUBLIC = "127.0.0.9"
"""With the fixture `public`, this address counts as a public one."""
REPLY = {"message": {"messageId": "r1", "role": "ROLE_AGENT", "parts": [{"text": "done"}]}}
_REPLY_03 = {"kind": "message", "messageId": "r1", "role": "agent", "parts": [{"kind": "text", "text": "done"}]}
_METHODS = {"1.0": ("SendMessage", "GetTask", REPLY), "0.3": ("message/send", "tasks/get", _REPLY_03)}


def speaking(version):
    """A JSON-RPC agent that knows the methods of one version, and no task."""
    send, get, reply = _METHODS[version]

    def answer(seen):
        if seen.method != "POST":
            return web.Response(status=405)
        method, call_id = seen.json["method"], seen.json["id"]
        if method == send:
            return rpc_result(reply, call_id)
        return rpc_error(-32001 if method == get else -32601, "no", call_id)

    return answer


def methods(agent):
    return [seen.json["method"] for seen in agent.calls]


def page(status=200, text="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda seen: web.Response(status=status, body=text, headers=headers)


def redirect(location, status=302):
    return page(status, Location=location)


HOME_PAGE = page(text="<!doctype html><h1>Welcome</h1>", Content_Type="text/html")


def hinted_flag(message):
    """The first flag in a hint, split as a shell would."""
    match = re.search(r"pass (--use-card-origin|--[a-z]+ (?:'[^']*'|[^\s,;]*[^\s,;.]))", message.partition("Hint:")[2])
    assert match, message
    return shlex.split(match[1])


def restart_with(gateway, *flags):
    options = serve.make_context("serve", list(flags)).params
    del options["demo"]
    gateway.state.configure(settings_from(options))


async def settled(gateway):
    """Wait for the work in the background."""
    async with asyncio.timeout(10):
        while len(gateway.state.client.flights):  # noqa: ASYNC110
            await asyncio.sleep(0.002)


@pytest.fixture
async def agent(make_agent):
    agent = await make_agent()
    agent.answer = speaking("1.0")
    return agent


@pytest.fixture
def public(monkeypatch):
    monkeypatch.setattr(policy, "_ZONES", [(ip_network(PUBLIC), policy.Zone.PUBLIC), *policy._ZONES])


@pytest.fixture
def raw_server(stack):
    """Starts a TCP server that reads a request's head and calls `handle(head, reader, writer)`. Gives host:port."""

    async def start(handle):
        tasks = []

        async def serve_one(reader, writer):
            tasks.append(asyncio.current_task())
            try:
                await handle(await reader.readuntil(b"\r\n\r\n"), reader, writer)
            except (OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                pass
            finally:
                writer.close()

        async def stop():
            server.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks)

        server = await asyncio.start_server(serve_one, "127.0.0.1", 0)
        stack.push_async_callback(stop)
        return f"127.0.0.1:{server.sockets[0].getsockname()[1]}"

    return start


class Authority:
    def __init__(self, folder):
        self._ca, self._folder = trustme.CA(), folder
        self.file = self._saved("ca.pem", self._ca.cert_pem)

    def server(self, *names, wants_certificate=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(*names).configure_cert(context)
        if wants_certificate:
            self._ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def client(self):
        leaf = self._ca.issue_cert("gateway.test")
        certificate, key = leaf.cert_chain_pems[0], leaf.private_key_pem
        return {"cert_file": self._saved("gw.pem", certificate), "key_file": self._saved("gw.key", key)}

    def _saved(self, name, blob):
        blob.write_to_path(str(self._folder / name))
        return str(self._folder / name)


@pytest.fixture
def ca(tmp_path, monkeypatch):
    """A private CA, on a system that trusts none."""
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    tls.default_context.cache_clear()
    yield Authority(tmp_path)
    tls.default_context.cache_clear()


@pytest.fixture
def https_agent(make_agent, ca, public, monkeypatch):
    """Starts an agent under a name, by default a public one, with a certificate that SSL_CERT_FILE vouches for."""
    monkeypatch.setenv("SSL_CERT_FILE", ca.file)

    async def start(name, host=PUBLIC, **options):
        agent = await make_agent(host=host, ssl=ca.server(name, **options))
        agent.name, agent.url = f"{name}:{agent.port}", f"https://{name}:{agent.port}"
        agent.card["supportedInterfaces"][0]["url"] = f"{agent.url}/a2a"
        agent.answer = speaking("1.0")
        return agent

    return start


async def tunnel(host, head, reader, writer):
    """Serve one CONNECT request, as a proxy that finds its target at `host`."""

    async def pipe(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
        except ConnectionError:
            pass
        finally:
            writer.close()

    far_reader, far_writer = await asyncio.open_connection(host, int(head.split()[1].rpartition(b":")[2]))
    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    try:
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
    finally:
        far_writer.transport.abort()
