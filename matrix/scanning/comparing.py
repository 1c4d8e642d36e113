"""What becomes of one use of torch, from the old release to the target."""

import difflib
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from matrix.core.text import listed
from matrix.scanning import calls, torch_source
from matrix.scanning.linking import InTorch
from matrix.scanning.order import BreakKind, KnownChange
from matrix.scanning.outline import CALL, Arguments, Parameters, Path, Use
from matrix.scanning.releases import Facts, Release

_MAX_QUOTE = 300
_FOR_GPUS = re.compile("cuda|cudnn|cublas|cufft|cusparse|nccl|nvtx|nvshmem", re.I)


class Trouble(NamedTuple):
    kind: BreakKind
    name: str
    advice: str
    source: str | None = None
    about: tuple[str, ...] = ()  # the attribute or arguments at stake, which a check would ask for
    error: str | None = None  # that it raises, if it does
    handled_by: str | None = None


class Comparer:
    def __init__(self, old: Release, target: Release, known: Sequence[KnownChange]) -> None:
        self._old, self._target, self._all_known = old, target, known
        self.gaps: dict[str, str | None] = {}  # why names could not be looked up, and for want of what

    def trouble_with(self, use: Use, meanings: Sequence[InTorch]) -> Trouble | None:
        """A use that may mean several things is in trouble only if none of them is sound on the target."""
        troubles = []
        for path, is_spelt in meanings:
            was, now = self._old.facts(path), self._target.facts(path)
            self.gaps.update((each.why, each.needs) for each in (was, now) if each.why)
            trouble = self._of_one(use, path, is_spelt, was, now) if was.state == "present" else None
            is_usable = now.state != "missing" and not (
                use.arguments and not calls.fits(now.signatures, use.arguments)
            )
            if not trouble and is_usable:
                return None
            troubles += [trouble._replace(error=self._error_of(use, path, trouble))] if trouble else []
        return troubles[0] if troubles else None

    def lacking_in_a_subclass(self, base: Path, members: set[str]) -> Trouble | None:
        was, now = (set(side.facts(base).abstract) - members for side in (self._old, self._target))
        if was or not now or self._old.facts(base).state != "present":
            return None  # it was abstract already
        advice = f"A subclass must now define {listed(sorted(now))}, or it cannot be instantiated."
        return Trouble("signature", base.dotted, advice, about=tuple(now))

    def _error_of(self, use: Use, path: Path, trouble: Trouble) -> str | None:
        if trouble.kind != "removed":
            return "TypeError" if trouble.kind == "signature" else None
        if use.role != "import":
            return "NameError" if use.role == "name" else "AttributeError"
        return (
            "ModuleNotFoundError"
            if self._target.facts(Path(path.module)).state == "missing"
            else "ImportError"
        )

    def _of_one(self, use: Use, path: Path, is_spelt: bool, was: Facts, now: Facts) -> Trouble | None:
        if now.state == "missing":
            answers_for_it = is_spelt and (now.owner_exists or use.role == "import")
            is_needed = use.role in ("import", "attribute", "name") or (
                use.role == "assignment" and now.refuses_new
            )
            if not (answers_for_it and is_needed):
                return None
            if self._may_be_left_out(path, was, now):
                self.gaps["names that the old side's build has, and the target's may only leave out"] = None
                return None
            return self._removed(path, was)
        if use.arguments:
            return self._of_a_call(path, use.arguments, was, now)
        if use.role == "override":
            return self._of_an_override(path, use.parameters, was, now)
        if use.role == "import":  # which warns only of a module
            path = (
                path if now.signatures is None and now.file is None and now.deprecated else Path(path.module)
            )
            was, now = self._old.facts(path), self._target.facts(path)
        if now.deprecated and not was.deprecated and use.role != "assignment":
            return Trouble("deprecated", self._name(path), _quoted(now.deprecated), about=path.steps[-1:])
        return None

    def _may_be_left_out(self, path: Path, was: Facts, now: Facts) -> bool:
        """As when a CPU build stands in for the target of a CUDA project."""
        if not self._old.parts - self._target.parts:
            return False
        is_native = was.is_native or "._C." in path.dotted
        is_for_gpus = (is_native or CALL in path.steps) and bool(_FOR_GPUS.search(path.dotted))
        return is_for_gpus or now.is_in_the_source or (is_native and now.is_in_the_stubs)

    def _of_a_call(self, path: Path, arguments: Arguments, was: Facts, now: Facts) -> Trouble | None:
        if not (now.signatures and calls.fits(was.signatures, arguments)):
            return None
        name, new = self._name(path), now.signatures[0]
        if not calls.fits(now.signatures, arguments):
            if was.signatures is None or (now.is_native and not was.is_native):
                return None  # C++ may take more than it says
            problem = f"The call is refused: {calls.refusal(new, arguments)}."
            takes = " or ".join(f"({calls.in_words(each)})" for each in now.signatures[:3])
            return self._advised("signature", path, problem, f"It now takes {takes}.", arguments.keywords)
        kinds = zip(was.tensors[: arguments.positional], now.tensors, strict=False)
        for place in (at for at, (before, after) in enumerate(kinds, 1) if before != after):
            problem = f"Argument {place} is {'now' if now.tensors[place - 1] else 'no longer'} a tensor."
            return self._advised("signature", path, problem, f"It now takes ({calls.in_words(new)}).", ())
        if was.is_native or now.is_native or not was.signatures:
            return None
        old = was.signatures[0]
        if shift := calls.shifted(old, new, arguments):
            problem = f"Argument {shift[0]} went to {shift[1]}, and now goes to {shift[2]}."
            return self._advised("signature", path, problem, "Give the arguments by name.", shift[1:])
        passed = calls.given(old, arguments)
        if not arguments.has_more:
            for known in self._known(path):
                if known.argument in {name for name, _, _ in new} - passed:
                    advice = f"The default of {known.argument} has changed. {known.advice}"
                    trouble = Trouble("default", name, advice, known.source, (str(known.argument),))
                    return trouble._replace(handled_by=known.handled_by)
            for argument, before, after in calls.changed_defaults(old, new, arguments):
                advice = (
                    f"The default of {argument} is now {after}. For the old one, give {argument}={before}."
                )
                return Trouble("default", name, advice, about=(argument,))
        for argument in sorted(passed & now.deprecated_arguments.keys() - was.deprecated_arguments.keys()):
            return Trouble("deprecated", name, _quoted(now.deprecated_arguments[argument]), about=(argument,))
        return None

    def _of_an_override(self, path: Path, own: Parameters, was: Facts, now: Facts) -> Trouble | None:
        if not (was.signatures and now.signatures and now.file) or was.signatures == now.signatures:
            return None
        for call in torch_source.calls_of(path.steps[-1], now.file):
            is_new = calls.fits(now.signatures, call) and not calls.fits(was.signatures, call)
            if is_new and (problem := calls.refusal(own, call)):
                advice = f"torch now calls it in a way that this override refuses: {problem}."
                takes = f"Have it take ({calls.in_words(now.signatures[0])})."
                return Trouble("signature", self._name(path), f"{advice} {takes}")
        return None

    def _removed(self, path: Path, was: Facts) -> Trouble:
        if was.home and was.home.partition(".")[0] != "torch":
            advice = f"torch only passed on {was.home}, so import that."
        elif moved := next(filter(self._is_on_the_target, self._new_names(path, was)), None):
            advice = f"It may now be {moved}."
        elif was.deprecated:
            advice = f"The old release says: {_quoted(was.deprecated)}"
        elif near := path.steps and difflib.get_close_matches(path.steps[-1], self._beside(path), 1, 0.85):
            advice = f"The nearest name there is {near[0]}."
        else:
            advice = "Do without it, or copy it from the old release."
        return self._advised("removed", path, "", advice, (path.dotted.rpartition(".")[2],))

    def _new_names(self, path: Path, was: Facts) -> Iterator[str]:
        """Where to look for it: at its definition, in the modules above, and wherever it has turned up."""
        *above, leaf = path.dotted.split(".")
        if CALL in path.steps or not self._is_a_module(".".join(above)):
            return
        yield from filter(None, [was.home])
        places = (".".join([*above[:end], leaf]) for end in range(len(above) - 1, 0, -1))
        yield from (each for each in places if self._old.facts(_path_of(each)).home in (None, was.home))
        old, new = (torch_source.homes(side.folder).get(leaf, []) for side in (self._old, self._target))
        yield from (f"{module}.{leaf}" for module in new if module not in old)

    def _beside(self, path: Path) -> list[str]:
        return self._target.facts(Path(path.module, (*path.steps[:-1], "dir()"))).names

    def _is_a_module(self, dotted: str) -> bool:
        return self._old.facts(Path(dotted)).state == "present"

    def _is_on_the_target(self, dotted: str) -> bool:
        return self._target.facts(_path_of(dotted)).state == "present"

    def _advised(
        self, kind: BreakKind, path: Path, problem: str, advice: str, about: tuple[str, ...]
    ) -> Trouble:
        """The catalogue's advice wins over what we can work out."""
        known = next((each for each in self._known(path) if each.argument in (None, *about)), None)
        text = f"{problem} {known.advice if known else advice}".strip()
        return Trouble(kind, self._name(path), text, known and known.source, about)

    def _known(self, path: Path) -> list[KnownChange]:
        """Those between the releases that name it, what holds it, or the place where it is defined."""
        names = {path.dotted, self._name(path), self._old.facts(path).home, self._target.facts(path).home}
        return [
            each
            for each in self._all_known
            if self._old.numbers < each.since <= self._target.numbers
            if any(fnmatchcase(name.removesuffix(".__init__"), each.name) for name in names if name)
        ]

    def _name(self, path: Path) -> str:
        """As the code spells it. What a function returns is named by its class."""
        if CALL in path.steps[:-1]:
            last = len(path.steps) - 1 - path.steps[::-1].index(CALL)
            called, result = (
                self._old.facts(Path(path.module, path.steps[:end])) for end in (last, last + 1)
            )
            if result.home and result.home != called.home:
                return ".".join([result.home, *path.steps[last + 1 :]])
        return path.dotted


def _path_of(dotted: str) -> Path:
    module, _, name = dotted.rpartition(".")
    return Path(module, (name,))


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MAX_QUOTE else f"{text[:_MAX_QUOTE].rpartition(' ')[0]} …"
