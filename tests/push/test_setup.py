"""The relay's settings, its listener and its keys."""

import subprocess
import sys

import pytest

from gateway.config.errors import ConfigError
from gateway.config.loading import load_settings
from tests.push.rig import KEY, OTHER_KEY, RELAY_URL, TASK_03, config
from tests.translation.pairs import J1, J3
from tests.translation.samples import REQUESTS


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text):
        monkeypatch.setenv("PUSH_KEY", KEY)
        (tmp_path / "push.key").write_text(KEY + "\n")
        (path := tmp_path / "gateway.yaml").write_text(text)
        return load_settings(path)

    return load


@pytest.mark.parametrize("keys", ['["${PUSH_KEY}"]', "${PUSH_KEY}", "file:push.key", f"\n    - {KEY}"])
def test_key_is_read_as_people_type_it(load, keys):
    settings = load(f"public_url: https://a.example\npush_relay:\n  webhooks: '*.svc'\n  listen: 8082\n  keys: {keys}")
    assert [key.get_secret_value() for key in settings.push_relay.keys] == [KEY]
    assert settings.listeners["push_relay.listen"].port == 8082
    assert KEY not in repr(settings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"push_relay: {{keys: {KEY}}}", "push_relay needs url, or else public_url"),
        (f"push_relay: {{url: {RELAY_URL}, keys: {KEY[1:]}}}", "32 characters or more"),
        (f"push_relay: {{url: {RELAY_URL}, keys: []}}", "at least one key"),
        (f"push_relay: {{url: {RELAY_URL}}}", "keys"),
        (f"push_relay: {{url: {RELAY_URL}, key: {KEY}}}", 'did you mean "keys"'),
        (f"push_relay: {{url: {RELAY_URL}, keys: {KEY}, seal_days: 0}}", "seal_days"),
        ("push_relay: true", "push_relay"),
        ("agents: {a.example: {push: relay}}", "needs push_relay"),
        ("agents: {a.example: {push: yes}}", "relay"),
    ],
)
def test_broken_settings_say_what_to_change_and_repeat_no_key(load, text, said):
    with pytest.raises(ConfigError, match=said) as raised:
        load(text)
    assert KEY[1:] not in str(raised.value)


@pytest.mark.parametrize(("path", "expected"), [("", "/push/1"), ("/", "/push/1"), ("/gw/", "/gw/push/1")])
async def test_url_defaults_to_public_url(make_rig, path, expected):
    rig = await make_rig({"url": None}, public_url=RELAY_URL + path)
    assert (await rig.register()).startswith(RELAY_URL + expected)


async def test_url_may_end_in_push(make_rig):
    rig = await make_rig({"url": RELAY_URL + "/push/"})
    assert "task" in (await rig.delivered(await rig.register())).json


async def test_own_listener_serves_only_push_and_goes_on_during_a_drain(make_rig):
    rig = await make_rig({"listen": "127.0.0.1:0"})
    url, gateway = await rig.register(), rig.gateway
    await rig.delivered(url)
    gateway.url = f"http://{gateway.state.addresses['push_relay.listen']}"
    replies = [await gateway.get(path) for path in ("/", "/metrics", "/healthz", "/agents")]
    replies += [await gateway.card(rig.agents[J3]), await gateway.send(rig.agents[J3])]
    assert ({reply.status for reply in replies}, rig.agents[J3].seen) == ({404}, [])
    await gateway.listeners.drain()
    await rig.delivered(url)


async def test_gateway_without_a_relay_knows_no_seal(make_rig, rig):
    assert await (await make_rig(None)).refused(await rig.register(), TASK_03) == (404, "bad_seal")


async def test_keys_rotate_and_any_gateway_with_the_key_delivers(make_rig, rig):
    old, second = await rig.register(), await make_rig({"keys": [KEY, OTHER_KEY]})
    rig.reload({"keys": [OTHER_KEY, KEY]})
    new = await rig.register()
    for url in (old, new):
        for either in (rig, second):
            await either.delivered(url)
            outcome = await either.call(J1, J3, REQUESTS["push_get"][J1], config(J3, {"id": "P", "url": url}))
            assert outcome.result == config(J1, rig.hook(J1))
    rig.reload({"keys": [OTHER_KEY]})
    await rig.delivered(new)
    assert await rig.refused(old) == (404, "bad_seal")


def test_cryptography_is_imported_only_for_a_relay():
    program = f"""
import asyncio, sys
import gateway.cli.serve, gateway.server.process
from gateway.config.settings import Settings
from gateway.core.gateway import Gateway

async def main():
    for given in ({{}}, {{"push_relay": {{"url": "{RELAY_URL}", "keys": "{KEY}"}}}}):
        await Gateway(Settings.model_validate(given)).close()
        print("cryptography" in sys.modules)

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "True"]
