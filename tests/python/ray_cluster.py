"""A Ray cluster on this machine that speaks to no other."""

import contextlib
import socket
import tempfile
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import jobs

# With a TPU, Ray would ask the cloud's metadata server for its kind.
NODE = {"node_ip_address": "127.0.0.1", "num_gpus": 0, "resources": {"TPU": 0}}
# A dead node refuses its checks at once, and a slow one still has ten seconds for each.
CHECKS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}


def add_worker(cluster):
    cluster.add_node(num_cpus=1, **NODE)


@contextlib.contextmanager
def running(workers):
    """Yields a cluster that this process and its children connect to. Its head runs no tasks."""
    with (
        # The paths of Ray's sockets would be too long in pytest's folders.
        tempfile.TemporaryDirectory(prefix="ray") as home,
        socket.socket() as closed,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # With usage statistics off, Ray still reports that they are off, unless it has no address for that.
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "nowhere")
        # It also asks the clouds' metadata servers where it runs, unless this file tells it.
        patch.setenv("HOME", home)
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        # Ray would otherwise replace 127.0.0.1 with the address that has a route to a public name server.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # Ray Train polls the dashboard's usual port, which may be another cluster's. This one refuses.
        closed.bind(("127.0.0.1", 0))
        patch.setenv("RAY_API_SERVER_ADDRESS", f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name, value in jobs.ENVIRONMENT.items():
            patch.setenv(name, value)
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=CHECKS, **NODE)
            for _ in range(workers):
                add_worker(cluster)
            patch.setenv("RAY_ADDRESS", cluster.address)
            ray.init(address=cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
