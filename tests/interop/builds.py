"""Install and build what the peers need, once, in a cache."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.interop.processes import SetupError

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "a2a-interop"


def build(name: str, files: list[Path], steps: list[list[str]]) -> Path:
    """Return a folder in which the steps have run on a copy of the files."""
    root = os.path.commonpath([file.parent for file in files])
    contents = {file.relative_to(root): file.read_bytes() for file in sorted(files)}
    folder = CACHE / f"{name}-{hashlib.sha256(repr((contents, steps)).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / "installed").exists():
            return folder
        print(f"installing {name} into {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        for path, content in contents.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        for step in steps:
            done = subprocess.run(step, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                raise SetupError(f"{shlex.join(step)} failed:\n{(done.stdout + done.stderr)[-2000:]}")
        (folder / "installed").touch()
    return folder


def install(requirements: Path) -> Path:
    """Return a Python environment that holds these requirements."""
    # The path of a virtual environment's own Python would make each checkout install everything again.
    python = str(Path(sys.executable).resolve())
    steps = [[python, "-m", "venv", "."], ["bin/python", "-m", "pip", "install", "-r", requirements.name]]
    return build(requirements.stem, [requirements], steps)
