"""A scripted model, quick enough not to be what a benchmark measures. It is no real model."""

import asyncio
import threading
import time
from random import Random

from aiohttp import web

PROGRAM = "def value():\n    return {}\n"


class Scripted:
    """Each reply is a new program with a random score, and comes after `delay` seconds."""

    def __init__(self, delay: float = 0) -> None:
        self.arrivals: list[float] = []
        self._delay = delay
        self._rng = Random(0)
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._reply)
        runner = web.AppRunner(app, access_log=None)
        self._loop.run_until_complete(runner.setup())
        self._loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _reply(self, request: web.Request) -> web.Response:
        self.arrivals.append(time.monotonic())
        await request.read()
        await asyncio.sleep(self._delay)
        code = PROGRAM.format(self._rng.random())
        message = {"role": "assistant", "content": f"```python\n{code}```"}
        return web.json_response(
            {
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 20},
            }
        )
