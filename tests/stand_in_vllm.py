"""Stands in for the `vllm` command, with a scripted model. `--act` says how it misbehaves."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from scripted import Raw, ScriptedServer, climbing, error

options = dict(word[2:].partition("=")[::2] for word in sys.argv[3:])
act, began = options.get("act"), time.monotonic()
signal.signal(signal.SIGTERM, signal.SIG_IGN if act == "linger" else signal.SIG_DFL)
engine = subprocess.Popen(["sleep", "600"])
record = {"pids": [os.getpid(), engine.pid], "argv": sys.argv[1:], "env": dict(os.environ)}
Path("started.json").write_text(json.dumps(record))


def crash():
    print(
        f"(EngineCore pid=7) ERROR 01-02 10:00:00 [core.py:9] ValueError: no room {os.environ['VLLM_API_KEY']}"
    )
    print(
        "(APIServer pid=6) RuntimeError: Engine core initialization failed. See root cause above."
    )
    os._exit(3)


def script(body):
    if server.headers_seen[-1]["authorization"] != f"Bearer {os.environ['VLLM_API_KEY']}":
        return error(401, "no key")
    if len(server.requests) > 14 and act == "die":
        crash()
    if act == "linger":
        time.sleep(600)
    return climbing(body | {"seed": len(server.requests)})


if act == "fail":
    crash()
print("Initializing an engine with config: dtype=torch.bfloat16, device_config=cuda")
server = ScriptedServer(script, int(options["port"]))
server.routes["/health"] = lambda body: Raw(200 if time.monotonic() > began + 0.5 else 503, "")
time.sleep(600)
