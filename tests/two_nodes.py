"""A real Ray cluster on loopback: a head that takes no evaluations, and worker nodes that do."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps it on 127.0.0.1, on any system
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(),
}


class Nodes:
    def __init__(self, process):
        self._process = process
        self.address = self._answer()

    def order(self, word):
        """`add` a worker node, or `kill` the oldest."""
        print(word, file=self._process.stdin, flush=True)
        self._answer()

    def _answer(self):
        return next(line.split()[1] for line in self._process.stdout if line.startswith("ready "))


@contextmanager
def cluster(cpus=1):
    with TemporaryDirectory(prefix="ray") as home:
        # Without this file the head asks cloud metadata services who it is, reporting or not.
        with open(f"{home}/ray_bootstrap_config.yaml", "w") as file:  # noqa: PTH123
            file.write("provider: {type: local}")
        environment = os.environ | ENVIRONMENT | {"HOME": home, "RAY_TMPDIR": home}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, __file__, str(cpus)]
        with subprocess.Popen(command, env=environment, **pipes) as process:
            yield Nodes(process)


def main(cpus):
    from ray.cluster_utils import Cluster

    node = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    nodes = Cluster()
    nodes.add_node(num_cpus=0, include_dashboard=False, _system_config=quick, **node)
    workers = [nodes.add_node(num_cpus=cpus, resources={"licence": 1}, **node)]
    try:
        print("ready", nodes.address, flush=True)
        for word in sys.stdin:
            if word.strip() == "add":
                workers.append(nodes.add_node(num_cpus=cpus, resources={"licence": 1}, **node))
            else:
                nodes.remove_node(workers.pop(0), allow_graceful=False)
            print("ready", nodes.address, flush=True)
    finally:
        nodes.shutdown()


if __name__ == "__main__":
    main(int(sys.argv[1]))
