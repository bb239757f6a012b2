"""The image, the Compose file and the manifests, run as they are written. containers.py says how."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.system.containers import POD_IP, Network, build
from tests.system.programs import DEPLOY, GRPC_SEND, SEND, run

KEY = "planner-key-0123456789"
SECRET = {"planner": KEY, "push-relay": "relay-key-" + "0123456789" * 3}
# What Kubernetes gives every pod in a namespace that has the shared gateway's Service.
SERVICE_LINKS = {
    "A2A_GATEWAY_SERVICE_HOST": "10.96.0.7",
    "A2A_GATEWAY_SERVICE_PORT": "8080",
    "A2A_GATEWAY_SERVICE_PORT_HTTP": "8080",
    "A2A_GATEWAY_SERVICE_PORT_GRPC": "50051",
    "A2A_GATEWAY_SERVICE_PORT_PUSH": "8082",
    "A2A_GATEWAY_PORT": "tcp://10.96.0.7:8080",
    "A2A_GATEWAY_PORT_8080_TCP": "tcp://10.96.0.7:8080",
    "A2A_GATEWAY_PORT_8080_TCP_ADDR": "10.96.0.7",
    "A2A_GATEWAY_PORT_8080_TCP_PORT": "8080",
    "A2A_GATEWAY_PORT_8080_TCP_PROTO": "tcp",
}
ECHO = "/agents/echo.default.svc:9000/"


@pytest.fixture(scope="module")
def image():
    # Not tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o755)
        yield build(Path(root))


@pytest.fixture
def network(spawn, image):
    return Network(spawn, image, ["demo", "gateway", "echo.default.svc", "a2a-gateway.default.svc"])


def kustomize(name):
    """The objects of a kustomization, by kind and name."""
    objects = yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes" / name))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def compose_services():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    return json.loads(run(*command, "--file", DEPLOY / "compose.yaml", "config", "--format", "json"))["services"]


def wait_for(network, process, url):
    process.wait_until(lambda: network.fetch(url)[0] == 200)


def assert_echoes(network, url, headers=None):
    status, body = network.fetch(url, SEND, headers)
    assert status == 200
    assert "hello" in json.dumps(json.loads(body).get("result")), body


def send_over_grpc(network, port, agent, key=""):
    """What a client in another container of the same image prints."""
    client = network.start(entrypoint=["python3", "-c", GRPC_SEND, f"127.0.0.1:{port}", agent, key])
    client.popen.wait(60)
    return client.log


def assert_relay_is_at(network, url):
    status, body = network.fetch(f"{url}/push/no-seal", {"kind": "task"})
    assert (status, json.loads(body)["error"]["message"]) == (404, "bad_seal")


def value_of(variable):
    source = variable.get("valueFrom")
    return {"metadata.namespace": "default"}[source["fieldRef"]["fieldPath"]] if source else variable["value"]


def port_of(container, port):
    return {each["name"]: each["containerPort"] for each in container["ports"]}.get(port, port)


def start_pod(network, image, objects, name):
    """Do a kubelet's work for the gateway's container: mount its volumes, start it, and pass its probes."""
    pod = objects["Deployment", name]["spec"]["template"]["spec"]
    [container] = [c for c in pod.get("initContainers", []) + pod["containers"] if c["name"] == "a2a-gateway"]
    for mount in container["volumeMounts"]:
        [volume] = [each for each in pod["volumes"] if each["name"] == mount["name"]]
        files = SECRET if "secret" in volume else objects["ConfigMap", volume["configMap"]["name"]]["data"]
        for file, text in files.items():
            image.write(f"{mount['mountPath']}/{file}", text)
    env = SERVICE_LINKS | {each["name"]: value_of(each) for each in container.get("env", [])}
    process = network.start(entrypoint=container.get("command"), args=container["args"], env=env)

    [scraped] = kustomize("monitoring")["PodMonitor", "a2a-gateway"]["spec"]["podMetricsEndpoints"]
    probes = [probe["httpGet"] for kind, probe in container.items() if kind.endswith("Probe")]
    assert len(probes) == 2
    for probe in [*probes, {"port": scraped["port"], "path": "/metrics"}]:
        wait_for(network, process, f"http://{POD_IP}:{port_of(container, probe['port'])}{probe['path']}")
    return process, container


@pytest.fixture
def echo(network):
    [container] = kustomize("sidecar")["Deployment", "echo"]["spec"]["template"]["spec"]["containers"]
    process = network.start(entrypoint=container["command"])
    wait_for(network, process, "http://echo.default.svc:9000/.well-known/agent-card.json")


def test_containers_are_not_root_and_cannot_write(network):
    process = network.start(entrypoint=["sh", "-c", "id -u; mktemp"])
    process.popen.wait(30)
    assert process.log.splitlines()[0] == "10001"
    assert "Read-only file system" in process.log


def test_image_without_settings_says_in_one_line_what_to_add(network):
    process = network.start()
    assert process.popen.wait(30) != 0
    [line] = process.log.splitlines()
    assert "callers" in line
    assert "allow_anonymous" in line


@pytest.mark.parametrize("env", [{}, {"A2A_GATEWAY_LISTEN": "0.0.0.0:7000"}], ids=["8080", "7000"])
def test_image_serves_and_its_health_check_follows_it(network, image, env):
    def health():
        return network.start(entrypoint=image.commands["HEALTHCHECK"], env=env).popen.wait(30)

    gateway = network.start(args=["serve", "--allow-anonymous", "--demo"], env=env)
    gateway.wait_until(lambda: health() == 0)
    url = f"http://{POD_IP}:{7000 if env else 8080}"
    assert_echoes(network, f"{url}/agents/demo/")
    assert [network.fetch(url + page)[0] for page in ("/", "/validate", "/openapi.json")] == [200, 200, 200]
    gateway.popen.terminate()
    assert gateway.popen.wait(30) == 0
    assert health() == 1


def test_compose_mounts_what_exists_and_publishes_on_loopback_only():
    services = compose_services()
    assert services.keys() == {"demo", "gateway", "prometheus", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    sources = [Path(volume["source"]) for service in services.values() for volume in service.get("volumes", [])]
    assert sources
    assert all(source.exists() for source in sources)


def test_compose_gateway_reaches_its_demo_agent_and_is_scraped_where_prometheus_looks(network):
    services = compose_services()
    demo, gateway = (
        network.start(entrypoint=service["entrypoint"], args=service["command"], env=service.get("environment"))
        for service in (services["demo"], services["gateway"])
    )
    wait_for(network, demo, "http://demo:9000/.well-known/agent-card.json")
    url = f"http://gateway:{services['gateway']['ports'][0]['target']}"
    wait_for(network, gateway, f"{url}/readyz")
    assert_echoes(network, f"{url}/agents/demo/")
    assert 'text: "hello"' in send_over_grpc(network, services["gateway"]["ports"][1]["target"], "demo")
    assert_relay_is_at(network, services["gateway"]["environment"]["A2A_GATEWAY_PUSH_RELAY__URL"])

    [job] = yaml.safe_load((DEPLOY / "prometheus/prometheus.yaml").read_text())["scrape_configs"]
    assert 'agent="demo"' in network.fetch(f"http://{job['static_configs'][0]['targets'][0]}/metrics")[1]


def test_sidecar_passes_its_probes_and_relays_for_its_own_pod_only(network, image, echo):
    _, container = start_pod(network, image, kustomize("sidecar"), "my-app")
    assert container["restartPolicy"] == "Always"
    assert_echoes(network, f"http://127.0.0.1:8080{ECHO}")
    assert network.fetch(f"http://{POD_IP}:8080{ECHO}", SEND)[0] == 0
    assert network.fetch(f"http://{POD_IP}:8081{ECHO}", SEND)[0] == 404


def test_shared_gateway_passes_its_probes_and_relays_with_a_key_only(network, image, echo):
    objects = kustomize("shared")
    process, container = start_pod(network, image, objects, "a2a-gateway")
    service = objects["Service", "a2a-gateway"]["spec"]["ports"]
    ports = {each["name"]: port_of(container, each["targetPort"]) for each in service}
    assert ports == {each["name"]: each["port"] for each in service} == {"http": 8080, "grpc": 50051, "push": 8082}
    url, relay = f"http://a2a-gateway.default.svc:8080{ECHO}", "http://a2a-gateway.default.svc:8082"
    assert_echoes(network, url, {"A2A-Gateway-Key": KEY})
    assert network.fetch(url, SEND)[0] == 401
    assert 'text: "hello"' in send_over_grpc(network, ports["grpc"], "echo.default.svc:9000", KEY)
    assert "UNAUTHENTICATED" in send_over_grpc(network, ports["grpc"], "echo.default.svc:9000")
    assert_relay_is_at(network, relay)
    assert network.fetch(relay + ECHO, SEND, {"A2A-Gateway-Key": KEY})[0] == 404
    process.popen.terminate()
    assert process.popen.wait(30) == 0


def test_selectors_find_the_gateways_pods():
    shared, sidecar = kustomize("shared"), kustomize("sidecar")

    def selects(selector, deployment):
        return selector and selector.items() <= deployment["spec"]["template"]["metadata"]["labels"].items()

    deployment = shared[
        "Deployment", shared["HorizontalPodAutoscaler", "a2a-gateway"]["spec"]["scaleTargetRef"]["name"]
    ]
    assert selects(shared["Service", "a2a-gateway"]["spec"]["selector"], deployment)
    assert selects(shared["PodDisruptionBudget", "a2a-gateway"]["spec"]["selector"]["matchLabels"], deployment)
    monitored = kustomize("monitoring")["PodMonitor", "a2a-gateway"]["spec"]["selector"]["matchLabels"]
    assert selects(monitored, deployment)
    assert selects(monitored, sidecar["Deployment", "my-app"])
    assert not selects(monitored, sidecar["Deployment", "echo"])
