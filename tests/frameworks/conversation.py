"""What the caller_*.py programs share. Each reads conversations as JSON from its argument, and prints their outcomes.

A caller supplies `converse(url, stream, texts)`. It sends the texts in one context, and for each it yields what its
library handed back: a list of texts, in which a file stands as a data URL.
"""

import asyncio
import base64
import json
import sys

TIMEOUT_SECONDS = 60


def data_url(media_type, content):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


async def outcome(turns):
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return {"turns": [turn async for turn in turns]}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def main(converse):
    async def outcomes():
        return [await outcome(converse(**conversation)) for conversation in json.loads(sys.argv[1])]

    print(json.dumps(asyncio.run(outcomes())))
