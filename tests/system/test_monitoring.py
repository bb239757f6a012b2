"""A real Prometheus, with the shipped scrape config, rules and dashboard, watches a real gateway."""

import json
import re
import sys
from urllib.parse import urlencode, urlsplit

import pytest
import yaml

from tests.system.programs import DEPLOY, GRPC_SEND, SEND, fetch, free_ports, program, run

PROMETHEUS = DEPLOY / "prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yaml").read_text())
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
# What Grafana puts in for its variables, with "All" chosen.
VARIABLES = {"$__range": "3600s", "$__rate_interval": "1m0s", "$namespace": ".*", "$agent": ".*"}


class Prometheus:
    def __init__(self, process, port):
        self.process, self.url = process, f"http://127.0.0.1:{port}"

    def api(self, path, **parameters):
        reply = fetch(f"{self.url}/api/v1/{path}?{urlencode(parameters)}")
        assert reply.status == 200, (parameters, reply.text)
        return reply.json()["data"]

    def series(self, query):
        """Wait for the query to have a result, and return the labels and value of each series."""
        query = re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)
        self.process.log_file.write_text(f"Prometheus has no result for {query}\n")
        result = self.process.wait_until(lambda: self.api("query", query=query)["result"])
        return [(each["metric"], float(each["value"][1])) for each in result]


@pytest.fixture
def grpc_address():
    return f"127.0.0.1:{free_ports(1)[0]}"


@pytest.fixture
def gateway(start_gateway, site, grpc_address):
    url, _ = site
    config = {"grpc_listen": grpc_address, "push_relay": {"url": "https://gateway.example", "keys": ["k" * 32]}}
    return start_gateway("--demo", "--agent", f"billing={url}", config=config)


@pytest.fixture
def prometheus(spawn, gateway, tmp_path):
    """Prometheus once it has scraped the gateway. Only the target and the pace differ from what is shipped."""
    config = yaml.safe_load((PROMETHEUS / "prometheus.yaml").read_text())
    config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
    config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [urlsplit(gateway.metrics_url).netloc]}]
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    [port] = free_ports(1)
    flags = ("--config.file=prometheus.yaml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}")
    prometheus = Prometheus(spawn(program("prometheus"), *flags, cwd=tmp_path, port=port), port)
    prometheus.process.wait_until(lambda: fetch(f"{prometheus.url}/-/ready").status == 200)
    prometheus.series("up == 1")
    return prometheus


def exercise(gateway, grpc_address):
    """A call, a stream, a call with a field that is dropped, a miss, a call over gRPC and a refused delivery."""
    message = {"role": "ROLE_USER", "messageId": "m1", "parts": [{"text": "hello", "mediaType": "text/markdown"}]}
    with_new_field = SEND | {"method": "SendMessage", "params": {"message": message}}
    for request in (SEND, SEND | {"method": "message/stream"}, with_new_field):
        assert "hello" in fetch(f"{gateway.url}/agents/demo/", request).text
    assert fetch(f"{gateway.url}/agents/billing/", SEND).headers["A2A-Gateway-Error"] == "card_not_found"
    assert "hello" in run(sys.executable, "-c", GRPC_SEND, grpc_address, "demo", "")
    assert fetch(f"{gateway.url}/push/no-seal", {}).headers["A2A-Gateway-Error"] == "bad_seal"


def test_promtool_passes_the_config_the_rules_and_their_unit_tests():
    run("promtool", "check", "config", PROMETHEUS / "prometheus.yaml")
    run("promtool", "test", "rules", PROMETHEUS / "alerts.test.yaml")


def test_promtool_passes_the_metrics(gateway, grpc_address):
    exercise(gateway, grpc_address)
    metrics = fetch(gateway.metrics_url).text
    assert "a2a_gateway_resolution_misses_total{" in metrics
    run("promtool", "check", "metrics", input=metrics)


def test_first_miss_reaches_the_query_api_the_alert_and_the_dashboard(gateway, prometheus):
    assert prometheus.api("query", query="a2a_gateway_resolution_misses_total")["result"] == []
    fetch(f"{gateway.url}/agents/billing/", SEND)

    missed = {"agent": "billing", "reason": "card_not_found"}
    assert prometheus.series("sum by (agent, reason) (a2a_gateway_resolution_misses_total)") == [(missed, 1)]
    assert prometheus.series(DASHBOARD["panels"][0]["targets"][0]["expr"]) == [(missed, 1)]
    [alert] = prometheus.process.wait_until(lambda: prometheus.api("alerts")["alerts"])
    assert alert["state"] == "firing"
    assert alert["labels"] == missed | {"alertname": "A2AGatewayResolutionMiss", "severity": "warning"}


def test_every_query_of_the_dashboard_and_the_rules_finds_its_metrics(gateway, prometheus, grpc_address):
    exercise(gateway, grpc_address)
    targets = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
    for target in targets:
        in_legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        for labels, _ in prometheus.series(target["expr"]):
            assert in_legend <= labels.keys(), target

    # A query has a result even when one side of an `or` is misspelt, and a quiet alert has none.
    queries = [each["expr"] for each in targets + RULES["groups"][0]["rules"]]
    queries += [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    named = set(re.findall(r"\b(?:a2a_gateway|process)_\w+", " ".join(queries)))
    assert named <= set(prometheus.api("label/__name__/values"))


def test_operator_gets_the_same_rules():
    assert yaml.safe_load((DEPLOY / "kubernetes/monitoring/rules.yaml").read_text())["spec"] == RULES
