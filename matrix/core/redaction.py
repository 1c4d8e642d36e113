"""Keep tokens and passwords out of results and logs.

No name tells for sure that a variable holds a secret, so every value is hidden unless it is known to be
harmless. What a name suggests can only hide more.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from urllib.parse import quote, quote_plus, unquote

from matrix.core import placeholders
from matrix.core.credential_search import Kind, settings_in, settings_of_a_command, tokens_in
from matrix.core.credentials import is_a_switch, is_secret, looks_random, suspicion_of
from matrix.core.digests import digest

HIDDEN = "***"
_HARMLESS_NAME = re.compile(
    r"(NCCL|GLOO|UCX|UCC|FI|LD|TORCH[A-Z]*|PYTORCH|CUDA|CUDNN|CUBLAS|OMP|MKL|MATRIX|LC|XDG)_\w+|PYTHON[A-Z]+"
    r"|(RCCL|OFI_NCCL|RDMAV|IBV|MLX5|NVSHMEM|TRITON|NVTE|CUBLASLT|NVIDIA|NV)_\w+|NVARCH"
    r"|(OLD)?PWD|PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|TERM|LANG|TZ|MASTER_(ADDR|PORT)"
)
_SETTING = re.compile(r"[a-z]{1,10}|[A-Z]{1,10}|[\d.,e-]{1,8}|(b?float|u?int|complex)\d+")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@\"']{1,1000}(?=@)")
_TOKEN_IN_URL = re.compile(r"(?<=[?&])((?:\w{0,30}token|key|sig|signature|password)=)[^&\s\"']+", re.I)
_SHORTEST_WITHIN_A_WORD = 6  # a shorter secret is hidden only where it stands alone
_SHORTEST_WITHIN_A_NAME = 12  # and a cell's name holds one of this length only by design
_LONGEST_REMEMBERED, _MOST_REMEMBERED, _MOST_FOLLOWED = 1000, 4096, 20


def is_harmless(name: str, value: str) -> bool:
    value = placeholders.without(value)
    if is_a_switch(value) or _is_a_path(value):
        return True
    if suspicion_of(name):
        return False
    new_file = os.path.dirname(value).strip("/") and os.path.isdir(os.path.dirname(value))
    return bool(
        _HARMLESS_NAME.fullmatch(name) or _SETTING.fullmatch(value) or new_file or os.path.exists(value)
    )


def storable(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value if is_harmless(name, value) else HIDDEN for name, value in variables.items()}


class Redactor:
    def __init__(self, *variables: Mapping[str, str]) -> None:
        self._secrets = _Secrets(lambda secret: HIDDEN)
        self._in_names = _Secrets(stand_in)
        self._params: dict[tuple[str, str], str] = {}
        # The cells of a large run say the same few things over and over.
        self._short_text = lru_cache(_MOST_REMEMBERED)(self._text)
        for mapping in variables:
            self.learn(mapping)

    def learn(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self.learn_logins(value)
            if not is_harmless(name, value):
                # A log may put a prefix before each line of it.
                parts = (part.strip() for line in value.splitlines() for part in placeholders.split(line))
                secrets = [value, *(part for part in parts if not is_harmless(name, part))]
                self._add(secrets, certain=bool(suspicion_of(name)))

    def learn_command(self, words: Sequence[str], params: Mapping[str, Sequence[str]]) -> None:
        """Learn a command's secrets. `params`: each placeholder's values, which its name may give away."""
        settings = [*settings_of_a_command(words), *((name, f"{{{name}}}") for name in params)]
        for name, value in dict.fromkeys(settings):
            suspicion = suspicion_of(name, typed=True)
            for part in placeholders.split(value):
                if is_secret(suspicion, part) and not _is_a_path(part):
                    self.learn_secrets([part])
            for param in placeholders.names_in(value):
                for each in params.get(param, ()):
                    if is_secret(suspicion, each) and not _is_a_path(each):
                        self.learn_secrets([each])
                        self._params[param, each] = stand_in(each)
        for word in words:
            self.learn_logins(word)
            spans = [*tokens_in(word), *settings_in(word, "command")]
            self.learn_secrets(each for start, end in spans if not _is_a_path(each := word[start:end]))

    def learn_file(self, text: str, kind: Kind) -> int:
        """Learn a file's secrets, and return how many are known now."""
        values = {text[start:end] for start, end in settings_in(text, kind)}
        # What is short is as likely a number in a table, and would be found all over a log.
        long = (each for each in values if len(each) >= _SHORTEST_WITHIN_A_WORD and not _is_a_path(each))
        self._add(list(long), certain=False)
        self.learn_logins(text)
        return len(self._secrets)

    def learn_secrets(self, values: Iterable[str]) -> None:
        lines = (line.strip() for value in values for line in (value, *value.splitlines()))
        self._add([line for line in lines if not is_a_switch(line)], certain=True)

    def learn_logins(self, text: str) -> None:
        passwords = [login.rpartition(":")[2] for login in _URL_LOGIN.findall(text)]
        self._add(
            [each for word in passwords for each in (word, unquote(word)) if len(each) > 3], certain=True
        )

    def __call__(self, text: str) -> str:
        return self._short_text(text) if len(text) <= _LONGEST_REMEMBERED else self._text(text)

    def code(self, text: str) -> str:
        """Mask a Python file so that it should still run: `password=password` gives nothing away."""
        return self._text(text, "python")

    def name(self, text: str) -> str:
        """Mask what tells cells and builds apart. A secret that is a common word must not change it."""
        return _hide(text, self._in_names)

    def param(self, name: str, value: str) -> str:
        return self._params.get((name, value)) or self.name(value)

    def _text(self, text: str, kind: Kind = "output") -> str:
        text = _hide(text, self._secrets)
        pieces, at, found = [], 0, dict[str, None]()
        for start, end in sorted([*tokens_in(text), *settings_in(text, kind)]):
            if start >= at and not (HIDDEN in (value := text[start:end]) or _is_a_path(value)):
                pieces += [text[at:start], HIDDEN]
                at, found[value] = end, None
        text = "".join([*pieces, text[at:]])
        # Only within this text, or what a cell says would depend on which cells ran before it.
        for value in [each for each in found if looks_random(each)][:_MOST_FOLLOWED]:
            text = text.replace(value, HIDDEN)
        return text

    def _add(self, secrets: list[str], certain: bool) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
        self._secrets.add(spellings)
        self._short_text.cache_clear()
        if certain:
            self._in_names.add({each for each in spellings if len(each) >= _SHORTEST_WITHIN_A_NAME})


