"""Keep tokens and passwords out of results and logs.

No name tells for sure that a variable holds a secret, so every value is hidden unless it is known to be
harmless. What a name suggests can only hide more.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping
from urllib.parse import quote, quote_plus, unquote

from matrix import placeholders

HIDDEN = "***"
_HARMLESS_NAME = re.compile(
    r"(NCCL|GLOO|UCX|UCC|FI|LD|TORCH[A-Z]*|PYTORCH|CUDA|CUDNN|CUBLAS|OMP|MKL|MATRIX|LC|XDG)_\w+|PYTHON[A-Z]+"
    r"|(RCCL|OFI_NCCL|RDMAV|IBV|MLX5|NVSHMEM|TRITON|NVTE|CUBLASLT|NVIDIA)_\w+"
    r"|(OLD)?PWD|PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|TERM|LANG|TZ|MASTER_(ADDR|PORT)"
)
_SUGGESTS_A_SECRET = re.compile(
    r"TOKEN|SECRET|PASS|(?<=.)(?<!^OLD)PWD|(\b|_)(PW|PIN)(\b|_)|CRED|KEY|PRIVATE"
    r"|AUTH(?!_MODE$)",  # or RAY_AUTH_MODE would blank the word "token" in every log
    re.I,
)
_SWITCH = re.compile(r".{0,3}|true|false|none", re.I)
_SETTING = re.compile(r"[a-z]{1,10}|[A-Z]{1,10}|[\d.,e-]{1,8}|(b?float|u?int|complex)\d+")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@\"']{1,1000}(?=@)")
_TOKEN_IN_URL = re.compile(r"(?<=[?&])((?:\w{0,30}token|key|sig|signature|password)=)[^&\s\"']+", re.I)
_SETTING_IN_A_COMMAND = re.compile(r"""(?<!\S)(--[\w-]+(?= [^-])|[\w-]+(?==))[ =]["']?([^\s"']+)""")
_SECRET_FLAG = re.compile(
    r"(token|secret|password|api[-_]?key)$", re.I
)  # and not --tokenizer or --max-tokens
_SHORTEST_WITHIN_A_WORD = 6  # a shorter secret is hidden only where it stands alone
_SHORTEST_WITHIN_A_NAME = 12  # and a cell's name holds one of this length only by design


def is_harmless(name: str, value: str) -> bool:
    value = placeholders.without(value)
    if _SWITCH.fullmatch(value) or (os.path.isabs(value) and os.path.exists(value)):
        return True
    if _SUGGESTS_A_SECRET.search(name):
        return False
    new_file = os.path.dirname(value).strip("/") and os.path.isdir(os.path.dirname(value))
    return bool(
        _HARMLESS_NAME.fullmatch(name) or _SETTING.fullmatch(value) or new_file or os.path.exists(value)
    )


def storable(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value if is_harmless(name, value) else HIDDEN for name, value in variables.items()}


class Redactor:
    def __init__(self, *variables: Mapping[str, str]) -> None:
        self._secrets: list[str] = []  # the longest first, since one may hold another
        self._in_names: list[str] = []
        for mapping in variables:
            self.learn(mapping)

    def learn(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self.learn_logins(value)
            if not is_harmless(name, value):
                # A log may put a prefix before each line of it.
                parts = (part.strip() for line in value.splitlines() for part in placeholders.split(line))
                secrets = [value, *(part for part in parts if not is_harmless(name, part))]
                self._add(secrets, certain=bool(_SUGGESTS_A_SECRET.search(name)))

    def learn_command(self, text: str) -> None:
        """A secret may stand in it as `NAME=value` or as `--name value`."""
        self.learn_logins(text)
        for name, value in _SETTING_IN_A_COMMAND.findall(text):
            if (
                _SUGGESTS_A_SECRET.search(name)
                and (name.isupper() or _SECRET_FLAG.search(name))
                and value[0] != "$"
            ):
                self.learn({name: value})

    def learn_logins(self, text: str) -> None:
        passwords = [login.rpartition(":")[2] for login in _URL_LOGIN.findall(text)]
        self._add(
            [each for word in passwords for each in (word, unquote(word)) if len(each) > 3], certain=True
        )

    def __call__(self, text: str) -> str:
        return _hide(text, self._secrets)

    def name(self, text: str) -> str:
        """For what tells cells and builds apart, which a secret that is a common word must not change."""
        return _hide(text, self._in_names)

    def _add(self, secrets: list[str], certain: bool) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
        self._secrets = sorted({*self._secrets, *spellings}, key=len, reverse=True)
        if certain:
            long = (each for each in spellings if len(each) >= _SHORTEST_WITHIN_A_NAME)
            self._in_names = sorted({*self._in_names, *long}, key=len, reverse=True)


def _spellings(secret: str) -> set[str]:
    """As Python, JSON, a URL or a shell would print it, also from within another string."""
    data = secret.encode(errors="surrogateescape")
    escaped = {secret, repr(secret)[1:-1], repr(data)[2:-1], json.dumps(secret)[1:-1]}
    escaped |= {each.replace("'", "\\'") for each in escaped}
    twice = {each.replace("\\", "\\\\") for each in escaped}
    quoted = shlex.quote(secret).removeprefix("'").removesuffix("'")
    return escaped | twice | {quote(data), quote(data, safe=""), quote_plus(data), quoted or secret}


def _hide(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        if secret in text and len(secret) >= _SHORTEST_WITHIN_A_WORD:
            text = text.replace(secret, HIDDEN)
        elif secret in text:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
    if "://" in text:
        text = _TOKEN_IN_URL.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(HIDDEN, text))
    return text
