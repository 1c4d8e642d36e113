"""A lock is stored, so it holds no secret. An install finds them again in what the user gave."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from matrix.core.errors import InfraError
from matrix.core.redaction import HIDDEN
from matrix.core.url_secrets import hidden, with_login
from matrix.environments.request import Lock
from matrix.spec.needs import name_in

_ADDRESS = re.compile(r"\S+://\S+?(?=@[0-9a-f]{40}|\s|$)")  # without the commit, which must stay


def sealed(lock: Lock) -> Lock:
    lock = lock | {"wheels": list(map(hidden, lock["wheels"]))}
    if "package" in lock:
        lock["package"] = hidden(lock["package"])
    if "notes" in lock:
        lock["notes"] = list(map(hidden, lock["notes"]))
    if "resolved" in lock:
        lock["resolved"] = list(map(hidden, lock["resolved"]))
    return lock


def seal_records(site_packages: Path) -> None:
    """Hide the secrets in an installer's note of where each package came from, which `pip freeze` prints."""
    for record in site_packages.glob("*.dist-info/direct_url.json"):
        record.write_text(hidden(record.read_text(encoding="utf-8")), encoding="utf-8")


def opened(pins: Sequence[str], given: str, resolve: Callable[[], Sequence[str]]) -> list[str]:
    """Put the secrets back. A token may come from anywhere, even a wheel's metadata, so uv is asked."""
    pins = [with_login(pin, given) for pin in pins]
    if not any(HIDDEN in pin for pin in pins):
        return pins
    addresses = {name_in(pin): found[0] for pin in resolve() if (found := _ADDRESS.search(pin))}
    for at, pin in enumerate(pins):
        if HIDDEN in pin and (found := _ADDRESS.search(pin)):
            if name_in(pin) not in addresses:
                raise InfraError(f"the requirements no longer lead to {hidden(pin)}")
            pins[at] = with_login(pin.replace(found[0], addresses[name_in(pin)]), given)
    return pins
