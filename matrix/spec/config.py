"""Checking the options of a run: a config file's, with the command line's laid over them."""

import itertools
import os
from collections.abc import Collection
from pathlib import Path

from matrix.core.errors import InputError, did_you_mean
from matrix.spec import fields, yamlfile
from matrix.spec.axes import BUILT_IN_BACKENDS, Backend, TorchEntry
from matrix.spec.options import NO_OPTIONS, OPTIONS, Given, Options

NO_TARGET = "name the target with --to, or a package that is to change with --upgrade"


class _ConfigFile(Options):
    @classmethod
    def known_keys(cls) -> list[str]:
        return [name for name, option in OPTIONS.items() if option.in_config]


def load_options(given: Given) -> Options:
    """Flags win over the file, but a name in them keeps the definition that the file gives it."""
    is_an_upgrade = "to" in given or given.get("upgrade")
    if is_an_upgrade and "torch" in given:
        raise InputError("give either --torch, or the sides of an upgrade")
    if not is_an_upgrade and ("from_" in given or given.get("relevant")):
        raise InputError(NO_TARGET)
    from_flags = fields.validate(Options, yamlfile.Document("command line", given))
    path = None if from_flags.config is None else Path(os.path.expanduser(from_flags.config))
    from_file = _read(path) if path else NO_OPTIONS
    labels = {entry.label: entry for entry in from_file.torch}
    if is_an_upgrade:
        from_flags = from_flags.model_copy(update=_sides(from_flags, labels))
    update = {key: getattr(from_flags, key) for key in from_flags.model_fields_set}
    if from_flags.torch:
        update["torch"] = tuple(
            labels.get(entry.label, entry) if entry.model_fields_set == {"label"} else entry
            for entry in from_flags.torch
        )
    defined = known_backends(*from_file.backends, *from_flags.backends)
    if named := from_flags.backends or from_file.backends:
        place = "--backend" if from_flags.backends else f"{path}: backends"
        for name in (backend.name for backend in named if backend.name not in defined):
            hint = did_you_mean(name, defined) or f"; known: {', '.join(defined)}; a config can define more"
            raise InputError(f"{place}: unknown backend '{name}'{hint}")
        update["backends"] = tuple({backend.name: defined[backend.name] for backend in named}.values())
    options = from_file.model_copy(update=update)
    if options.driver and not options.gpu:
        raise InputError("--driver goes with --gpu, which names the card")
    if options.cuda and options.source == "conda":
        raise InputError("--cuda does not go with --source conda, whose builds are for the CPU")
    return options


def _sides(flags: Options, labels: Collection[str]) -> dict[str, object]:
    """As `torch`, the old side comes first, and then each target."""
    old = "project" if flags.from_ is None else flags.from_.strip()
    targets = tuple(dict.fromkeys(name for text in flags.to for name in _names_in(text, labels)))
    if not old or "\0" in "".join([old, *targets]):
        raise InputError("--from and --to must each name a torch")
    if "to" in flags.model_fields_set and not targets:
        raise InputError("--to names no target")
    torch = tuple(TorchEntry(label=name) for name in (old, *(targets or [old])))
    return {"from_": old, "to": targets, "torch": torch}


def _names_in(text: str, labels: Collection[str]) -> tuple[str, ...]:
    """Split it at commas, but not within a label or a path that has some."""
    parts = text.split(",")
    runs = (",".join(parts[a:b]).strip() for a, b in itertools.combinations(range(len(parts) + 1), 2))
    return fields.values_among(text, [*labels, *(run for run in runs if _exists(run))])


def _exists(text: str) -> bool:
    return os.path.lexists(os.path.expanduser(text))


def known_backends(*named: Backend) -> dict[str, Backend]:
    """Ours, and those of `named` that are more than a name."""
    known = {name: Backend.model_validate(keys) for name, keys in BUILT_IN_BACKENDS.items()}
    for backend in named:
        if own := backend.model_dump(exclude_defaults=True, exclude={"name"}):
            known[backend.name] = known.get(backend.name, backend).model_copy(update=own)
    return known


def _read(path: Path) -> Options:
    document = yamlfile.load(path)
    if document.data is None:
        raise InputError(f"{path}: is empty")
    config = fields.validate(_ConfigFile, document)

    def beside(text: str) -> str:
        """A path in the file is relative to the file."""
        joined = os.path.join(path.parent, os.path.expanduser(text))
        exists = os.path.exists(joined) or ("/" in text and os.path.exists(os.path.dirname(joined)))
        return joined if exists and "://" not in text else text

    def anchored(entry: TorchEntry) -> TorchEntry:
        paths = {key: beside(value) for key in ("python", "wheel", "index") if (value := getattr(entry, key))}
        if not paths and not entry.version and "/" in entry.label:
            paths = {"version": beside(entry.label)}
        return entry.model_copy(update=paths)

    selectors = [
        beside(part)
        for item in config.scenarios
        for part in ([item] if os.path.exists(beside(item)) else fields.comma_list(item))
    ]
    torch = tuple(map(anchored, config.torch))
    return config.model_copy(update={"scenarios": tuple(selectors), "torch": torch})
