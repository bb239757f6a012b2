"""A gateway with a relay, an agent of each dialect, and a webhook."""

import json
import re

from gateway.config.settings import Settings
from tests.support import eventually, rpc_result
from tests.translation.pairs import J1, J3, R1, R3, TASK_NOT_FOUND, Pairs, Request, method
from tests.translation.samples import CONFIG

KEY, OTHER_KEY = "k" * 32, "o" * 32
RELAY_URL = "https://relay.example"
TOKEN, CREDENTIALS = "the-token", "the-credentials"
CALLERS = {"ann": {"key": "ann-" + "a" * 28, "agents": ["*"]}, "bob": {"key": "bob-" + "b" * 28, "agents": ["*"]}}
ANN, BOB = ({"A2A-Gateway-Key": caller["key"]} for caller in CALLERS.values())
_SEALED_URL = re.compile(r"https://relay\.example[a-z/]*/push/[\w-]+")

IDS = {"taskId": "T", "contextId": "C"}
TASK_03 = {"kind": "task", "id": "T", "contextId": "C", "status": {"state": "working"}}
TASK_10 = {"id": "T", "contextId": "C", "status": {"state": "TASK_STATE_WORKING"}}
STATUS_10 = {"statusUpdate": {**IDS, "status": {"state": "TASK_STATE_WORKING"}}}


def authentication(dialect, scheme="Bearer", credentials=CREDENTIALS):
    named = {"schemes": [scheme]} if dialect in (J3, R3) else {"scheme": scheme}
    return named | ({"credentials": credentials} if credentials else {})


def config(dialect, hook):
    """A config as a set returns it."""
    if dialect in (J1, R1):
        return {"taskId": "T", **hook}
    return CONFIG[dialect] | {"pushNotificationConfig": hook}


def configs(dialect, hook):
    return [config(dialect, hook)] if dialect == J3 else {"configs": [config(dialect, hook)]}


def setting(dialect, hook):
    params = config(dialect, hook)
    return {
        J3: method("tasks/pushNotificationConfig/set", params),
        R3: Request("POST", "/v1/tasks/T/pushNotificationConfigs", {"parent": "tasks/T", "config": params}),
        J1: method("CreateTaskPushNotificationConfig", params),
        R1: Request("POST", "/tasks/T/pushNotificationConfigs", params),
    }[dialect]


def in_a_send(dialect, hook):
    return {{J3: "pushNotificationConfig", R3: "pushNotification"}.get(dialect, "taskPushNotificationConfig"): hook}


def sealed_url(outcome):
    """The one URL that the agent was given. It must have been given nothing else of the webhook's."""
    (seen,) = outcome.seen
    text = seen.path + seen.body.decode()
    (url,) = set(_SEALED_URL.findall(text))
    assert not any(secret in text for secret in (TOKEN, CREDENTIALS, "/hook"))
    return url


class Rig(Pairs):
    def __init__(self, gateway, agents, webhook):
        super().__init__(gateway, agents)
        self.webhook, self.hook_url = webhook, webhook.url + "/hook?to=me"

    def hook(self, dialect, **changes):
        """A field that is changed to None is left out."""
        hook = {"id": "P", "url": self.hook_url, "token": TOKEN, "authentication": authentication(dialect)} | changes
        return {name: value for name, value in hook.items() if value is not None}

    async def set(self, caller, agent, headers=None, **changes):
        request = setting(caller, self.hook(caller, **changes))
        return await self.call(caller, agent, request, CONFIG[agent], headers=headers)

    async def register(self, caller=J1, agent=J3, headers=None, **changes):
        """Returns the URL that the agent was given. The agent then knows no task."""
        url = sealed_url(await self.set(caller, agent, headers, **changes))
        self.agents[agent].answer = TASK_NOT_FOUND[J1].body
        self.agents[agent].seen.clear()
        return url

    def has_task(self, task):
        self.agents[J1].answer = lambda seen: rpc_result(task, seen.json["id"])

    async def notify(self, url, body=TASK_03, **options):
        return await self.gateway.post(url.removeprefix(RELAY_URL), body, **options)

    async def delivered(self, url, body=TASK_03, **options):
        """What the webhook got."""
        reply = await self.notify(url, body, **options)
        assert (reply.status, reply.body, len(self.webhook.seen)) == (204, b"", 1)
        return self.webhook.seen.pop()

    async def refused(self, url, body=TASK_03, **options):
        """The status and the outcome, which is all that the agent is told."""
        reply = await self.notify(url, body, **options)
        assert json.loads(reply.body) == {"error": {"code": reply.status, "message": reply.reason}}
        assert self.gateway.metric("push_deliveries_total", outcome=reply.reason)
        return reply.status, reply.reason

    def reload(self, relay=(), **changes):
        relay = {"url": RELAY_URL, "keys": [KEY], "webhooks": ["127.0.0.1"], **dict(relay)}
        usual = {"listen": "127.0.0.1:0", "internal": ["127.0.0.0/8"], "log_format": "json", "push_relay": relay}
        self.gateway.state.configure(Settings.model_validate(usual | changes))

    async def idle(self):
        """Wait until no slot and no memory is held."""
        state = self.gateway.state
        await eventually(lambda: not state.calls and not state.budget.quota.used)
