"""Results as Markdown."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from benchmarks.rows import Row
from benchmarks.servers import NGINX

SCALES = {"µs": 1e6, "ms": 1e3, "KB": 1e-3, "MB": 1e-6}
HEADER = "| Row | Work | Measured | Target | Result | Figures |\n|---|---|--:|--:|---|---|"


@dataclass(frozen=True)
class Figure:
    label: str
    unit: str
    amount: float  # in seconds or bytes

    @property
    def scaled(self):
        return self.amount * SCALES[self.unit]

    def __str__(self):
        return f"{self.label} {number(self.scaled)} {self.unit}"


@dataclass(frozen=True)
class Result:
    row: Row
    subject: Figure
    baseline: Figure | None = None

    @property
    def value(self):
        return self.subject.amount / self.baseline.amount if self.baseline else self.subject.scaled

    @property
    def met(self):
        return self.value >= self.row.bound if self.row.at_least else self.value <= self.row.bound

    def __str__(self):
        unit = "x" if self.baseline else self.subject.unit
        target = f"{'≥' if self.row.at_least else '≤'} {self.row.bound} {unit}"
        figures = "; ".join(str(figure) for figure in (self.subject, self.baseline) if figure)
        return line(self.row, "met" if self.met else "**missed**", figures, f"{number(self.value)} {unit}", target)


def number(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def line(row, verdict, note, measured="", target=""):
    note = " ".join(note.split()).replace("|", r"\|")
    return f"| `{row.name}` | {row.title} | {measured} | {target} | {verdict} | {note} |"


def program_version(*command):
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    found = re.search(r"\d+\.\d+\.\d+", output)
    return found[0] if found else "(version unknown)"


def machine(litellm_venv):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = [
        f"{name} {version(name)}" for name in ("a2a-gateway", "aiohttp", "uvloop", "orjson", "grpcio", "protobuf")
    ]
    versions += [f"Python {platform.python_version()}"]
    versions += [f"nginx {program_version(NGINX, '-v')}", f"wrk {program_version('wrk', '-v')}"]
    if litellm_venv:
        script = "from importlib.metadata import version; print(version('litellm'))"
        versions += [f"LiteLLM {program_version(litellm_venv / 'bin/python', '-c', script)}"]
    return (
        f"- Machine: {model[1] if model else 'unnamed CPU'} ({platform.machine()}), {os.cpu_count()} cores, "
        f"{memory:.0f} GiB, Linux {platform.release()}\n- Versions: {', '.join(versions)}"
    )
