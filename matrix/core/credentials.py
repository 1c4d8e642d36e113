"""Whether a setting holds a secret, by the words of its name and the look of its value."""

import re
from enum import IntEnum
from functools import lru_cache


class Suspicion(IntEnum):
    """The more a name says, the less its value need look like a credential."""

    NONE = 0
    FAINT = 1  # `key`, `token_file`: only a random string
    LIKELY = 2  # `wandb_key`, `token`: anything but plain words and numbers
    SURE = 3  # `db_pass`, `api_key`: any value


# Every name under any suspicion has one of these in it.
STEMS = ("key", "token", "secret", "pass", "pw", "auth", "cred", "pin", "private", "bearer")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SURE_ENDING = re.compile(
    r"(pass(word|wd|phrase)|secret|credential|(api|access|secret|private|license|signing|encryption)key)s?$"
    r"|(api|access|auth|bearer|refresh)token$"
)
_SURE_WORDS = {"pass", "pw", "pwd"}
_LIKELY_ENDING = re.compile(r"(key|token|pass|pwd?|auth|authorization|creds?)$")
_FAINT_WORD = re.compile(
    r"passw|secret|apikey|^(cred(s|entials?)?|pin|private|bearer|pwd?|pass|auth)$|(key|token)s?$"
)
# Beside one of these, a key, a token or a pass is of the kind that training code is full of.
_EVERYDAY = set(
    """max min num per sort cache metric monitor label text input output target column dict group public
    eos bos pad unk sep cls mask special start end stop next first last forward backward mode error""".split()
)

_SWITCH = re.compile(r".{0,3}|true|false|none|null", re.I)
# It only says where the secret is, or stands in its place.
_REFERENCE = re.compile(
    r"\$[A-Za-z_]+|\$[({].*|[{<].*[}>]|\[[A-Z]+\]|\W+|[A-Z]+(_[A-Z]+)+"
    r"|[\w./~-]+\.(py|sh|json|ya?ml|toml|ini|txt|env|pem|key)"
)
_PLAIN = re.compile(
    r"[A-Za-z][a-z]{0,9}\d?|[A-Z]{1,10}|[\d.,e+-]+%?|(b?float|u?int|complex)\d+"
    r"|_*[A-Za-z][a-z]{0,13}\d{0,2}([_./]+([A-Za-z][a-z]{0,13}\d{0,2}|\d{1,3}))+_*"
)
_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_UNBROKEN = re.compile(r"[a-z]{20}")
_READABLE = re.compile(r"[A-Z][a-z]{2,}|[a-z]{4,}|[A-Z]{4,}")


@lru_cache(4096)
def suspicion_of(name: str, typed: bool = False) -> Suspicion:
    """Rate a name. `typed`: it is from a command. Code and output are full of other keys and tokens."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or name in ("PWD", "OLDPWD"):
        return Suspicion.NONE
    if _SURE_ENDING.search("".join(words)):
        return Suspicion.SURE
    if _EVERYDAY.intersection(words):
        return Suspicion.NONE
    if words in (["key"], ["pass"], ["pwd"]) and not typed:
        return Suspicion.FAINT
    if words[-1] in _SURE_WORDS or (typed and words[-1].endswith("token")):
        return Suspicion.SURE
    if _LIKELY_ENDING.search(words[-1]):
        return Suspicion.LIKELY
    return Suspicion.FAINT if any(map(_FAINT_WORD.search, words)) else Suspicion.NONE


def is_a_switch(value: str) -> bool:
    return bool(_SWITCH.fullmatch(value))


def is_secret(suspicion: Suspicion, value: str) -> bool:
    if not suspicion or is_a_switch(value) or _REFERENCE.fullmatch(value):
        return False
    if suspicion is Suspicion.LIKELY:
        return not _PLAIN.fullmatch(value) or looks_random(value)
    return suspicion is Suspicion.SURE or looks_random(value)


def looks_random(value: str) -> bool:
    return any(
        len(_READABLE.sub("", run)) > 0.4 * len(run)
        or sum(map(str.isdigit, run)) > 3
        or _UNBROKEN.search(run)
        for run in _RUN.findall(value)
        if not run.isdigit()
    )
