"""Where secrets stand in a command, a file or a log. The time is linear in the text's length."""

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

from matrix.core.credentials import STEMS, Suspicion, is_secret, suspicion_of

Kind = Literal["output", "python", "config", "command"]
Span = tuple[int, int]

# Each begins with plain text, which is many times quicker to search for than a choice.
_SHAPES = [
    re.compile(rf"{start}(?<![A-Za-z0-9]{start}){rest}")
    for start, rest in (
        ("hf_", r"[A-Za-z0-9]{30,}"),
        ("gh", r"[pousr]_[A-Za-z0-9]{30,}"),
        ("github_pat_", r"\w{30,}"),
        ("glpat-", r"[\w-]{20,}"),
        ("sk-", r"(?=[a-z-]{0,30}[A-Z\d])[\w-]{30,}"),
        ("sk_", r"(?:live|test)_[A-Za-z0-9]{16,}"),
        ("xox", r"[a-z]-[\w-]{10,}"),
        ("AKIA", r"[A-Z0-9]{16}\b"),
        ("ASIA", r"[A-Z0-9]{16}\b"),
        ("AIza", r"[\w-]{35,}"),
        ("pypi-AgE", r"[\w-]{30,}"),
        ("wandb_v1_", r"\w{30,}"),
        ("eyJ", r"[\w-]{8,500}\.eyJ[\w-]{8,8000}\.[\w-]+"),
    )
]
_SHAPES.append(re.compile(r"PRIVATE KEY-----(?:(?!-----).){1,8000}(?=-----END)", re.S))
_LONGEST_NAME = 80
_MOST_NAMES_IN_A_CONFIG = 1000  # one with more is data
_NAME_ENDINGS = [
    re.compile(stem.encode() + rb"""[\w-]{0,40}(?=\\?["']?\]?[ \t]{0,40}[:=,]|[ \t]{1,40}["'\w.|])""")
    for stem in STEMS
]
_NOT_OF_A_NAME = re.compile(r"[^\w.-]")
_CALL = re.compile(r"""\w\(\s*["']$""")  # as in getenv("NAME", "default")
_SETTING = re.compile(
    r"""(?:\\?["']?\]?(?:[ \t]*:[ \t]{0,9}[\w\[\]| ]{1,20}[ ]=[ ]|[ \t]*(?:=>|:=|[:=](?![:=]))
            |[ ]\.{3,}|[ ]+\|)
        |(?P<loose>["'],\s{0,40}(?:type=str,\s{0,40})?(?:default=)?(?=["'])|[ \t]))
    [ \t]{0,80}(?:[bru]?(?P<quote>\\?["'])(?:Bearer[ ]|Basic[ ])?
            (?P<quoted>(?:\\.|[^\\\n]){0,4000}?)(?P=quote)
        |(?:Bearer[ ]|Basic[ ])?(?P<bare>[^\s"']{1,500}))""",
    re.X,
)
_REST_OF_THE_LINE = re.compile(r"(?: [^\s#;,{}=:]{1,100}){1,20}(?=[ \t]*(?:[\r\n]|$| [#;]))")
_NEXT_SETTING = re.compile(r"[,&;][\w.-]{1,80}=|\\n|\x1b")
_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*[(\[].*|[a-z_]+(\.[a-z_]+)+|[{\[(<$].*")
_NAME = re.compile(r"[-+~]*[\w.@/-]+")
_DEEPEST_QUOTING = 4


def tokens_in(text: str) -> list[Span]:
    """Those whose issuer gives them a shape that tells what they are."""
    return [found.span() for shape in _SHAPES for found in shape.finditer(text)]


def settings_in(text: str, kind: Kind) -> list[Span]:
    """The values that follow a name as `name: value`, `name="value"`, `--name value` and their like."""
    lowered = text.encode("ascii", "replace").lower()  # one byte for each character
    ends = {found.end() for ending in _NAME_ENDINGS for found in ending.finditer(lowered)}
    if kind == "config" and len(ends) > _MOST_NAMES_IN_A_CONFIG:
        return []
    return [span for end in sorted(ends) if (span := _secret_after(text, end, kind))]


def _secret_after(text: str, end: int, kind: Kind) -> Span | None:
    """Find the secret that follows the name which ends at `end`."""
    before = text[max(end - _LONGEST_NAME, 0) : end]
    name = _NOT_OF_A_NAME.split(before[::-1], 1)[0][::-1]
    suspicion = suspicion_of(name, kind == "command")
    if not (suspicion and (found := _SETTING.match(text, end))):
        return None
    is_a_flag = name.startswith("--")
    if found["loose"] and not _CALL.search(before.removesuffix(name)):  # it may be a sentence or a list
        suspicion = min(suspicion, Suspicion.LIKELY if is_a_flag else Suspicion.FAINT)
    start, value = found.start(found.lastgroup or 0), found["quoted"] or ""
    if found["bare"]:
        value = _NEXT_SETTING.split(found["bare"])[0].rstrip(",;:.)]}\\")
        if _EXPRESSION.fullmatch(value):
            return None
        is_a_command = is_a_flag or (name.isupper() and text[end:start] == "=")
        if kind == "python" and not is_a_command:  # a variable, unless it is in a comment or a string
            suspicion = Suspicion.FAINT
        elif kind == "config" and suspicion is Suspicion.SURE:
            rest = _REST_OF_THE_LINE.match(text, start + len(value))
            value += rest[0] if rest else ""
    if suspicion is Suspicion.LIKELY and (" " in value or "{" in value):
        suspicion = Suspicion.FAINT
    is_a_name = value.startswith("--") or name.lower().endswith(value.lower())
    return (start, start + len(value)) if is_secret(suspicion, value) and not is_a_name else None


def settings_of_a_command(words: Sequence[str], depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield each name with what may be its value. A word may be a command, or another name's value."""
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        name, equals, value = word.partition("=")
        if equals and _NAME.fullmatch(name):
            yield name, value.strip("\"'")
        elif _NAME.fullmatch(word) and re.search(r"^-|[._]", word) and not following.startswith("--"):
            yield word, following
        inner = words_of(value if equals and _NAME.fullmatch(name) else word)
        if inner != [word] and depth < _DEEPEST_QUOTING:
            yield from settings_of_a_command(inner, depth + 1)


def words_of(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    with contextlib.suppress(ValueError):  # an apostrophe in a sentence
        return list(lexer)
    return command.split()
