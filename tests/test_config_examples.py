"""The examples in config/ are accepted as they are."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "config"


def check_config(file, variables):
    command = [sys.executable, "-m", "gateway", "check-config", file]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=60)


def secrets_of(file):
    return {
        name: f"secret-value-of-{name.lower()}".ljust(32, "-") for name in re.findall(r"\$\{(\w+)\}", file.read_text())
    }


@pytest.mark.parametrize("file", sorted(EXAMPLES.iterdir()), ids=lambda file: file.name)
def test_example_is_accepted(file):
    result = check_config(file, secrets_of(file))
    assert result.returncode == 0, result.stderr
    assert "secret-value" not in result.stdout + result.stderr


def test_example_without_one_of_its_secrets_is_refused_by_name():
    secrets = secrets_of(EXAMPLES / "shared.yaml")
    del secrets["BILLING_KEY"]
    result = check_config(EXAMPLES / "shared.yaml", secrets)
    assert result.returncode != 0
    assert "BILLING_KEY" in result.stderr
