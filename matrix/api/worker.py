"""Run a workflow in a process of its own.

Ray takes over the process that starts it: its variables, its signals, and its one connection to a Ray.
The caller's must stay as it is, and may have a Ray or an event loop already.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from matrix.core.errors import InfraError, InputError, RunFolderError
from matrix.core.stopping import stop_signals_handled
from matrix.core.url_secrets import without_secrets
from matrix.engine.progress import Listener, Progress
from matrix.spec.options import Given

# It finds the caller's copy of this package, and no module in the working folder.
_START = "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; import {0}; {0}.serve()"
_ROOT = Path(__file__).resolve().parents[2]


def call(command: str, given: Given, listener: Listener | None) -> Path:
    """Return the run's folder. Whatever is raised here meanwhile, the run has stopped before it goes on."""
    ours, theirs = Pipe()
    with ours, tempfile.TemporaryFile("w+", errors="replace") as output:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", _START.format(__name__), str(_ROOT), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # a Ctrl-C reaches it once, through us
            )
        try:
            ours.send((command, given))
            while isinstance(answer := _next_from(ours), Progress):
                if listener:
                    listener(answer)
        finally:
            ours.close()  # which stops it, also if we are killed
            process.wait()
        if answer is None:
            output.seek(0)
            last_words = without_secrets(output.read())[-2000:]
            raise InfraError(f"the run's process ended with {process.returncode}. {last_words}".strip())
    if isinstance(answer, BaseException):
        raise answer
    return answer


def _next_from(channel: Connection) -> Progress | Path | Exception | None:
    try:
        found: Progress | Path | Exception = channel.recv()
    except (EOFError, ConnectionError):
        return None
    return found


def serve() -> None:
    from matrix.workflows.qualify import qualify
    from matrix.workflows.run import run

    channel = Connection(int(sys.argv[2]))
    os.set_inheritable(channel.fileno(), False)
    command, given = channel.recv()

    def send(value: object) -> None:
        with contextlib.suppress(ConnectionError):
            channel.send(value)

    def stop_with_the_caller() -> None:
        _next_from(channel)
        os.kill(os.getpid(), signal.SIGTERM)

    with stop_signals_handled():
        threading.Thread(target=stop_with_the_caller, daemon=True).start()
        try:
            send((run(given, send).path if command == "run" else qualify(given, send).folder).absolute())
        except InputError as error:
            send(InputError(without_secrets(str(error))))
        except (InfraError, RunFolderError, OSError) as error:
            send(InfraError(without_secrets(str(error))))
        except Exception:
            send(
                InfraError(
                    without_secrets(f"a bug in matrix itself; please report it\n{traceback.format_exc()}")
                )
            )