class _Secrets:
    """Finds any number of texts in one pass."""

    def __init__(self, replacement: Callable[[str], str]) -> None:
        self._texts, self._replacement = set[str](), replacement
        self._pattern: re.Pattern[str] | None = None

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, texts: set[str]) -> None:
        if not texts <= self._texts:
            self._texts |= texts
            self._pattern = None

    def hide_in(self, text: str) -> str:
        pattern = self._pattern = self._pattern or re.compile(_any_of(sorted(self._texts)) or "(?!)")
        return pattern.sub(lambda found: self._replacement(found[0]), text)


def _any_of(texts: list[str], depth: int = 0) -> str:
    """Build a pattern, grouped by first letters so that few are tried. One may begin with another."""
    if depth < 3:
        groups = groupby(texts, lambda text: text[depth : depth + 1])
        choices = [f"{re.escape(letter)}(?:{_any_of(list(group), depth + 1)})" for letter, group in groups]
        return "|".join(reversed(choices))
    return "|".join(re.escape(text[depth:]) + _boundaries(text) for text in reversed(texts))


def _boundaries(text: str) -> str:
    return rf"(?<!\w.{{{len(text)}}})(?!\w)" if len(text) < _SHORTEST_WITHIN_A_WORD else ""


def stand_in(secret: str) -> str:
    """Return a mask that keeps apart cells which differ only in a secret. Their ids digest it too."""
    return HIDDEN + digest(secret, length=6)


def _is_a_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.exists(value)


def _spellings(secret: str) -> set[str]:
    """Spell it as Python, JSON, a URL or a shell would print it, also from within another string."""
    data = secret.encode(errors="surrogateescape")
    escaped = {secret, repr(secret)[1:-1], repr(data)[2:-1], json.dumps(secret)[1:-1]}
    escaped |= {each.replace("'", "\\'") for each in escaped}
    twice = {each.replace("\\", "\\\\") for each in escaped}
    quoted = shlex.quote(secret).removeprefix("'").removesuffix("'")
    return escaped | twice | {quote(data), quote(data, safe=""), quote_plus(data), quoted or secret}


def _hide(text: str, secrets: _Secrets) -> str:
    text = secrets.hide_in(text)
    if "://" in text:
        text = _TOKEN_IN_URL.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(HIDDEN, text))
    return text
