"""The events of one process, and which of them wrote each tensor last."""

from __future__ import annotations

import collections
import itertools
import json
import os
import re
import time
import weakref
import zlib
from types import FrameType
from typing import Any, Iterable

from ...trace_records import ARRIVAL, EVENTS, GENERATOR, NAMES, Event, Replay, Value
from .. import randomness
from ..release import own_rank
from . import fingerprints, frames
from .choices import MadeWith

_MOST_EVENTS = 20_000  # of one phase of a step
_WRAPPERS = re.compile(
    r"^(module(\.|$))+|(^|(?<=\.))_(orig_mod|fsdp_wrapped_module|checkpoint_wrapped_module)(\.|$)"
)


class Draft:
    """An event that has begun."""

    def __init__(self, trace: Trace, kind: str, name: str, site: frames.Site, phase: str | None) -> None:
        self.number, self.began, self.step = next(trace.numbers), time.time(), trace.step
        self.number *= -1 if kind == ARRIVAL else 1
        self.kind, self.name, self.site = kind, name, site
        self.parent: Draft | None = trace.spans[-1] if trace.spans else None
        # A step's closure has phases of its own. None stands for whichever the job is in.
        inherited = self.parent.phase if self.parent and self.parent.phase != "optimizer" else None
        self.phase: str | None = phase or inherited
        self.key = f"{zlib.crc32(repr((kind, name, site.caller, site.at)).encode()):08x}"
        self.occurrence: int | None = None
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.reads: set[int] = set()
        self.replays: list[Replay] = []
        self.drew = self.communicates = self.can_be_replayed = False


