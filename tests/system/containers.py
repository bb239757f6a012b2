"""Carry out the Dockerfile and run what it makes, on a machine with no container engine.

The base image is stood in for by the system's Python, and the image's folders lie under a temporary root. Each
container gets the image's user and variables, a read-only file system, and a network that has loopback only.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.system.programs import DEPLOY, ROOT, program, run

POD_IP = "10.0.0.2"
_BASE_PATH = "/usr/bin:/bin"
_AS_ROOT = os.geteuid() == 0


@dataclass
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": _BASE_PATH})
    user: str = "0:0"
    commands: dict = field(default_factory=dict)  # ENTRYPOINT, CMD and HEALTHCHECK

    def rooted(self, text):
        return re.sub(r"/(opt|etc)/a2a-gateway|/src\b", lambda path: f"{self.root}{path[0]}", text)

    def write(self, path, text):
        file = Path(self.rooted(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self.rooted(text))


def build(root):
    text = re.sub(r"(?m)^#.*\n|\\\n", "", (DEPLOY / "Dockerfile").read_text())
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    image, folder = Image(root), root
    for instruction, rest in re.findall(r"(?m)^(\w+) (.*)", image.rooted(text)):
        match instruction, shlex.split(rest):
            case "FROM", _:
                image = Image(root)
            case "ARG" | "ENV", pairs:
                image.env |= dict(pair.replace("$PATH", image.env["PATH"]).split("=", 1) for pair in pairs)
            case "WORKDIR", [path]:
                folder = Path(path)
                folder.mkdir()
            case "COPY", ["--from=build", source, target]:
                # The stages share one root, so removing the sources is all that is left to do.
                assert source == target
                shutil.rmtree(folder)
            case "COPY", [*sources, target]:
                assert set(sources) <= let_in, ".dockerignore hides what the Dockerfile copies"
                run("cp", "-r", *sources, folder / target, cwd=ROOT)
            case "RUN", _:
                run("sh", "-c", rest, cwd=folder, env=os.environ | image.env)
            case "USER", [user]:
                image.user = user
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK", _:
                image.commands[instruction] = json.loads(rest[rest.index("[") :])
            case _:
                assert instruction == "EXPOSE", f"{instruction} is not imitated here"
    return image


class Network:
    """A network namespace in which every given host name leads to POD_IP."""

    def __init__(self, spawn, image, names):
        self._spawn, self._image, self._names = spawn, image, names
        self._hosts = image.root / "hosts"
        self._hosts.write_text(f"127.0.0.1 localhost\n{POD_IP} {' '.join(names)}\n")
        setup = f"ip link set lo up && ip address add {POD_IP} dev lo && echo ready && exec sleep infinity"
        holder = spawn(program("unshare"), "--net", *([] if _AS_ROOT else ["--map-root-user"]), "sh", "-c", setup)
        holder.wait_until(lambda: "ready" in holder.log)
        self._enter = ["nsenter", f"--target={holder.popen.pid}", "--net"]
        self._enter += [] if _AS_ROOT else ["--user", "--preserve-credentials"]

    def start(self, *, entrypoint=None, args=None, env=None):
        """Start a container. As in Docker and Kubernetes, a new entry point also drops the image's CMD."""
        image = self._image
        command = [*(entrypoint or image.commands["ENTRYPOINT"])]
        command += args or ([] if entrypoint else image.commands["CMD"])
        variables = [f"{name}={value}" for name, value in (image.env | (env or {})).items()]
        uid, gid = image.user.split(":")
        if _AS_ROOT:
            become = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--no-new-privs"]
        else:
            become = ["unshare", f"--map-user={uid}", f"--map-group={gid}"]
        mounts = f"""mount --bind {self._hosts} /etc/hosts
            for place in / $(findmnt --noheadings --output TARGET --target {image.root}); do
                mount -o remount,bind,ro "$place"
            done
            exec "$@" """
        isolate = ["unshare", "--mount", "sh", "-ec", mounts, "sh"]
        inside = [image.rooted(word) if str(image.root) not in word else word for word in variables + command]
        return self._spawn(*self._enter, *isolate, *become, "env", "-i", *inside, cwd="/")

    def fetch(self, url, body=None, headers=None):
        """The status and the body, asked from inside. The status is 0 when nothing listens."""
        options = [word for name in self._names for word in ("--connect-to", f"{name}::{POD_IP}:")]
        options += [word for name, value in (headers or {}).items() for word in ("--header", f"{name}: {value}")]
        options += ["--json", json.dumps(body)] if body else []
        command = [*self._enter, program("curl"), "--silent", "--noproxy", "*", "--write-out", "%{http_code}"]
        output = subprocess.run([*command, *options, url], capture_output=True, text=True, timeout=30).stdout
        return int(output[-3:]), output[:-3]
