"""Whether anything read a file in a folder. The kernel tells, so any reader counts, in any language."""

import os

from inotify_simple import INotify, flags


class ReadWatch:
    def __init__(self, folder: str) -> None:
        self._events = INotify()
        for parent, _, _ in os.walk(folder):
            self._events.add_watch(parent, flags.CLOSE_NOWRITE)

    def finish(self) -> bool:
        """Whether a file was read. Listing a folder is not reading, but an overflow of the queue is."""
        with self._events:
            heard = self._events.read(timeout=0)
        return any(event.mask & (flags.ISDIR | flags.IGNORED) == 0 for event in heard)
