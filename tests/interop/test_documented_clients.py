"""The curl and SDK examples of docs/clients.md work against `a2a-gateway serve --demo`."""

import json
import os

import pytest

from tests.interop import matrix, peers, processes
from tests.interop.snippets import FRAMEWORK_SNIPPETS, SNIPPETS, snippet

KEY = "a-key-for-the-documented-clients"
ECHO = "hello"


def artifact_text(task):
    return "".join(part["text"] for part in task["artifacts"][0]["parts"])


def streamed_text(output):
    events = [json.loads(line.removeprefix("data:")) for line in output.splitlines() if line.startswith("data:")]
    assert events[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
    chunks = [event["artifactUpdate"]["artifact"] for event in events if "artifactUpdate" in event]
    return "".join(part["text"] for chunk in chunks for part in chunk["parts"])


# Example: (the SDK that runs it, or None for the shell; how to read its output; what that must give)
EXAMPLES = {
    "curl-card": (None, lambda out: json.loads(out)["url"].rstrip("/").rpartition("/agents/")[2], "demo"),
    "curl-jsonrpc-1.0": (None, lambda out: artifact_text(json.loads(out)["result"]["task"]), ECHO),
    "curl-rest-1.0": (None, lambda out: artifact_text(json.loads(out)["task"]), ECHO),
    "curl-jsonrpc-0.3": (None, lambda out: artifact_text(json.loads(out)["result"]), ECHO),
    "curl-rest-0.3": (None, lambda out: artifact_text(json.loads(out)["task"]), ECHO),
    "curl-stream": (None, streamed_text, ECHO),
    "python-1.0": ("py1", str.strip, ECHO),
    "python-0.3": ("py03", str.strip, ECHO),
    "js-1.0": ("js1", str.strip, ECHO),
    "js-0.3": ("js03", str.strip, ECHO),
}
NPM_ALIASES = {"js1": "a2a-v1", "js03": "a2a-v03"}


def interpreter(sdk, folder):
    """The command that runs the source which follows it, with `folder` as the working directory."""
    if sdk is None:
        return ["sh", "-c"]
    packages = peers.installed(sdk)
    if sdk not in NPM_ALIASES:
        return [packages / "bin/python", "-c"]
    # The kit installs both JS generations under aliases; the examples import the real name.
    link = folder / "node_modules/@a2a-js/sdk"
    if not link.exists():
        link.parent.mkdir(parents=True)
        link.symlink_to(packages / "node_modules" / NPM_ALIASES[sdk])
    return ["node", "--input-type=module", "--eval"]


@pytest.fixture
def demo(start, tmp_path):
    """Start the gateway with these settings, and return a function that runs an example against it."""

    async def demo(settings):
        config = tmp_path / "gateway.yaml"
        config.write_text(json.dumps(settings))
        serve = [*matrix.GATEWAY, "serve", "--demo", "--config", config]
        url = await start("gateway", lambda port: [*serve, "--listen", f"{processes.HOST}:{port}"])

        async def run(name, **variables):
            argv = [*interpreter(EXAMPLES[name][0], tmp_path), snippet(name, "http://127.0.0.1:8080", url)]
            return await processes.capture(argv, cwd=tmp_path, env={"PATH": os.environ["PATH"], **variables})

        return run

    return demo


def assert_answered(name, done):
    _, read, expected = EXAMPLES[name]
    assert done.returncode == 0, done.stderr
    assert read(done.stdout) == expected


def test_every_example_on_the_page_has_a_test():
    assert set(SNIPPETS) == {*EXAMPLES, *FRAMEWORK_SNIPPETS}


@pytest.mark.parametrize("name", EXAMPLES)
async def test_example_reaches_the_demo_agent(demo, name):
    run = await demo({})
    assert_answered(name, await run(name))


@pytest.mark.parametrize("name", EXAMPLES)
async def test_example_sends_the_gateway_key(demo, name):
    run = await demo({"callers": {"reader": {"key": KEY, "agents": ["demo"]}}})
    assert_answered(name, await run(name, GATEWAY_KEY=KEY))
    refused = await run(name)
    assert refused.returncode != 0
    assert "401" in refused.stderr
