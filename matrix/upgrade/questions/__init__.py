"""The questions that decide an upgrade, in the order in which reports tell their answers."""

from importlib import import_module

from matrix.upgrade.question import Question

_MODULES = (
    "verdicts",
    "listed_checks",
    "checkpoints",
    "work",
    "training",
    "metrics",
    "time_and_memory",
    "packages",
    "new_warnings",
    "ahead",
)
QUESTIONS: tuple[Question, ...] = tuple(import_module(f"{__name__}.{name}").QUESTION for name in _MODULES)
