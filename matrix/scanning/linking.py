"""Follow a path through the modules and classes of a codebase, to where it leads in torch."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from matrix.scanning.codebase import Codebase, File, Module, module_of
from matrix.scanning.outline import CALL, HERE, SUPER, ClassOutline, Path, Paths
from matrix.scanning.outlines import Outlines


class InTorch(NamedTuple):
    path: Path
    is_spelt: bool  # its last step was taken on something of torch's, so no other line answers for it


class _Class(NamedTuple):
    file: File
    key: str
    view: str = ""  # CALL for an instance, SUPER for what that has from its bases


_Value = InTorch | Module | _Class | None  # None: it cannot be told
_Values = tuple[_Value, ...]
_MAX_VALUES = 12


class Linker:
    def __init__(self, codebase: Codebase, outlines: Outlines) -> None:
        self._codebase, self._outlines = codebase, outlines
        self._followed: dict[tuple[File, Path], _Values] = {}
        self._members: dict[tuple[Module | _Class, str], _Values] = {}

    def in_torch(self, paths: Paths, file: File, are_called: bool = False) -> tuple[InTorch, ...]:
        """All that the paths may be. Empty if they may also be something that is not torch's."""
        values = self._all(paths, file)
        if are_called:
            values = _distinct(found for each in values for found in self._called(each))
        found = tuple(each for each in values if isinstance(each, InTorch))
        return found if len(found) == len(values) else ()

    def ancestry(self, path: Path, file: File) -> tuple[list[Path], set[str]]:
        """Return a class's bases in torch, and the members that it and its other bases define."""
        bases, members = list[Path](), set[str]()
        for each in self._lineage(_Class(file, path.steps[0]), set()):
            if isinstance(each, InTorch):
                bases.append(each.path)
            elif isinstance(each, _Class):
                members.update(self._outline_of(each).members)
        return bases, members

    def _called(self, value: _Value) -> _Values:
        if isinstance(value, _Class) and not value.view:
            return self._step(value._replace(view=CALL), "__init__")
        return (value,)

    def _all(self, paths: Paths, file: File) -> _Values:
        return _distinct(value for path in paths for value in (self._follow(path, file) if path else (None,)))

    def _follow(self, path: Path, file: File) -> _Values:
        if path.is_torchs:
            return (InTorch(path, True),)
        if (file, path) not in self._followed:
            self._followed[file, path] = (None,)  # for a circle
            if path.module == HERE and len(path.steps) == 1 and ":" in path.steps[0]:
                values: _Values = (_Class(file, path.steps[0]),)
            elif path.steps:
                owners = self._follow(Path(path.module, path.steps[:-1]), file)
                values = _distinct(value for owner in owners for value in self._step(owner, path.steps[-1]))
            else:
                values = (module_of(file) if path.module == HERE else self._codebase.find(path.module, file),)
            self._followed[file, path] = values
        return self._followed[file, path]

    def _step(self, owner: _Value, step: str) -> _Values:
        if isinstance(owner, InTorch):
            return (InTorch(owner.path.then(step), True),)
        if step in (CALL, SUPER) or owner is None:
            return (owner._replace(view=step) if isinstance(owner, _Class) and not owner.view else None,)
        if (owner, step) not in self._members:
            self._members[owner, step] = ()  # `from . import name` in a package means its module
            found = self._in_module(owner, step) if isinstance(owner, Module) else self._in_class(owner, step)
            self._members[owner, step] = found
        return self._members[owner, step]

    def _in_module(self, module: Module, name: str) -> _Values:
        file, child = self._codebase.file_of(module), module.child(name)
        outline = file and self._outlines.of(file)
        if (
            file
            and outline
            and name in outline.names
            and (values := self._defined(outline.names[name], file))
        ):
            return values
        if self._codebase.has(child):
            return (child,)
        stars = self._all(tuple(Path(each) for each in outline.stars), file) if file and outline else ()
        found = _distinct(value for each in stars for value in self._step(each, name) if value)
        return tuple(each for each in found if not isinstance(each, InTorch)) or found or (None,)

    def _in_class(self, cls: _Class, name: str) -> _Values:
        """We cannot see what torch's classes have, so a member of any other class hides theirs."""
        inherited: list[_Value] = []
        for each in list(self._lineage(cls._replace(view=""), set()))[cls.view == SUPER :]:
            if isinstance(each, InTorch):
                inherited.append(InTorch(each.path.then(*([CALL] if cls.view else []), name), True))
            elif isinstance(each, _Class) and name in (members := self._outline_of(each).members):
                return self._defined(members[name], each.file) or (None,)
        return _distinct(inherited) or (None,)

    def _defined(self, paths: Paths, file: File) -> _Values:
        values = self._all(paths, file)
        return tuple(each._replace(is_spelt=False) if isinstance(each, InTorch) else each for each in values)

    def _lineage(self, cls: _Value, seen: set[_Value]) -> Iterator[_Value]:
        if cls not in seen:
            seen.add(cls)
            yield cls
            if isinstance(cls, _Class):
                for base in self._all(self._outline_of(cls).bases, cls.file):
                    yield from self._lineage(base, seen)

    def _outline_of(self, cls: _Class) -> ClassOutline:
        outline = self._outlines.of(cls.file)
        assert outline
        return outline.classes[cls.key]


def _distinct(values: Iterable[_Value]) -> _Values:
    found = tuple(dict.fromkeys(values))
    return found if len(found) <= _MAX_VALUES else (None,)
