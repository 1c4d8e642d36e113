"""The `matrix` command in a fork of a process that has imported it, which saves a start of Python each time.

A fork, and not the test's own process, because a run starts Ray, and Ray reads its settings only once.
"""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

from matrix import cli
from matrix.cli.main import invoke

_CONTEXT = multiprocessing.get_context("forkserver")


def start_server():
    commands = [module.name for module in pkgutil.iter_modules(cli.__path__, "matrix.cli.")]
    _CONTEXT.set_forkserver_preload([*commands, "scipy.stats", "unittest.mock"])
    forkserver.ensure_running()


def run(arguments, cwd, env, stdin, timeout, ray):
    """As `subprocess.run` with captured text. Without `ray`, threads take the place of its actors."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for path, text in zip(streams, [stdin or "", "", ""], strict=True):
            path.write_text(text)
        process = _CONTEXT.Process(target=_main, args=(arguments, cwd or os.getcwd(), env, streams, ray))
        process.start()
        try:
            process.join(timeout)
            code = process.exitcode
        finally:
            process.kill()
            process.join()
        stdout, stderr = (path.read_text() for path in streams[1:])
    if code is None:
        raise subprocess.TimeoutExpired(arguments, timeout, stdout, stderr)
    return subprocess.CompletedProcess(arguments, code, stdout, stderr)


def _main(arguments, cwd, env, streams, ray):
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    sys.stdin = open(0, closefd=False)
    sys.argv = ["matrix", *arguments]
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    if not ray:
        mock.patch("matrix.cluster.connection.connected", _threads).start()
    sys.exit(int(invoke(arguments)))


def _threads(address, *arguments, **options):
    from matrix.cluster.threads import without_ray

    return without_ray(*arguments, **options)
