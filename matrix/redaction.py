"""Keep tokens and passwords out of results and logs."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY)(_|$)", re.I
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@\"']{1,1000}(?=@)")
_TOKEN_IN_URL = re.compile(r"(?<=[?&])((?:\w{0,30}token|key|sig|signature|password)=)[^&\s\"']+", re.I)
# Hiding a shorter value would blank ordinary words and numbers all over a log.
_SHORTEST_SECRET = 6


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


class Redactor:
    def __init__(self, *variables: Mapping[str, str]) -> None:
        self._secrets: list[str] = []
        for mapping in variables:
            self.learn(mapping)

    def learn(self, variables: Mapping[str, str]) -> None:
        found = set(self._secrets)
        for name, value in variables.items():
            if is_secret_name(name) and not value.startswith("/"):
                found.add(value)
            for login in _URL_LOGIN.findall(value):
                password = login.rpartition(":")[2]
                found.update((password, unquote(password)))
        self._secrets = sorted((s for s in found if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        if "://" in text:
            text = _TOKEN_IN_URL.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(HIDDEN, text))
        return text
