"""How a scenario describes a failure."""

import re
import signal as signals
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from matrix.core.errors import did_you_mean
from matrix.spec.fields import Model, Phrase, as_list, regular_expression

_CLASS_NAME = r"[A-Za-z_][\w.]*(?:::\w+)*"
_EXCEPTION_SUFFIXES = "Error|Exception|Exit|Interrupt|Warning|Failed|Failure|Unsupported|Iteration|Group"
_PASTED = re.compile(rf"((?:\w+\.)*(?=[A-Z_])\w*(?:{_EXCEPTION_SUFFIXES}))(?::\s*(.*))?", re.S)
_LOG_PREFIX = re.compile(r"\s*(\[rank\d+\]:\s*)?(what\(\):\s*)?")


def _signal_name(text: str) -> str:
    names = {member.name: member for member in signals.Signals}
    for name, member in names.items():
        if text.upper() in (name, name[3:], str(member.value), str(-member.value)):
            return name
    raise ValueError(f"'{text}' is not a signal such as SIGABRT" + did_you_mean(text, map(str.lower, names)))


def _class_name(text: str) -> str:
    if not re.fullmatch(_CLASS_NAME, text):
        raise ValueError(f"'{text}' is not the name of a class; its text belongs in 'message'")
    return text


def split_pasted(text: str) -> dict[str, str]:
    """Split `RuntimeError: some text`, as people paste it, into its class and its message."""
    text = _LOG_PREFIX.sub("", text, count=1).strip()
    found = _PASTED.fullmatch(text)
    if not found or found[1] in ("Error", "Failed", "Failure", "Warning", "Exit", "Group"):
        return {"message": text}
    return {"exception": found[1]} | ({"message": found[2]} if found[2] else {})


class Signature(Model):
    """All of its keys must hold."""

    exception: Annotated[Phrase, AfterValidator(_class_name)] | None = None
    """The name of the exception's class, of a base class, or of an exception in its chain of causes."""
    message: Phrase | None = None
    """A substring of the text of the exception, or of the abort."""
    pattern: Annotated[Phrase, AfterValidator(regular_expression)] | None = None
    """A regular expression to search for in that text."""
    signal: Annotated[Phrase, AfterValidator(_signal_name)] | None = None
    """The signal that killed the process."""
    hang: bool = False
    """The ranks hung."""
    stack: Phrase | None = None
    """Text in a hung rank's stack. Beside one of the first four keys, it is text in the traceback."""
    output: Phrase | None = None
    """Text that a rank printed. Use it for a script that catches its error."""
    rank: Annotated[int, Field(ge=0)] | None = None
    """The rank that failed."""
    wrong_result: bool = False
    """It always holds. It labels a bug that only the script's own check makes visible."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return split_pasted(data) if isinstance(data, str) else data

    @property
    def describes_a_failure(self) -> bool:
        return bool(self.exception or self.message or self.pattern or self.signal)

    @property
    def describes_a_hang(self) -> bool:
        return self.hang or bool(self.stack and not self.describes_a_failure)

    @model_validator(mode="after")
    def _can_match(self) -> "Signature":
        if not (self.describes_a_failure or self.describes_a_hang or self.output):
            raise ValueError(
                "a signature needs one of exception, message, pattern, signal, hang, stack, output"
            )
        if self.hang and self.describes_a_failure:
            raise ValueError("a hang has no exception, message or signal; list them as two alternatives")
        return self


Signatures = Annotated[tuple[Signature, ...], BeforeValidator(as_list)]
