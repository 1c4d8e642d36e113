"""Run a scan in a process of its own, under a Python that knows the code's syntax."""

import gc
import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

from matrix.core.errors import InfraError
from matrix.scanning.order import Order, Result

logger = logging.getLogger(__name__)
_START = "import sys; sys.path += sys.argv[1:]; import {0}; {0}.serve()"
_NEEDED = ("matrix", "astroid", "packaging", "typing_extensions")
_RECURSION_LIMIT, _OBJECTS_BETWEEN_COLLECTIONS = 5_000, 300_000
_MARK = b"\0the answer\0"


def run(order: Order, python: str) -> Result:
    """It gets nothing of that Python's but the standard library."""
    origins = (spec.origin for spec in map(find_spec, _NEEDED) if spec and spec.origin)
    folders = (str(Path(each).parents[each.endswith("__init__.py")]) for each in origins)
    command = [python, "-I", "-S", "-c", _START.format(__name__), *dict.fromkeys(folders)]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdin and process.stdout
        try:
            pickle.dump(order, process.stdin)
            process.stdin.flush()
        except BrokenPipeError:
            pass  # its output says why
        said = process.stdout.read()
    output, mark, answer = said.partition(_MARK)
    logger.debug("the scan printed: %s", text := output.decode(errors="replace").strip())
    result = pickle.loads(answer) if mark else text.rpartition("\n")[2]
    if not isinstance(result, Result):
        raise InfraError(f"the scan failed: {result or f'it ended with {process.returncode}'}")
    return result


def serve() -> None:
    from matrix.scanning.releases import ScanError
    from matrix.scanning.scan import scan

    order = pickle.load(sys.stdin.buffer)
    tempfile.tempdir = scratch = tempfile.mkdtemp(prefix="matrix-scan-")
    threading.Thread(target=_end_with_the_caller, args=[scratch], daemon=True).start()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # or much of the time goes into looking at live trees
    sys.setswitchinterval(0.0002)  # the threads that talk to the torches must not wait for the one that links
    sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        answer: object = scan(order)
    except ScanError as error:
        answer = str(error)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    sys.stdout.buffer.write(_MARK + pickle.dumps(answer))
    sys.stdout.flush()
    os._exit(0)


def _end_with_the_caller(scratch: str) -> None:
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
