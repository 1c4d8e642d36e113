"""Keep torch from asking DNS for the name of a loopback address.

It does so for a log line on every store connection, which leaves the machine, and stalls for
seconds where no name server answers.
"""

from __future__ import annotations

import contextlib
import re
import threading
from typing import Iterator

from . import processes

_configure_lookup = getattr(processes.LIBC, "__nss_configure_lookup", None)  # glibc only
_USUAL = re.search(r"^hosts:([^#\n]*)", processes.read("/etc/nsswitch.conf"), re.M)


@contextlib.contextmanager
def without_dns_for(host: str) -> Iterator[None]:
    # The setting holds for the whole process, and another thread of the script may need DNS just now.
    if _configure_lookup is None or host not in ("127.0.0.1", "localhost") or threading.active_count() > 1:
        yield
        return
    _configure_lookup(b"hosts", b"files")
    try:
        yield
    finally:
        _configure_lookup(b"hosts", _USUAL.group(1).strip().encode() if _USUAL else b"files dns")
