"""`resolve`, `check-config` and usage errors, in this process."""

import asyncio
import json
import re
import socket

import pytest
from click.testing import CliRunner

from gateway.cli import main
from tests.net.rigs import methods, speaking
from tests.support import CARD_PATH, card_for

CARD = json.dumps(card_for("https://a.example/rpc"))


def run(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


async def resolved(*arguments):
    result = await asyncio.to_thread(run, "resolve", "--json", *arguments)
    report = json.loads(result.stdout)
    assert result.exit_code == ("reason" in report)
    return report


@pytest.fixture(autouse=True)
def looked_up(monkeypatch, tmp_path):
    """The names that were looked up. Only billing.svc has an address."""
    names = []

    def getaddrinfo(host, port, *arguments, **options):
        names.append(host)
        if host != "billing.svc":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.chdir(tmp_path)
    return names


async def test_resolve_prints_each_step_and_then_the_route(agent):
    agent.card, agent.answer = {"name": "A", "supportedInterfaces": [{"url": "/a2a"}]}, speaking("0.3")
    result = await asyncio.to_thread(run, "resolve", agent.name)
    assert result.exit_code == 0
    assert re.sub(r" \([\d.]+ ms\)", "", result.stdout).replace(agent.url, "URL").splitlines() == [
        "fetch     URL/.well-known/agent-card.json: 200 application/json",
        "interface URL/a2a: jsonrpc-1.0, as a guess: the card leaves the version uncertain",
        "probe     URL/a2a: jsonrpc-1.0: refused with error -32601",
        "probe     URL/a2a: jsonrpc-0.3: task not found, as an A2A server answers",
        "",
        "endpoint  URL/a2a",
        "dialect   jsonrpc-0.3",
    ]
    assert methods(agent) == ["GetTask", "tasks/get"]


async def test_resolve_takes_a_domain_a_url_or_a_name(agent):
    agent.pages = {f"/x{CARD_PATH}": agent.card, "/card": agent.card, "/card.json": agent.card}
    for arguments in (
        [agent.url],
        [agent.url + CARD_PATH],
        [f"{agent.url}/card"],
        [f"{agent.name}/card.json"],
        [f"{agent.name}/x"],
        [f"{agent.name}%2Fx"],
        ["billing", "--agent", f"billing={agent.url}"],
    ):
        report = await resolved(*arguments)
        assert list(report) == ["endpoint", "dialect", "steps"], arguments
        assert (report["endpoint"], report["dialect"]) == (f"{agent.url}/a2a", "jsonrpc-1.0")


async def test_resolve_reaches_an_internal_host_as_serve_would(agent):
    agent.card, name = card_for("/a2a"), f"billing.svc:{agent.port}"
    assert (await resolved(name, "--internal", "127.0.0.0/8"))["endpoint"] == f"http://{name}/a2a"


async def test_resolve_reports_a_miss_and_exits_1():
    report = await resolved("nowhere.example")
    assert list(report) == ["reason", "message", "hint", "steps"] and report["reason"] == "dns_failed"
    assert (await resolved("no..host"))["reason"] == "invalid_address"


async def test_only_the_typed_host_may_be_private(agent):
    agent.card = card_for(f"http://127.0.0.2:{agent.port}/a2a")
    assert "--internal 127.0.0.2" in (await resolved(agent.name))["hint"]
    warning = (await resolved(agent.name, "--internal", "127.0.0.2"))["steps"][-1]["result"]
    assert f"--trust {agent.name}=127.0.0.2" in warning
    report = await resolved(agent.name, "--internal", "127.0.0.2", "--trust", f"{agent.name}=127.0.0.2")
    assert [step["step"] for step in report["steps"]] == ["fetch", "interface"]


@pytest.mark.parametrize("target", ["-", "card.json", "./card.json", "card"])
def test_file_and_standard_input_are_judged_with_no_network(tmp_path, looked_up, target):
    card = '\ufeff{"name": "A", "supportedInterfaces": [{"url": "https://a.example/rpc"}], "protocolVersion": "0.3"}'
    (tmp_path / target).write_text(card if target != "-" else "")
    report = json.loads(run("resolve", target, "--json", input=card).stdout)
    assert (report["endpoint"], report["dialect"]) == ("https://a.example/rpc", "jsonrpc-0.3")
    assert [step["step"] for step in report["steps"]] == ["read", "interface"] and looked_up == []


@pytest.mark.parametrize(
    ("url", "options", "status", "words"),
    [
        ("/rpc", [], 1, "reason    invalid_endpoint"),
        ("/rpc", ["--origin", "a.example"], 0, "endpoint  https://a.example/rpc"),
        ("/rpc", ["--origin", "http://a.svc:81/cards/a.json"], 0, "endpoint  http://a.svc:81/rpc"),
        ("http://localhost/rpc", ["--origin", "a.example"], 1, "is loopback"),
        ("http://localhost/rpc", ["--origin", "a.example", "--use-card-origin"], 0, "endpoint  https://a.example/rpc"),
        ("https://b.example/rpc", ["--origin", "a.example"], 0, "--trust a.example=b.example"),
    ],
)
def test_origin_says_where_a_file_was_served(looked_up, url, options, status, words):
    result = run("resolve", "-", *options, input=json.dumps(card_for(url)))
    assert (result.exit_code, looked_up) == (status, []) and words in result.stdout


def test_standard_input_may_be_as_large_as_the_limit_and_no_larger():
    assert run("resolve", "-", input=CARD.ljust(1 << 20)).exit_code == 0
    assert "card_too_large" in run("resolve", "-", input=CARD.ljust((1 << 20) + 1)).stdout


def test_card_cannot_write_to_the_terminal():
    card = card_for("https://a.example/rpc")
    card["supportedInterfaces"][0]["tenant"] = "a\x1b]0;b\x07\nendpoint  c"
    assert (
        run("resolve", "-", input=json.dumps(card)).stdout.splitlines()[-1] == r"tenant    a\x1b]0;b\x07\nendpoint  c"
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("launch", "No such command"),
        ("resolve", "Missing argument"),
        ("resolve - --jsno", "--json"),
        ("resolve gone.json", "gone.json cannot be read: No such file or directory"),
        ("resolve cards/gone.json", "cannot be read"),
        ("resolve ./", "./ cannot be read: Is a directory"),
        ("resolve - --origin ftp://a", "--origin"),
        ("resolve a.example --origin a.example", "it goes with a file"),
        ("resolve - --agent billing", "it must be NAME=URL"),
        ("resolve - --trust =a", "it must be AGENT=HOST"),
        ("resolve - --agent billing=b.svc", "agents.billing.url: it does not start with https://"),
        ("resolve - --config gone.yaml", "gone.yaml cannot be read"),
        ("serve --port 1", "No such option"),
        ("check-config", "Missing argument"),
    ],
)
def test_usage_error_exits_2(looked_up, command, words):
    result = run(*command.split(), input=CARD)
    assert (result.exit_code, result.stdout, looked_up) == (2, "", []) and words in result.stderr


def test_variable_names_the_config(tmp_path):
    (tmp_path / "gateway.yaml").write_text("limits: {max_card_bytes: 10}")
    assert "card_too_large" in run("resolve", "-", input=CARD, env={"A2A_GATEWAY_CONFIG": "gateway.yaml"}).stdout


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("agents: {a.example: }", 0, "gateway.yaml is valid: listen 127.0.0.1:8080, agents 1, callers 0\n"),
        ("listen: ':80'\ncallers: {a: {key: k}}\nrate_limit_store: valkey://store", 0, "is valid: listen 0.0.0.0:80"),
        ("lisen: 1", 1, 'Error: unknown key "lisen"; did you mean "listen"?\n'),
        ("listen: ':80'", 1, "allow_anonymous"),
        ("agents: {a: {tls: {ca_file: gateway.yaml}}}", 1, "holds no readable certificate"),
    ],
)
def test_check_config_finds_what_serve_would_and_connects_nowhere(tmp_path, looked_up, text, status, words):
    (tmp_path / "gateway.yaml").write_text(text)
    result = run("check-config", "gateway.yaml")
    assert (result.exit_code, looked_up) == (status, []) and words in result.output
