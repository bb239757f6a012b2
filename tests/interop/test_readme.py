import asyncio
import re
import sys
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


async def test_readme_commands_give_the_readme_output(start):
    url = await start(
        "gateway", lambda port: [sys.executable, "-m", "gateway", "serve", "--demo", "--listen", f"{port}"]
    )
    sessions = "".join(re.findall(r"```console\n(.*?)```", README.read_text(), re.DOTALL))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert len(steps) == 3
    for command, printed in steps:
        process = await asyncio.create_subprocess_shell(command.replace("localhost:8080", url), stdout=-1)
        output = (await process.communicate())[0].decode()
        assert UUID.sub("ID", output.strip()) == UUID.sub("ID", printed.strip())
