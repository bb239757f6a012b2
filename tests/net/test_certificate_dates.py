"""A client certificate that is out of date explains a failure, and never causes one."""

import asyncio
import json
import ssl
from datetime import UTC, datetime

import pytest
import trustme
from click.testing import CliRunner

from gateway.cli import main
from tests.net.rigs import REPLY, speaking
from tests.support import card_for, closed_port

YEARS = {"expired": (2019, 2021), "early": (2098, 2099), "current": (2019, 2099)}
SAID = {"expired": "expired on 2021-03-04 00:00:00 UTC", "early": "is not valid before 2098-03-04 00:00:00 UTC"}
_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME

out_of_date = pytest.mark.parametrize("state", SAID)
both_versions = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])


class Site:
    """An agent that wants a client certificate, and the settings that reach it."""

    def __init__(self, folder, make_agent):
        self._ca, self._folder, self._make_agent = trustme.CA(), folder, make_agent
        self.file = folder / "client.pem"
        self._ca.cert_pem.write_to_path(folder / "ca.pem")
        self.tls = {"ca_file": str(folder / "ca.pem"), "cert_file": str(self.file)}

    def issue(self, state):
        start, end = (datetime(year, 3, 4, tzinfo=UTC) for year in YEARS[state])
        leaf = self._ca.issue_cert("gateway.test", not_before=start, not_after=end)
        leaf.private_key_and_cert_chain_pem.write_to_path(self.file)

    async def start(self, version=ssl.TLSVersion.TLSv1_3, checks_dates=True, name="127.0.0.1", tickets=2):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(name).configure_cert(context)
        self._ca.configure_trust(context)
        context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version
        context.num_tickets = tickets
        if not checks_dates:
            context.verify_flags |= _NO_CHECK_TIME
        agent = await self._make_agent(ssl=context)
        self.url = f"https://127.0.0.1:{agent.port}"
        agent.card, agent.answer = card_for(f"{self.url}/a2a"), speaking("1.0")
        (self._folder / "card.json").write_text(json.dumps(agent.card))
        return agent

    def agents(self, fetches_card=True, **more):
        card = {} if fetches_card else {"card_file": str(self._folder / "card.json")}
        return {"billing": {"url": self.url, "tls": self.tls, **card, **more}}


@pytest.fixture
def site(tmp_path, make_agent):
    return Site(tmp_path, make_agent)


@out_of_date
@both_versions
@pytest.mark.parametrize("fetches_card", [True, False], ids=["card", "call"])
async def test_refused_certificate_is_named_with_its_date(site, make_gateway, state, version, fetches_card):
    site.issue(state)
    agent = await site.start(version)
    reply = await (await make_gateway(agents=site.agents(fetches_card))).send("billing")
    assert (reply.status, reply.reason, agent.seen) == (502, "tls_failed", [])
    assert f"{site.file} {SAID[state]}" in reply.message


@both_versions
async def test_agent_that_accepts_the_certificate_works_and_its_crash_is_its_own(site, make_gateway, version):
    site.issue("expired")
    agent = await site.start(version, checks_dates=False)
    assert (await (await make_gateway(agents=site.agents())).send("billing")).json == REPLY
    agent.answer = lambda seen: seen.request.transport.close()
    reply = await (await make_gateway(agents=site.agents(fetches_card=False))).send("billing")
    assert (reply.reason, len(agent.calls)) == ("agent_unreachable", 2)


async def test_call_that_may_have_been_read_is_not_repeated(site, make_gateway):
    site.issue("expired")
    agent = await site.start(checks_dates=False, tickets=0)
    agent.answer = lambda seen: seen.request.transport.close()
    reply = await (await make_gateway(agents=site.agents(fetches_card=False))).send("billing")
    assert (reply.reason, len(agent.calls)) == ("tls_failed", 1)
    assert "may have acted" in reply.message


async def test_other_failures_do_not_blame_the_certificate(site, make_gateway, agent):
    site.issue("expired")
    await site.start(name="another.test")
    for url in (site.url, f"https://127.0.0.1:{closed_port()}", f"https://127.0.0.1:{agent.port}"):
        reply = await (await make_gateway(agents=site.agents(url=url))).send("billing")
        assert reply.status == 502
        assert "expired" not in reply.message


async def test_token_url_that_refuses_the_certificate_is_explained(site, make_gateway):
    site.issue("expired")
    await site.start()
    oauth2 = {"token_url": f"{site.url}/token", "client_id": "gw", "client_secret": "secret"}
    reply = await (await make_gateway(agents=site.agents(oauth2=oauth2))).send("billing")
    assert reply.reason == "credentials_failed"
    assert f"{SAID['expired']}. Hint: Put a current certificate" in reply.message


async def test_loaded_certificate_is_blamed_until_a_reload(site, make_gateway):
    site.issue("expired")
    await site.start()
    gateway = await make_gateway(agents=site.agents(fetches_card=False))
    site.issue("current")
    assert SAID["expired"] in (await gateway.send("billing")).message
    gateway.state.configure(gateway.state.setup.settings)
    assert (await gateway.send("billing")).json == REPLY


async def test_start_and_reload_only_warn(site, make_gateway, log_lines):
    site.issue("expired")
    await site.start()
    gateway = await make_gateway(agents=site.agents())
    site.issue("early")
    gateway.state.configure(gateway.state.setup.settings)
    warnings = [line for line in log_lines() if line["event"] == "certificate out of date"]
    for line, said in zip(warnings, SAID.values(), strict=True):
        assert (line["level"], line["agent"]) == ("warning", "billing")
        assert f"{site.file} {said}" in line["message"]


@pytest.mark.parametrize("state", YEARS)
async def test_check_config_fails_unless_the_certificate_is_current(site, tmp_path, state):
    site.issue(state)
    (config := tmp_path / "gateway.yaml").write_text(json.dumps({"agents": {"a.example": {"tls": site.tls}}}))
    result = await asyncio.to_thread(CliRunner().invoke, main, ["check-config", str(config)])
    assert result.exit_code == (state in SAID)
    if state in SAID:
        assert (
            f"Error: agents.a.example.tls.cert_file: the client certificate {site.file} {SAID[state]}." in result.stderr
        )