class Trace:
    def __init__(self, folder: str, own_folders: Iterable[str]) -> None:
        self._folder, self._own_folders, self._file = folder, tuple(own_folders), ""
        self.step, self.phase = 1, "init"
        self.numbers = itertools.count(1)
        self.spans: list[Any] = []  # that are open, the innermost last
        self.optimizers: list[weakref.ref[Any]] = []
        self.writes = 0
        self.made_with = MadeWith()
        self.settings_writer: int | None = None  # the event that set the optimizers' rates last
        self.last_uses: dict[int, tuple[int, str]] = {}  # of the tensors that get a gradient, by their ids
        self._lines: list[str] = []
        self._occurrences: collections.Counter[tuple[int, str]] = collections.Counter()
        self._counts: collections.Counter[tuple[int, str]] = collections.Counter()
        self._writers: dict[object, tuple[int, Any]] = {}  # by storage or by generator
        self._activations: dict[int, tuple[weakref.ref[Any], int, Value]] = {}
        self._models: dict[int, weakref.ref[Any]] = {}

    @property
    def is_full(self) -> bool:
        return self._counts[self.step, self.phase] >= _MOST_EVENTS

    def site(self, frame: FrameType | None) -> frames.Site:
        site = frames.site_of(frame, self._own_folders)
        if site.model is not None:
            self._models[id(site.model)] = weakref.ref(site.model)
        return site

    def occurrence_of(self, draft: Draft) -> int:
        if draft.occurrence is None:
            draft.occurrence = self._occurrences[draft.step, draft.key]
            self._occurrences[draft.step, draft.key] += 1
        return draft.occurrence

    def parameters(self) -> list[Any]:
        """Those of all optimizers, each once."""
        found = (each for group in self.parameter_groups() for each in group["params"])
        return list({id(each): each for each in found}.values())

    def parameter_groups(self) -> list[dict[str, Any]]:
        optimizers = (each() for each in self.optimizers)
        return [group for each in optimizers for group in getattr(each, "param_groups", ())]

    def writer_of(self, tensor: Any) -> int | None:
        storage = fingerprints.storage_of(tensor)
        return self._writer(None if storage is None else storage._cdata)

    def _writer(self, key: object) -> int | None:
        return self._writers[key][0] if key in self._writers else None

    def note_written(self, tensor: Any, number: int) -> None:
        from torch.multiprocessing.reductions import StorageWeakRef

        storage, self.writes = fingerprints.storage_of(tensor), self.writes + 1
        self._activations.pop(id(tensor), None)
        if storage is not None:  # the reference keeps another storage from getting its address
            self._writers[storage._cdata] = number, StorageWeakRef(storage)

    def fingerprint(self, label: str, tensor: Any, owner: Any = None) -> Value:
        """Activations are read only once, since autograd counts their changes."""
        known, version, value = self._activations.get(id(tensor), (None, 0, None))
        if not (known and value and id(known()) == id(tensor) and version == tensor._version):
            value = fingerprints.of_a_tensor(label, tensor)
            if tensor.grad_fn is not None:
                self._activations[id(tensor)] = weakref.ref(tensor), tensor._version, value
        return value._replace(
            label=label, source=self.writer_of(tensor), owner=id(tensor if owner is None else owner)
        )

    def add_inputs(self, draft: Draft, parts: Iterable[tuple[str, Any]]) -> None:
        arrival = None
        for label, part in parts:
            is_a_tensor = fingerprints.is_a_tensor(part)
            value = self.fingerprint(label, part) if is_a_tensor else fingerprints.of(label, part)
            if value and is_a_tensor and value.source is None:
                arrival = arrival or Draft(self, ARRIVAL, draft.name, draft.site, draft.phase)
                self.add_outputs(arrival, [(label, part)])
                value = value._replace(source=arrival.number)
            draft.inputs += [value] if value else []
        if arrival:
            self.keep(arrival)

    def add_outputs(self, draft: Draft, parts: Iterable[tuple[str, Any]]) -> None:
        for label, tensor in parts:
            source = self.writer_of(tensor)
            if (
                source is None or source <= draft.number
            ):  # or else it only hands on what a call inside it made
                self.note_written(tensor, draft.number)
            draft.outputs.append(self.fingerprint(label, tensor)._replace(source=source))

    def forget_the_activations(self) -> None:
        self._activations = {}

    def add_draws(self, draft: Draft, before: list[tuple[Any, Any]]) -> None:
        """Add the states of the generators that have moved."""
        for at, (generator, state) in enumerate(before):
            now, label = generator.get_state(), f"{GENERATOR} {at}"
            if not now.equal(state):
                key, draft.drew = (GENERATOR, id(generator)), True
                draft.inputs.append(fingerprints.of_a_state(label, state)._replace(source=self._writer(key)))
                draft.outputs.append(fingerprints.of_a_state(label, now)._replace(source=self._writer(key)))
                self._writers[key] = draft.number, generator

    def keep(self, draft: Draft) -> None:
        if self.is_full:
            return
        self._counts[self.step, self.phase] += 1
        event = Event(
            number=draft.number,
            kind=draft.kind,
            name=draft.name,
            key=draft.key,
            occurrence=self.occurrence_of(draft),
            step=draft.step,
            phase=draft.phase or self.phase,
            at=draft.site.at,
            library=draft.site.library,
            is_the_jobs=draft.site.is_the_jobs,
            module=id(draft.site.module),
            parent=draft.parent.number if draft.parent else None,
            began=draft.began,
            ended=time.time(),
            inputs=draft.inputs,
            outputs=draft.outputs,
            reads=sorted(draft.reads - {draft.number}),
            drew=draft.drew,
            communicates=draft.communicates,
            can_be_replayed=draft.can_be_replayed,
            replays=draft.replays,
        )
        self._lines.append(json.dumps(event, separators=(",", ":")) + "\n")

    def write(self) -> None:
        """Call it only in a process that trains."""
        self._file = self._file or os.path.join(self._folder, f"{own_rank()}-{time.monotonic_ns()}")
        with open(self._file + EVENTS, "a") as file:
            file.writelines(self._lines)
        with open(self._file + NAMES, "w") as file:
            json.dump(self._names(), file)
        self._lines, self._activations, self.last_uses = [], {}, {}

    def _names(self) -> dict[int, str]:
        names = {}
        models = (model for model in (each() for each in self._models.values()) if model is not None)
        for model in sorted(
            models, key=lambda each: len(list(each.modules()))
        ):  # the largest has the last word
            for name, each in (*model.named_modules(), *model.named_parameters(), *model.named_buffers()):
                names[id(each)] = _WRAPPERS.sub("", name).strip(".")
        return names


def random_states(parts: Iterable[tuple[str, Any]]) -> list[tuple[Any, Any]]:
    """Return torch's own generators and those among a call's arguments, each with its state."""
    given = [each for _, each in parts if type(each).__name__ == "Generator" and hasattr(each, "get_state")]
    generators = {id(each): each for each in (*randomness.generators(), *given)}
    return [(each, each.get_state()) for each in generators.values()]
