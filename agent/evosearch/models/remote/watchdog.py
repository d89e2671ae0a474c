"""Runs a command until this process's standard input closes, then ends all that it started.

The input closes however evo ends, a `kill -9` included. This must lead its own process group.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

GRACE = 5  # seconds
ENDED = "It ended with"


def main() -> None:
    server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        while not select.select([sys.stdin], [], [], 0.1)[0]:
            if (code := server.poll()) is not None:
                how = f"code {code}" if code >= 0 else f"a signal: {signal.strsignal(-code)}"
                print(f"{ENDED} {how}.", flush=True)
                break
        os.killpg(0, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            server.wait(GRACE)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
