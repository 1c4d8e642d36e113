"""What the ranks of one attempt share on a node: a folder and a port."""

import contextlib
import os
import shutil
import socket
import tempfile
import time
from pathlib import Path

from matrix.core.errors import InfraError, TransientError
from matrix.rankside import folders
from matrix.supervision import snapshots
from matrix.supervision.in_slot.commands import write_commands
from matrix.supervision.orders import Workspace, WorkspaceOrder

_FULL_DISK_BYTES = 16 << 20


class AttemptWorkspace:
    def __init__(self, order: WorkspaceOrder, closing: contextlib.ExitStack) -> None:
        self._order, self._began = order, time.time()
        try:
            folder = tempfile.mkdtemp(prefix="a", dir=os.path.dirname(order.fork_server))
            closing.callback(folders.remove, folder)
            self.paths = Workspace(folder, _reserve_port(closing) if order.master_address else 0)
            os.mkdir(self.paths.temporary)
            os.mkdir(self.paths.shared)
            write_files(Path(self.paths.copy), order.files)
            Path(self.paths.selection).write_text(order.selection)
            if order.project:
                snapshots.copy(order.project, self.paths.copy, self.paths.own_packages)
                import_path = [self.paths.own_packages, *order.interpreter.import_path]
                write_commands(self.paths.commands, order.interpreter.python, import_path)
        except FileNotFoundError as error:
            raise TransientError(f"the run's scratch folder is gone: {error}") from error
        except OSError as error:
            raise InfraError(f"cannot write the attempt's folder: {error}") from error

    def disk_is_full(self) -> bool:
        return shutil.disk_usage(self.paths.folder).free < _FULL_DISK_BYTES

    def drop_unfinished_builds(self) -> None:
        """Remove new libraries from the shared cache, where a compiler that we killed may have left half."""
        if self._order.compile_cache:
            for path in Path(self._order.compile_cache).rglob("*"):
                with contextlib.suppress(OSError):
                    if path.suffix in (".so", ".o", ".gch") and path.stat().st_mtime >= self._began:
                        path.unlink()


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write the files. A name that ends in a slash is a folder."""
    for name, content in files.items():
        (folder / os.path.dirname(name)).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            (folder / name).write_bytes(content)
            if content.startswith((b"#!", b"\x7fELF")):
                (folder / name).chmod(0o755)


def _reserve_port(closing: contextlib.ExitStack) -> int:
    """Bind a port without listening: the kernel gives it to nobody else, yet a store can listen on it."""
    holder = closing.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port: int = holder.getsockname()[1]
    return port
