import os
import subprocess
import sys
from itertools import count

import pytest
import yaml

from tests.system.programs import Gateway, Process, free_ports, listening


@pytest.fixture
def spawn(tmp_path):
    """Start a command that is killed when the test ends; with `port`, wait until it listens there."""
    processes = []

    def spawn(*command, port=None, **options):
        log_file = tmp_path / f"process-{len(processes)}.log"
        with log_file.open("w") as log:
            process = Process(subprocess.Popen(command, stdout=log, stderr=log, **options), log_file)
        processes.append(process)
        if port:
            process.wait_until(lambda: listening(port))
        return process

    yield spawn
    for process in processes:
        process.kill()


@pytest.fixture
def start_gateway(spawn, tmp_path):
    """`start_gateway("--demo", config={...}, env={...})` runs `serve` on free ports and returns a `Gateway`."""
    numbers = count()

    def start_gateway(*flags, config=None, env=None):
        port, metrics_port = free_ports(2)
        flags += ("--listen", f"127.0.0.1:{port}", "--metrics-listen", f"127.0.0.1:{metrics_port}")
        if config is not None:
            file = tmp_path / f"gateway-{next(numbers)}.yaml"
            file.write_text(yaml.safe_dump(config))
            flags += ("--config", file)
        process = spawn(sys.executable, "-m", "gateway", "serve", *flags, env=os.environ | (env or {}), port=port)
        process.wait_until(lambda: listening(metrics_port))
        return Gateway(process, f"http://127.0.0.1:{port}", f"http://127.0.0.1:{metrics_port}/metrics")

    return start_gateway


@pytest.fixture
def site(spawn, tmp_path):
    """The URL and the folder of a plain web server, which has no card until the test writes one."""
    folder = tmp_path / "site"
    (folder / ".well-known").mkdir(parents=True)
    [port] = free_ports(1)
    spawn(sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port), cwd=folder, port=port)
    return f"http://127.0.0.1:{port}", folder
