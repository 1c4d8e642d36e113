"""Refuse a script that no Python can read, and say what pasting has probably done to it."""

import re
import warnings
from pathlib import Path

from matrix.core.errors import InputError
from matrix.spec.bundle import Files

# The torch under test may bring a newer Python than ours. These are the forms from 3.11 on.
_NEWER_SYNTAX = re.compile(
    r"^\s*(type\s+\w+\s*(\[.*\]\s*)?=|(async\s+def|def|class)\s+\w+\s*\[|except\s*\*|except\s+[\w.]+\s*,|lazy\s+(import|from)\s)"
    r"""|\b(r?[ft]|[ft]r)["'].*\{|[\[{]\s*\*|:\s*\*\w""",
    re.I,
)
_BY_LINE = {
    r"\s*(```|~~~)": "a Markdown code fence was pasted with it; delete the fences and any text around them",
    r"\s*(>>>|\.\.\. |In \[\d*\]:)": "it has an interpreter's prompts; delete those and the output",
    r"\s*([$!%]\s*\w|(\w+=\S+\s+)*(python[\d.]*|torchrun|pip|mpirun|srun|pytest)\s)": (
        "that is a shell or notebook command; delete it, and give arguments after `--`"
    ),
    r"\s*(Traceback \(|\[rank\d+\]|File \"|[\w.]*(Error|Exception|Warning): |\[?[IWEF]\d{3,4} )": (
        "a log was pasted with it; delete the log, and name its error with --error"
    ),
    r"\s*(<!DOCTYPE|<html)": "it was saved as HTML; save the raw text",
}
_BY_COMPLAINT = {
    r"invalid character '[‘’“”]": "it has typographic quotes, as from a web page; type plain ones",
    r"U\+(00A0|200B)": "it has a no-break or zero-width space, as from a web page; type plain spaces",
    r"use of tabs": "its indentation mixes tabs and spaces",
    r"indent|outside": "its indentation was lost or shifted in pasting; copy it again from the raw text",
    r"'utf-8' codec": "it is not saved as UTF-8",
}
_UNFINISHED = re.compile(r"never closed|unterminated|unexpected EOF")
_LONGEST_QUOTE = 80


def check_syntax(path: Path) -> None:
    files = Files(path.parent)  # which refuses one that is too large
    files.add([path])
    source = files.contents[path.name]
    if b"\0" in source:
        raise InputError(f"{path}: Python cannot read it. Was it saved as UTF-16? Save it as UTF-8")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, str(path), "exec", dont_inherit=True)
    except SyntaxError as error:
        lines = source.decode("utf-8-sig", errors="replace").splitlines()
        line = "".join(lines[(error.lineno or 1) - 1 :][:1])
        if cause := _likely_cause(error, line):
            quoted = line.strip()[:_LONGEST_QUOTE]
            raise InputError(
                f"{path}, line {error.lineno or 1}: {error.msg}\n    {quoted}\nLikely cause: {cause}."
            ) from None
    except (RecursionError, MemoryError):  # too deeply nested for this Python, which says nothing of another
        return


def _likely_cause(error: SyntaxError, line: str) -> str | None:
    """Guess the cause. None if only a newer Python may be able to read it."""
    if cause := next((text for form, text in _BY_LINE.items() if re.match(form, line)), None):
        return cause
    if cause := next((text for form, text in _BY_COMPLAINT.items() if re.search(form, error.msg)), None):
        return cause
    if _NEWER_SYNTAX.search(line) or "f-string" in error.msg:
        return None
    if _UNFINISHED.search(error.msg):
        return "it was cut short, a long line was wrapped, or text that is not code was pasted with it"
    return "text that is not code was pasted with it, or it has a typing mistake"
