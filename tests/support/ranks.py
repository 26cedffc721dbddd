"""The processes of one job, which meet on the loopback address."""

import contextlib
import os
import socket
import subprocess


def _free_endpoints(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def run_ranks(count, command_of, timeout=None, **options):
    """`command_of` takes a rank, and the options are Popen's. All must exit with 0."""
    endpoints = _free_endpoints(count)
    shared = {
        "PADDLE_TRAINERS_NUM": str(count),
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_DISTRI_BACKEND": "gloo",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank, endpoint in enumerate(endpoints):
            own = {"PADDLE_TRAINER_ID": str(rank), "PADDLE_CURRENT_ENDPOINT": endpoint}
            process = subprocess.Popen(command_of(rank), env=os.environ | shared | own, **options)
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in ranks:
            if process.wait(timeout) != 0:
                raise subprocess.CalledProcessError(process.returncode, process.args)
