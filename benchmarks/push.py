"""The CPU time of a delivery: an agent of 0.3 posts a task to the relay, which translates it for a webhook of 1.0."""

from urllib.parse import urlsplit

import orjson

from benchmarks import client
from benchmarks.calls import last_call, require
from benchmarks.dialects import JSONRPC_03, JSONRPC_10
from benchmarks.meters import cpu_meter, metric, wrk
from benchmarks.servers import KEY, gateway
from benchmarks.work import NOTIFICATION, SEND


def notification(lab, server, token):
    """Gives the agent a push config through the gateway, and returns the agent's post to the URL that it got."""
    record = lab.directory / "sent.log"
    record.write_bytes(b"")
    verb, _, body = SEND.request(JSONRPC_10)
    config = {"url": f"http://127.0.0.1:{lab.agent.port}/webhook", "token": token}
    body["params"]["configuration"]["taskPushNotificationConfig"] = config
    headers = {"A2A-Version": "1.0", "X-Record": "1"}
    with client.Connection(server.port) as connection:
        connection.ask(client.encode(server.port, verb, server.path(f"/{JSONRPC_03}/a0"), body, headers))
    url = orjson.loads(last_call(record).partition(b" ")[2])["params"]["configuration"]["pushNotificationConfig"]["url"]
    record.write_bytes(b"")
    return client.encode(server.port, "POST", urlsplit(url).path, *NOTIFICATION.results(JSONRPC_03))


def delivery(lab):
    relay = {"url": "http://127.0.0.1", "keys": [KEY * 2], "webhooks": ["127.0.0.1"], "rate_limit": "1000000/second"}
    server = gateway(lab, internal=["127.0.0.1"], push_relay=relay)
    # The webhook records only what comes with this token.
    recorded = notification(lab, server, "record")
    with client.Connection(server.port) as connection:
        connection.ask(recorded, status=204)
    path, _, sent = last_call(lab.directory / "sent.log").partition(b" ")
    require(["/webhook", *NOTIFICATION.results(JSONRPC_10)], [path.decode(), orjson.loads(sent)], "the notification")

    load, answered = wrk(lab, server, [notification(lab, server, "a-token-of-the-caller")], b"", status=204), [1]

    def counting_load(seconds):
        answered.append(load(seconds))
        return answered[-1]

    def check():
        """A notification that is skipped gets 204 too."""
        counted = {each.labels["outcome"]: each.value for each in metric(server, "push_deliveries_total")}
        require({"delivered": sum(answered)}, counted, "push_deliveries_total")

    return cpu_meter(lab, server, "delivery", counting_load, check)
