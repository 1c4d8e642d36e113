"""Linux's view of a process tree."""

from __future__ import annotations

import ctypes
import os

LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_CHILD_SUBREAPER = 36
_MADV_COLLAPSE = 25
_HUGE_PAGE = 2 << 20
_LARGEST_HEAP = 1 << 30  # anything larger is only reserved
_KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def adopt_orphans() -> None:
    """Make descendants that lose their parent our children from now on, whatever their session."""
    if LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def read(path: str) -> str:
    """Read a small file, or nothing if it is not there: under /proc, its process may have gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def memory(pid: int | str, key: str) -> int | None:
    """Read VmRSS (resident now) or VmHWM (its peak), in bytes. getrusage's peak may be the parent's."""
    words = read(f"/proc/{pid}/status").partition(f"{key}:")[2].split(None, 1)
    return int(words[0]) << 10 if words else None


def threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def children(pid: int) -> list[int]:
    if _KERNEL_LISTS_CHILDREN:
        return [int(child) for thread in threads(pid) for child in read(f"{thread}/children").split()]
    everyone = [entry for entry in os.listdir("/proc") if entry.isdigit()]
    return [int(p) for p in everyone if read(f"/proc/{p}/stat").rpartition(")")[2].split()[1:2] == [str(pid)]]


def family(pid: int) -> list[int]:
    members = [pid]
    for member in members:
        members.extend(children(member))
    return members


def use_huge_pages() -> None:
    """Move the heap into huge pages. A fork and an exit each walk every page, and those are far fewer.

    Linux 6.1 and later; elsewhere the calls fail and nothing changes.
    """
    for fields in map(str.split, read("/proc/self/maps").splitlines()):
        if fields[1] == "rw-p" and fields[5:] in ([], ["[heap]"]):
            start, end = (int(address, 16) for address in fields[0].split("-"))
            if end - start <= _LARGEST_HEAP:
                for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                    LIBC.madvise(ctypes.c_void_p(page), ctypes.c_size_t(_HUGE_PAGE), _MADV_COLLAPSE)


def return_code(status: int) -> int:
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
