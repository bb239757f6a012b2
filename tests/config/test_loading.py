import json

import pytest

from gateway.cli.options import settings_from
from gateway.config.errors import ConfigError
from gateway.config.loading import load_settings
from gateway.config.patterns import Grant, Pattern
from gateway.config.values import Listener, Rate

CONFIG = """\
listen: 127.0.0.1:9000
internal: ["*.svc", 10.0.0.0/8]
use_card_origin: true
callers:
  planner: {key: 0123, rate_limit: 100/second}
limits:
  call_timeout_seconds: 60
agents:
  billing:
    url: http://billing.svc/a2a
    dialect: jsonrpc-0.3
    push: direct
"""


@pytest.fixture
def saved(tmp_path):
    def save(content, name="gateway.yaml"):
        (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save


@pytest.fixture
def variables(monkeypatch):
    def set_all(**given):
        for name, value in given.items():
            monkeypatch.setenv(f"A2A_GATEWAY_{name}", value)

    return set_all


def entry(settings, name):
    return settings.agents[Pattern.parse(name)]


def test_file_is_read(saved):
    settings = load_settings(saved(CONFIG))
    assert (str(settings.listen), settings.use_card_origin) == ("127.0.0.1:9000", True)
    assert settings.callers["planner"].key.get_secret_value() == "0123"  # not the octal number 83
    assert (settings.limits.call_timeout_seconds, settings.limits.card_timeout_seconds) == (60, 10)
    assert str(entry(settings, "billing").url) == "http://billing.svc/a2a"


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CONFIG,
        CONFIG.replace("\n", "\r\n"),
        CONFIG.encode("utf-16"),
        "---\n# ours\n" + CONFIG.rstrip(),
        CONFIG.replace("call_timeout_seconds: 60", '" Call-Timeout-Seconds ": " 60 "'),
        CONFIG.replace("true", "Yes").replace("direct", "Direct").replace("jsonrpc", "JSONRPC"),
        CONFIG.replace("100/second", "100 per Second").replace("  billing:", "  Billing.:"),
        CONFIG.replace('["*.svc", 10.0.0.0/8]', '"*.SVC. , 10.0.0.1/8,"'),
        CONFIG.replace('["*.svc", 10.0.0.0/8]', '\n  - "http://*.svc"\n  -\n  - 10.0.0.0/8'),
        CONFIG + "    headers:\n    endpoint: ''\ndeny: ~\n",
        CONFIG.replace("    push: direct", "    <<: {push: direct}"),
    ],
)
def test_file_as_people_save_and_type_it(saved, content):
    assert load_settings(saved(content)) == load_settings(saved(CONFIG))


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "limits:\nagents:\n"])
def test_empty_file_means_the_defaults(saved, content):
    assert load_settings(saved(content)) == load_settings()


def test_flags_beat_variables_which_beat_the_file(saved, variables):
    file = saved(CONFIG)
    variables(LISTEN="127.0.0.1:9001", INTERNAL="a.svc, b.svc", LIMITS__DRAIN_SECONDS="3", USE_CARD_ORIGIN="false")
    settings = settings_from({"config": file, "listen": None, "internal": (), "use_card_origin": False})
    assert (settings.listen.port, settings.use_card_origin) == (9001, False)
    assert settings.internal == (Grant.parse("a.svc"), Grant.parse("b.svc"))
    assert (settings.limits.drain_seconds, settings.limits.call_timeout_seconds) == (3, 60)
    settings = settings_from({"config": file, "listen": "9002", "internal": ("c.svc",), "use_card_origin": True})
    assert (settings.listen.port, settings.use_card_origin, settings.internal) == (9002, True, (Grant.parse("c.svc"),))


def test_variables_reach_into_agents_and_callers(saved, variables):
    variables(AGENTS__MY_AGENT__URL="http://new.svc", CALLERS__OPS__KEY="0042", DENY='["a.example"]', ALLOW="")
    settings = load_settings(saved("agents: {my-agent: {url: 'http://old.svc', push: direct}}"))
    assert [(str(agent.url), agent.push) for agent in settings.agents.values()] == [("http://new.svc", "direct")]
    assert settings.callers["ops"].key.get_secret_value() == "0042"
    assert (settings.deny, settings.allow) == ((Pattern("a.example"),), None)


