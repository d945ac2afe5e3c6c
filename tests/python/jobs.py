"""Starts the processes of a distributed job."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

from driver import WATCHDOG_SECONDS

ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    # PyTorch's store asks the name server about each peer, even 127.0.0.1. With no attempts, nothing is sent.
    "RES_OPTIONS": "attempts:0",
    # Where PyTorch was installed without bytecode, each process would otherwise compile it again.
    "PYTHONDONTWRITEBYTECODE": "",
}


def launch(script, folder, environments):
    """Runs `script` once with each environment, all at once, and gives what each rank records."""
    # A socket that is bound and does not listen keeps the port from others, and lets PyTorch have it.
    port = socket.socket()
    port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    port.bind(("127.0.0.1", 0))
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port.getsockname()[1])}
    common = os.environ | ENVIRONMENT | meeting | {"CUDA_VISIBLE_DEVICES": ""}
    common["PYTHONPATH"] = os.pathsep.join(sys.path)
    with port, (folder / "log").open("w") as log, contextlib.ExitStack() as stack:
        command, processes = [sys.executable, script, folder], []
        for own in environments:
            process = subprocess.Popen(
                command, env=common | own, cwd=folder, stdout=log, stderr=log, start_new_session=True
            )
            # Lightning's launcher starts the other rank in the same process group.
            stack.callback(end_group, process)
            processes.append(process)
        for process in processes:
            assert process.wait(2 * WATCHDOG_SECONDS) == 0, (folder / "log").read_text()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def end_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
