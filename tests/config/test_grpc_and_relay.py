"""The settings of gRPC and of the push relay."""

import pytest

from gateway.config.errors import ConfigError
from gateway.config.loading import load_settings
from gateway.config.values import Rate
from gateway.protocol.bindings import grpc

NEW, OLD = "n" * 32, "0" * 32


@pytest.mark.parametrize("keys", [f"{NEW}, {OLD}", f'["{NEW}", "{OLD}"]'])
def test_settings_come_from_variables(monkeypatch, keys):
    variables = {
        "GRPC_LISTEN": "50051",
        "GRPC_PUBLIC_ADDRESS": "Gateway.example:443",
        "GRPC_AGENT": "Billing",
        "PUSH_RELAY__URL": "https://relay.example",
        "PUSH_RELAY__LISTEN": ":8082",
        "PUSH_RELAY__KEYS": keys,
        "PUSH_RELAY__SEAL_DAYS": "7",
        "PUSH_RELAY__RATE_LIMIT": "5/minute",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"A2A_GATEWAY_{name}", value)
    settings = load_settings()
    relay = settings.push_relay
    assert list(map(str, settings.listeners.values())) == ["127.0.0.1:8080", "127.0.0.1:50051", "0.0.0.0:8082"]
    assert (str(settings.grpc_public_address), settings.grpc_agent) == ("gateway.example:443", "billing")
    assert [key.get_secret_value() for key in relay.keys] == [NEW, OLD]
    assert (relay.seal_days, relay.rate_limit) == (7, Rate(5, 60))
    assert NEW not in repr(settings)


@pytest.mark.parametrize(
    ("written", "origin"),
    [("a.svc:50051", "http://a.svc:50051"), ("grpcs://a.example:1/x", "https://a.example:1")],
)
def test_endpoint_of_a_grpc_dialect_may_be_a_grpc_address(written, origin):
    settings = load_settings(flags={"agents": {"a.example": {"dialect": "GRPC-1.0", "endpoint": written}}})
    [agent] = settings.agents.values()
    assert agent.endpoint.origin == origin


@pytest.mark.parametrize("given", [{"grpc_listen": "50051"}, {"agents": {"a.example": {"dialect": "grpc-0.3"}}}])
def test_grpc_without_the_extra_says_how_to_install_it(monkeypatch, given):
    monkeypatch.setattr(grpc, "is_installed", lambda: False)
    with pytest.raises(ConfigError, match=r"pip install '\.\[grpc\]'"):
        load_settings(flags=given)
