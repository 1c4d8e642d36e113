"""The floor: fork, run, os._exit, and nothing else. Runs under the torch being timed.

Usage: fork_loop.py SCRIPT WORLD_SIZE CELLS AT_ONCE. Prints the seconds of wall and CPU time.
"""

import ctypes
import gc
import os
import signal
import socket
import sys
import time

import torch.distributed  # noqa: F401


def start_cell(code, world_size):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    ranks = set()
    for rank in range(world_size):
        pid = os.fork()
        if pid == 0:
            os.environ.update(
                RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(world_size), MASTER_PORT=str(port)
            )
            try:
                exec(code, {"__name__": "__main__"})
            except BaseException:
                os._exit(1)
            os._exit(0)
        ranks.add(pid)
    return ranks


def main(script, world_size, cells, at_once):
    with open(script) as file:
        code = compile(file.read(), script, "exec")
    gc.freeze()
    ctypes.CDLL(None)["__nss_configure_lookup"](b"hosts", b"files")  # no DNS, as for our ranks
    began, used, running = time.monotonic(), sum(os.times()[:4]), []
    while cells or running:
        if cells and len(running) < at_once:
            running.append(start_cell(code, world_size))
            cells -= 1
            continue
        pid, status = os.wait()
        if status:
            for other in set().union(*running) - {pid}:  # or it would wait for its peer for ever
                os.kill(other, signal.SIGKILL)
            sys.exit("a rank of the bare loop failed")
        running = [ranks - {pid} for ranks in running if ranks != {pid}]
    print(time.monotonic() - began, sum(os.times()[:4]) - used)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