def test_flags_add_to_the_entry_that_they_name_and_to_no_other(saved):
    agents = {"my-agent": {"card_url": "http://a.svc/card", "push": "direct"}, "a.example/Billing": {"push": "direct"}}
    flags = {
        "config": saved(json.dumps({"agents": agents})),
        "agent": [("My-Agent", "http://b.svc"), ("my_agent", "http://c.svc")],
        "trust": [("A.example.%2FBilling", "x.example"), ("a.example/Billing", "y.example")],
    }
    settings = settings_from(flags)
    mine, other, billing = (entry(settings, name) for name in ("my-agent", "my_agent", "a.example/Billing"))
    assert (str(mine.url), mine.card_url, mine.push, other.push) == ("http://b.svc", None, "direct", "auto")
    assert (billing.trusted_hosts, billing.push) == ((Pattern("x.example"), Pattern("y.example")), "direct")


@pytest.mark.parametrize("service", ["", "METRICS_", "INTERNAL_", "RATE_LIMIT_STORE_", "PROXY_"])
def test_variables_that_kubernetes_injects_do_no_harm(variables, service):
    injected = {"PORT": "tcp://10.0.0.1:8080", "PORT_8080_TCP": "tcp://10.0.0.1:8080", "PORT_8080_TCP_PROTO": "tcp"}
    injected |= {"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "8080", "SERVICE_PORT_HTTP": "8080"}
    variables(
        URL="a caller's own", KEY="a caller's own", LOG_CALLS="1", **{service + k: v for k, v in injected.items()}
    )
    assert load_settings().given() == {"log_calls": True}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("LISTN", "1", "unknown variable A2A_GATEWAY_LISTN; did you mean A2A_GATEWAY_LISTEN?"),
        ("CONFG", "1", "unknown variable A2A_GATEWAY_CONFG; did you mean A2A_GATEWAY_CONFIG?"),
        ("MAX_CALLS", "1", "unknown variable A2A_GATEWAY_MAX_CALLS; did you mean A2A_GATEWAY_LIMITS__MAX_CALLS?"),
        ("LIMITS_MAX_CALLS", "1", "did you mean A2A_GATEWAY_LIMITS__MAX_CALLS?"),
        ("LIMITS__MAX_CALL", "1", 'limits: unknown key "max_call"; did you mean "max_calls"?'),
        ("ALLOW_ANONYMOUS", "maybe", "allow_anonymous: it must be true or false"),
        ("CALLERS", '{"a": {"key": "s3cret"', 'holds broken JSON: error parsing value for field "callers"'),
    ],
)
def test_broken_variable(variables, name, value, message):
    variables(**{name: value})
    with pytest.raises(ConfigError) as raised:
        load_settings()
    assert message in str(raised.value) and "s3cret" not in str(raised.value)


@pytest.mark.parametrize("content", [b"s3cret", b"s3cret\n", b"\xef\xbb\xbf s3cret \r\n\r\n"])
def test_references_are_filled_in_and_paths_start_at_the_files_folder(saved, monkeypatch, content):
    secret = saved(content, "secret")
    monkeypatch.setenv("TOKEN", "a: #b\n")
    oauth2 = "{token_url: 'https://a.example', client_id: 'file:secret', client_secret: 'file: secret'}"
    text = f"agents:\n  a:\n    oauth2: {oauth2}\n    card_file: secret\n    headers:\n      X-A: Bearer ${{TOKEN}}"
    agent = entry(load_settings(saved(text)), "a")
    assert (agent.oauth2.client_id, agent.oauth2.client_secret.get_secret_value()) == ("s3cret", "s3cret")
    assert (agent.headers["X-A"].get_secret_value(), agent.card_file) == ("Bearer a: #b", secret)


@pytest.mark.parametrize(
    ("text", "listener", "is_loopback"),
    [
        ("8080", "127.0.0.1:8080", True),
        ("LocalHost:80", "localhost:80", True),
        ("[::1]:0", "[::1]:0", True),
        (":8080", "0.0.0.0:8080", False),
        ("[::]:65535", "[::]:65535", False),
    ],
)
def test_listener(text, listener, is_loopback):
    assert (str(Listener.parse(text)), Listener.parse(text).is_loopback) == (listener, is_loopback)


def test_rate():
    rates = [str(Rate.parse(text)) for text in ("5/second", "5 per 10 minutes", "5/Day")]
    assert rates == ["5 in 1 s", "5 in 600 s", "5 in 86400 s"]


def test_glob_in_another_script():
    assert Pattern.parse("*.Bücher.example").covers_host("a.xn--bcher-kva.example")
