"""Command line, fixtures and scenario runner shared by the agents and clients."""

import argparse
import asyncio
import contextlib
import functools
import hashlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

HOST = "127.0.0.1"
BINDINGS = {"jsonrpc": "JSONRPC", "rest": "HTTP+JSON", "grpc": "GRPC"}

CHUNKS = ["one ", "two ", "three"]
SLOW_INTERVAL = 0.2
SLOW_UPDATES = 50

# U+2028 breaks SSE parsers that split on Unicode line ends; the newline tests framing.
TEXT = "héllo 世界 🙂\u2028second\nthird"
# Not valid UTF-8, and its base64 form contains '+', '/' and padding.
FILE_BYTES = b"\x00\xfb\xef\xbe\xff\xff\xfe binary"
# What an agent sends in answer to `digest`; the same properties, other bytes.
AGENT_FILE = b"\xfb\xff\xbf\x00\x80 from the agent"
FILE_URI = "https://files.example/report.pdf?a=1&b=%20"
# Keys that look like protocol fields: a translator must leave user data alone.
DATA = {"kind": "text", "snake_case": [1, 2.5, None, True], "nested": {"role": "user", "empty": {}}}
METADATA = {"trace_id": "t-1", "parts": {"state": "TASK_STATE_WORKING"}}
PART_METADATA = {"lang": "mixed"}
MISSING_TASK = "00000000-0000-4000-8000-000000000000"
SCENARIO_TIMEOUT = 20

# The secured card has two alternatives, one without scopes and one with them. Nothing calls its token URL.
REQUIREMENTS = [{"bearer": []}, {"oauth": ["read", "write"]}]
OAUTH_FLOWS = {
    "clientCredentials": {"tokenUrl": "https://auth.example/token", "scopes": {"read": "Read", "write": "Write"}}
}
SECURITY_V1 = {
    "securityRequirements": [
        {"schemes": {name: {"list": scopes} for name, scopes in requirement.items()}} for requirement in REQUIREMENTS
    ],
    "securitySchemes": {
        "bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}},
        "oauth": {"oauth2SecurityScheme": {"flows": OAUTH_FLOWS}},
    },
}
SECURITY_V03 = {
    "security": REQUIREMENTS,
    "securitySchemes": {
        "bearer": {"type": "http", "scheme": "bearer"},
        "oauth": {"type": "oauth2", "flows": OAUTH_FLOWS},
    },
}


def digest(data):
    return hashlib.sha256(data).hexdigest()


def agent_args():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--binding", choices=BINDINGS, required=True)
    return parser.parse_args()


def client_args():
    parser = argparse.ArgumentParser()
    parser.add_argument("--url", required=True, help="base URL; may have a path")
    parser.add_argument("--binding", choices=BINDINGS, required=True)
    parser.add_argument("--secured-url", help="base URL of the secured card; default: secured/ under --url")
    parser.add_argument("--grpc-address", help="the only gRPC address that a card may give; default: any")
    parser.add_argument("--grpc-agent", help="for 0.3: call --grpc-address, and name this agent in the metadata")
    parser.add_argument("--only", nargs="+", default=[], metavar="SCENARIO")
    parser.add_argument("--skip", nargs="+", default=[], metavar="SCENARIO")
    parser.add_argument("--extra", action="store_true", help="also run the extra scenarios")
    parser.add_argument("--webhook-port", type=int, default=0, help="default: any free port")
    args = parser.parse_args()
    args.secured_url = args.secured_url or f"{args.url.rstrip('/')}/secured/"
    return args


def same(actual, expected, what):
    if actual == expected:
        return
    if isinstance(actual, list) and len(actual) == len(expected):
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            same(*pair, f"{what}[{i}]")
    raise AssertionError(f"{what}: expected {expected!r}, got {actual!r}")


def check(condition, problem):
    if not condition:
        raise AssertionError(problem)


def check_under(base, urls):
    """A card that points past the gateway would make every scenario pass for nothing."""
    prefix = base.rstrip("/") + "/"
    for url in urls:
        check(f"{url}/".startswith(prefix), f"{url} is not under {base}")


def check_endpoints(args, endpoints):
    for endpoint in endpoints:
        if "://" in endpoint:
            check_under(args.url, [endpoint])
        else:
            same(endpoint, args.grpc_address or endpoint, "gRPC address")


def channel_factory(args):
    if args.binding != "grpc":
        return None
    import grpc_common

    return functools.partial(grpc_common.channel, args)


def serve(args, make_app):
    """Run an agent. `make_app` is given the address for its card, and the gRPC server if it has that binding."""
    if args.binding == "grpc":
        import grpc_common

        asyncio.run(grpc_common.serve(args.port, make_app))
    else:
        import uvicorn

        uvicorn.run(make_app(f"http://{HOST}:{args.port}", None), host=HOST, port=args.port, log_level="warning")


def http_client(base):
    """An HTTP client that refuses to send anything outside the base URL."""

    async def stay_under_base(request):
        check_under(base, [str(request.url).split("?")[0]])

    # An empty trust store saves loading the usual one for each scenario.
    no_roots = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.AsyncClient(timeout=15, trust_env=False, verify=no_roots, event_hooks={"request": [stay_under_base]})


@contextlib.contextmanager
def webhook(port):
    """Listen on the port and yield its URL and a list that fills with (headers, JSON body)."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.headers, json.loads(body)))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer((HOST, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/hook", received
        finally:
            server.shutdown()


async def expect_completion(deliveries, completes):
    """Wait for the notification that `completes` accepts. Every one must have the token, and be readable to it."""
    for _ in range(60):
        for headers, body in deliveries:
            same(headers["X-A2A-Notification-Token"], "token-1", "token header")
            if completes(body):
                return
        await asyncio.sleep(0.05)
    raise AssertionError(f"no completion among {[sorted(body) for _, body in deliveries]}")


async def run(suite_class, args):
    """Print one JSON line per scenario; return the process exit code.

    Each scenario gets a fresh connection and card, so failures do not cascade.
    """
    known = suite_class.SCENARIOS + suite_class.EXTRA
    if unknown := set(args.only) - set(known):
        raise SystemExit(f"unknown scenarios {sorted(unknown)}; choose from {known}")
    names = args.only or (known if args.extra else suite_class.SCENARIOS)

    async def attempt(name, hook):
        async with http_client(args.url) as http:
            suite = suite_class(args, http, hook)
            await suite.connect()
            return await getattr(suite, name)()

    all_ok = True
    with webhook(args.webhook_port) as hook:
        for name in names:
            if name in args.skip:
                continue
            try:
                ok, detail = True, await asyncio.wait_for(attempt(name, hook), SCENARIO_TIMEOUT) or ""
            except Exception as error:
                ok, detail = False, f"{type(error).__name__}: {error}"[:500]
            all_ok &= ok
            print(json.dumps({"scenario": name, "ok": ok, "detail": detail}), flush=True)
    return 0 if all_ok else 1
