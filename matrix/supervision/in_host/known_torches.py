"""What an interpreter's torch said of itself, kept so that a launcher need not wait for its import."""

import contextlib
import json
from pathlib import Path

from matrix.core.digests import digest
from matrix.rankside.messages import TorchFacts
from matrix.supervision.orders import Interpreter


def load(interpreter: Interpreter) -> TorchFacts | None:
    try:
        return TorchFacts(**json.loads(_file_of(interpreter).read_bytes()))
    except (OSError, ValueError, TypeError):  # not yet there, or not yet whole
        return None


def save(interpreter: Interpreter, facts: TorchFacts) -> None:
    with contextlib.suppress(OSError):  # the cache may be read-only
        (file := _file_of(interpreter)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(facts._asdict()))


def _file_of(interpreter: Interpreter) -> Path:
    """Its folder is named after the contents of the environment, and goes when that does."""
    assert interpreter.compile_cache
    return Path(interpreter.compile_cache, f"torch-{digest(repr(interpreter))}.json")
