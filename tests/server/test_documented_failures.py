"""The pages on failures, guarantees and monitoring, held against the code."""

import json
import re
from pathlib import Path

from gateway.protocol.errors import Reason, Stage

ROOT = Path(__file__).parents[2]
SECTIONS = {
    "Misses": Stage.MISS,
    "Failed calls": Stage.CALL,
    "Refused at admission": Stage.ADMISSION,
    "Requests that cannot be carried out": Stage.REQUEST,
}


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def test_every_reason_is_documented_with_its_stage_its_status_and_what_to_do():
    documented = [
        (name, SECTIONS[section.partition("\n")[0]], status)
        for section in page("failures").split("\n## ")
        for name, status in re.findall(r"^\| `(\w+)` \| ([\w ]+) \| .+ \| .+ \|$", section, re.MULTILINE)
    ]
    assert documented == [(reason.value, reason.stage, str(reason.status or "By code")) for reason in Reason]


async def test_documented_error_is_the_real_one(gateway):
    shown = re.search(r"```json\n(.*?)```", page("failures"), re.DOTALL)[1]
    assert (await gateway.send("billing.example")).json == json.loads(shown)


async def test_every_metric_is_documented_with_its_type(gateway):
    await gateway.send("gone.invalid")
    served = re.findall(
        r"^# TYPE (a2a_gateway_\w+) (\w+)$", (await gateway.get("/metrics")).body.decode(), re.MULTILINE
    )
    assert set(re.findall(r"^\| `(a2a_gateway_\w+)` \| (\w+) \|", page("monitoring"), re.MULTILINE)) == set(served)


def test_every_test_that_a_guarantee_names_exists():
    sources = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").glob("*/test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", page("guarantees")))
    assert named
    assert named - set(re.findall(r"def (test_\w+)", sources)) == set()
