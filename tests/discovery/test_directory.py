"""Which settings an address gets. Nothing is fetched."""

import shlex

import pytest

from gateway.cli.targets import open_directory
from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from gateway.protocol.errors import GatewayError
from gateway.protocol.urls import Url

KEY = {"X-Api-Key": "s3cret"}


@pytest.fixture
def directory(stack):
    return lambda **given: stack.enter_async_context(open_directory(Settings.model_validate(given)))


async def test_narrowest_entry_wins_and_the_rest_is_inherited(directory):
    def seconds(number):
        return {"limits": {"call_timeout_seconds": number}}

    agents = {
        "a.dev.svc:81/x": seconds(1),
        "a.dev.svc:81": seconds(2),
        "a.dev.svc": seconds(3) | {"forward_headers": "X-B"},
        "*.dev.svc": seconds(4) | {"use_card_origin": True},
        "10.1.0.0/16": seconds(5),
        "10.0.0.0/8": seconds(6),
        "*.svc": seconds(7),
        "*": seconds(8),
    }
    found = await directory(agents=agents, forward_headers="X-A", limits={"card_timeout_seconds": 3})
    names = [
        "a.dev.svc:81%2Fx%2Fy",
        "a.dev.svc:81%2Fxy",
        "a.dev.svc:82",
        "b.dev.svc",
        "10.1.0.1",
        "10.2.0.1",
        "b.svc",
        "c",
    ]
    assert [found.lookup(name).limits.call_timeout_seconds for name in names] == [1, 2, 3, 4, 5, 6, 7, 8]
    agent = found.lookup("A.dev.svc.")
    assert agent.settings.use_card_origin and agent.limits.card_timeout_seconds == 3
    assert agent.settings.forward_headers == ("X-A", "X-B")


async def test_secrets_hold_only_at_the_exact_address(directory, ca):
    oauth2 = {"token_url": "https://login.example/token", "client_id": "gw", "client_secret": "s3cret"}
    entry = {"headers": KEY, "card_headers": KEY, "oauth2": oauth2, "endpoint": "https://u:p@a.example/rpc"}
    found = await directory(agents={"a.example": entry | {"tls": ca.client() | {"ca_file": ca.file}, "push": "direct"}})
    secrets = ["headers", "card_headers", "oauth2", "tls.cert_file", "endpoint"]
    assert found.lookup("A.Example.").settings.secrets == secrets
    for name in ("a.example:8443", "a.example%2Ftenant"):
        other = found.lookup(name)
        assert (other.settings.secrets, other.credentials.card_lines, other.credentials.tokens) == ([], b"", None)
        assert other.settings.push == "direct" and other.tls is found.lookup("a.example").tls_elsewhere
    assert found.lookup("sub.a.example").settings.push == "auto"


async def test_typed_address_gets_secrets_only_where_a_call_would(directory):
    found = await directory(
        agents={"a.example/x": {"headers": KEY}, "billing": {"url": "http://billing.svc", "headers": KEY}}
    )
    for target, has_secrets in {
        " a.example/x ": True,
        "a.example%2Fx": True,
        "https://a.example:443/x/": True,
        "https://a.example/x/.well-known/agent-card.json": True,
        "https://a.example:8443/x": False,
        "https://a.example/x/y.json": False,
        "billing": True,
        "https://billing": False,
    }.items():
        assert bool(found.typed(target, private=True).settings.secrets) == has_secrets, target
        assert not found.typed(target, private=False, with_secrets=False).settings.secrets


async def test_typed_address_changes_nothing_for_callers(directory):
    found = await directory(agents={"a.example": {}})
    for target in ("a.example", "http://a.example"):
        assert found.typed(target, private=True).policy.grants
        assert not found.typed(target, private=False).policy.grants
    assert (found.lookup("a.example").policy.grants, found.lookup("a.example").settings.url) == ((), None)


@pytest.mark.parametrize("target", ["", "a b", "a.example/../x", "ftp://a.example", "https://u:s3cret@a.example:x"])
async def test_typed_text_that_names_no_agent(directory, target):
    with pytest.raises(GatewayError, match=r"^invalid_address: ") as raised:
        (await directory()).typed(target, private=True)
    assert "s3cret" not in raised.value.message


async def test_where_credentials_may_go(directory):
    agents = {
        "a.example": {"card_url": "https://cdn.example/a.json", "trusted_hosts": ["*.cloud.example", "b.example:8443"]},
        "app": {"url": "https://app.example", "endpoint": "https://rpc.example/a2a"},
    }
    found = await directory(agents=agents)
    for name, trusted, others in [
        ("c.example", "c.example c.example:8443 api.c.example", "example abc.example c.example.net"),
        ("a.example", "a.example cdn.example x.cloud.example b.example:8443", "cloud.example b.example"),
        ("app", "app.example rpc.example", "other.app rpc.example:8443 x.rpc.example"),
        ("localhost:9000", "127.0.0.1 [::1]", "127.0.0.2"),
    ]:
        hosts = f"{trusted} {others}".split()
        assert [host for host in hosts if found.lookup(name).trusts(Url.parse(f"https://{host}/"))] == trusted.split()


async def test_flag_in_a_hint_is_one_word_to_a_shell(directory):
    flag = (await directory()).lookup("a.example%2F$(id);x").trust_flag(Url.parse("https://b.example"))
    assert flag == "--trust 'a.example/$(id);x=b.example'" and len(shlex.split(flag)) == 2


async def test_allow_and_deny(directory):
    agents = {"billing": {"url": "https://b.example"}, "*.dev.svc": {}, "old.partner.example": {}, "*": {}}
    deny = ["old.partner.example", "x.partner.example/admin"]
    found = await directory(allow=["*.partner.example", "c.example:8443"], deny=deny, agents=agents)
    for name in ("x.partner.example", "x.partner.example%2Fadmins", "c.example:8443", "billing", "a.dev.svc"):
        assert found.lookup(name).refusal is None, name
    for name in ("partner.example", "xpartner.example", "c.example", "b.example"):
        assert "Add it to the setting allow" in found.lookup(name).refusal.message
    for name in ("OLD.partner.example.", "old.partner.example:8443", "x.partner.example%2Fadmin%2Fa"):
        assert "Remove it from the setting deny" in found.lookup(name).refusal.message


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (lambda file: {"*.svc": {"tls": {"ca_file": file}}}, "tls.ca_file: .* holds no readable certificate"),
        (lambda file: {"a.svc": {"tls": {"cert_file": file}}}, "tls.cert_file: .* and no key_file do not hold"),
        (lambda file: {"*.svc": {"signing_keys": file}}, "signing_keys: .* the keys are not JSON"),
    ],
)
async def test_file_that_cannot_be_used_is_an_error_at_the_start(directory, tmp_path, ca, entry, words):
    (file := tmp_path / "file").write_text("nonsense")
    with pytest.raises(ConfigError, match=words):
        await directory(agents=entry(str(file)))
