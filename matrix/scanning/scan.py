"""A scan from top to bottom: read the files, link their uses, ask both torches, and heed the guards."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from matrix.scanning.codebase import Codebase, File, Module
from matrix.scanning.comparing import Comparer, Trouble
from matrix.scanning.guards import Guards
from matrix.scanning.linking import InTorch, Linker
from matrix.scanning.memo import Memo
from matrix.scanning.order import Found, Order, Result
from matrix.scanning.outline import HERE, Path, Use
from matrix.scanning.outlines import Outlines
from matrix.scanning.releases import Release
from matrix.scanning.trees import Position

_Linked = tuple[Use, tuple[InTorch, ...], list[Position]]


def scan(order: Order) -> Result:
    """What is found in the dependencies is kept apart, so that an edit of the project costs little."""
    memo, codebase = Memo(order.cache), Codebase(order.code.files, order.sites, order.code.project)
    outlines, whole = Outlines(codebase, memo), Result()
    theirs = {name: stamp for name, stamp in codebase.stamps.items() if name}
    with (
        contextlib.closing(Release(order.old, memo)) as old,
        contextlib.closing(Release(order.target, memo)) as target,
    ):
        for packages in ([None] if order.code.files else [], list(theirs)):
            stamps = [codebase.stamps[each] for each in packages]
            key = "result", stamps, theirs, order.old, order.target, order.code.known
            if (result := memo.get(*key)) is None:
                result = _Scan(codebase, outlines, old, target, order).of(packages)
                memo.put(result, *key)
            whole.found += result.found
            whole.files |= result.files
            whole.gaps += [each for each in result.gaps if each not in whole.gaps]
    return whole


class _Scan:
    def __init__(
        self, codebase: Codebase, outlines: Outlines, old: Release, target: Release, order: Order
    ) -> None:
        self._codebase, self._outlines, self._releases = codebase, outlines, (old, target)
        self._linker, self._comparer = Linker(codebase, outlines), Comparer(old, target, order.code.known)
        self._guards = Guards(codebase, target)
        self._trouble_with = functools.cache(self._comparer.trouble_with)

    def of(self, packages: Sequence[str | None]) -> Result:
        self._outlines.read(packages)
        files = (file for package in packages for file in self._codebase.packages[package])
        outlines = {file: outline for file in files if (outline := self._outlines.of(file))}
        # The torches import their modules while we link.
        with self._learning(path for each in outlines.values() for use in each.uses for path in use.paths):
            linked = {
                file: [
                    (use, found, at) for use, at in each.uses.items() if (found := self._meanings(use, file))
                ]
                for file, each in outlines.items()
            }
        with self._learning(each.path for uses in linked.values() for _, some, _ in uses for each in some):
            result = Result(
                files=Counter(file.package for file, uses in linked.items() if uses or file.package is None),
                gaps=[f"{f.name} is not valid Python: {o.problem}" for f, o in outlines.items() if o.problem],
            )
        result.found = list(self._found_in(linked))
        for why, needs in self._comparer.gaps.items():
            if not needs:
                result.gaps.append(why)
            elif self._codebase.has(Module(False, needs)):  # or else the job could not use it either
                result.gaps.append(f"{why} without {needs}")
        return result

    def _found_in(self, linked: dict[File, list[_Linked]]) -> Iterator[Found]:
        everywhere = [
            (file, use, m, at) for file, uses in linked.items() for use, some, at in uses for m in some
        ]
        supplied = {
            m.path.dotted: (file, at[0][2]) for file, use, m, at in everywhere if use.role == "assignment"
        }
        called = {(file.package, m.path.dotted) for file, use, m, _ in everywhere if use.role == "call"}
        for file, uses in linked.items():
            troubles = ((self._trouble(use, meanings, file), at) for use, meanings, at in uses)
            found = {
                (position[0], trouble.name, trouble.kind): trouble
                for trouble, positions in troubles
                if trouble and (file.package, trouble.handled_by) not in called
                for position in positions
                if not _is_supplied(trouble, position, file, supplied)
                and self._guards.let_through(file, position, trouble)
            }
            for (line, name, kind), trouble in sorted(found.items()):
                yield Found(file.name, line, name, kind, file.package, trouble.advice, trouble.source)

    @contextlib.contextmanager
    def _learning(self, paths: Iterable[Path | None]) -> Iterator[None]:
        wanted = [path for path in dict.fromkeys(paths) if path and path.is_torchs]
        with ThreadPoolExecutor() as threads:
            lessons = [threads.submit(release.learn, wanted) for release in self._releases]
            yield
        for lesson in lessons:
            lesson.result()

    def _meanings(self, use: Use, file: File) -> tuple[InTorch, ...]:
        if use.role == "subclass":
            return tuple(InTorch(base, False) for base in self._linker.ancestry(_only(use), file)[0])
        meanings = self._linker.in_torch(use.paths, file, are_called=use.role == "call")
        # The import answers for a name, unless it came by a star.
        is_bound = use.role == "name" and _only(use).module != HERE
        return tuple(each._replace(is_spelt=False) for each in meanings) if is_bound else meanings

    def _trouble(self, use: Use, meanings: tuple[InTorch, ...], file: File) -> Trouble | None:
        if use.role != "subclass":
            return self._trouble_with(use._replace(paths=()), meanings)
        bases, members = self._linker.ancestry(_only(use), file)
        return self._comparer.lacking_in_a_subclass(bases[0], members) if len(bases) == 1 else None


def _only(use: Use) -> Path:
    assert use.paths[0]
    return use.paths[0]


def _is_supplied(trouble: Trouble, at: Position, file: File, supplied: dict[str, tuple[File, int]]) -> bool:
    """Whether the code has put that name into torch itself. A patch that first takes the original has not."""
    if trouble.kind != "removed" or trouble.name not in supplied:
        return False
    where, line = supplied[trouble.name]
    return where is not file or line < at[0]
