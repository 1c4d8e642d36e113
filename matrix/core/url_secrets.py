"""The secrets in the URLs of packages and indexes. Many a private index has its token in the path.

Nothing marks a part of a path as a token, so each is hidden unless it is known to be harmless.
"""

import os
import re
from collections.abc import Iterator

from matrix.core.redaction import HIDDEN, Redactor

_URL = re.compile(
    r"(?P<git>git\+)?https?://(?:(?P<login>[^/\s@\"']+)@)?(?P<host>[^/\s?#@`\"']+)"
    r"(?P<path>/[^\s?#`\"'<>()]*(?<![.,:;]))?"
)
_PUBLIC_HOST = re.compile(
    r"(github|gitlab)\.com|(test\.)?pypi\.org|files\.pythonhosted\.org|download\.pytorch\.org|huggingface\.co"
)
_HARMLESS = re.compile(
    rf"[a-z]{{0,10}}|.{{1,3}}|v?[\d.]{{1,8}}|(cu|cuda|rocm|py|cp|torch-?)[\d.]{{1,8}}|\$\{{\w+\}}|{re.escape(HIDDEN)}"
)
_FILE = re.compile(r".+\.(whl|tar\.gz|zip|metadata|html|txt|git)")
_WORDS = re.compile(r"[a-z._-]+")
_SHORTEST_ALONE = 12  # the redactor leaves a shorter secret in the names of builds


def secrets_in(text: str) -> list[str]:
    """Find its URLs' secrets. One that could be a word or a folder's name counts only after its host."""
    secrets = []
    for url in _URL.finditer(text):
        for start, end in _doubtful_parts(url):
            part = text[start:end]
            stands_alone = len(part) >= _SHORTEST_ALONE and not _WORDS.fullmatch(part)
            secrets.append(part if stands_alone else text[url.start("host") : end])
    return secrets


def teach(redactor: Redactor, text: str) -> None:
    redactor.learn_logins(text)
    for secret in secrets_in(text):
        redactor.learn({"TOKEN": secret})


def hidden(text: str) -> str:
    """Hide the logins and tokens of its URLs, whoever gave them."""
    for start, end in reversed([span for url in _URL.finditer(text) for span in _doubtful_parts(url)]):
        text = text[:start] + HIDDEN + text[end:]
    return Redactor()(text)


def with_login(line: str, given: str) -> str:
    """Put back the password that uv never prints, from the most similar URL that was given with one."""
    url = _URL.search(line)
    if not url or HIDDEN not in (url["login"] or ""):
        return line
    known = [each for each in _URL.finditer(given) if each["login"] and each["host"] == url["host"]]
    best = max(
        known,
        key=lambda each: len(os.path.commonprefix([each["path"] or "", url["path"] or ""])),
        default=url,
    )
    return line[: url.start("login")] + best["login"] + line[url.end("login") :]


def _doubtful_parts(url: re.Match[str]) -> Iterator[tuple[int, int]]:
    if not url["path"] or _PUBLIC_HOST.fullmatch(url["host"]):
        return
    path = url["path"].partition("@")[0].rpartition("/")[0] if url["git"] else url["path"]
    start, previous = url.start("path"), ""
    for part in path.split("/"):
        names_a_package = previous == "simple" and _WORDS.fullmatch(part)
        if not (_HARMLESS.fullmatch(part) or _FILE.fullmatch(part) or names_a_package):
            yield start, start + len(part)
        start, previous = start + len(part) + 1, part


def without_secrets(message: str) -> str:
    """Mask an error's message for whoever started the command: its URLs, and this process's variables."""
    return Redactor(os.environ)(hidden(message))
