"""From what the user names to scenarios: catalogue names and globs, folders, bare scripts, jobs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from matrix.core.errors import InputError, did_you_mean
from matrix.core.place import ScenarioName
from matrix.spec import fields, flags, jobs, yamlfile
from matrix.spec.bundle import DEFINITION_NAMES, Bundle
from matrix.spec.expectations import Expectations
from matrix.spec.options import NO_OPTIONS, Options
from matrix.spec.scenario import Definition, Scenario, read_definitions
from matrix.spec.shell import shell_of
from matrix.spec.syntax import check_syntax

DEFAULT_TAG = "founding"
CHANGES = "changes"  # the folder of the deliberate changes, and the name that picks them all


def catalogue_folder() -> Path:
    package = Path(__file__).resolve().parent.parent
    in_wheel = package / "catalogue"
    return in_wheel if in_wheel.is_dir() else package.parent / "scenarios"


def load_catalogue() -> list[Scenario]:
    return _from_catalogue("*")


def load_changes() -> list[Scenario]:
    return _from_catalogue(CHANGES)


def select(
    selectors: Sequence[str], tags: Sequence[str] = (), options: Options = NO_OPTIONS
) -> list[Scenario]:
    variants = not options.no_variants
    own = [jobs.job_from_flags(options)] if flags.program(options) else []
    if not selectors and not tags and not own:
        selectors, tags = _mentioning(DEFAULT_TAG), [DEFAULT_TAG]
    selectors = selectors or (["*"] if tags else [])
    keys = NO_OPTIONS if own else options
    found: dict[str, Scenario] = {}
    for scenario in [*own, *(each for selector in selectors for each in _resolve(selector, keys, variants))]:
        other = found.setdefault(scenario.name, scenario)
        if os.path.realpath(other.origin) != os.path.realpath(scenario.origin):
            raise InputError(
                f"two scenarios are named '{scenario.name}': {other.origin} and {scenario.origin}"
            )
    has_a_script = any(os.path.isfile(os.path.expanduser(s)) and s.endswith(".py") for s in selectors)
    if flags.words(options) and not (own or has_a_script):
        raise InputError(
            f"{flags.words(options)[0]} goes with a bare .py file, --command, --module or --pytest; "
            "a scenario has it in scenario.yaml"
        )
    known = {tag for scenario in found.values() for tag in scenario.definition.tags}
    for tag in tags:
        if tag not in known:
            raise InputError(f"no chosen scenario has the tag '{tag}'{did_you_mean(tag, known)}")
    return [
        each for each in found.values() if not tags or each in own or set(tags) & set(each.definition.tags)
    ]


def find_again(name: str, selector: Sequence[str], built_in: bool, cwd: str) -> Scenario | None:
    """The scenario that a stored run names, as it is today. None unless a scenario folder defines it."""
    family = ScenarioName(name).family
    path = Path(cwd, os.path.expanduser(selector[0] if selector else family))
    folder = path.parent if ScenarioName(name).variant else path
    rows = _from_catalogue(family) if built_in else _load_folder(folder, "") if _scenario_file(folder) else []
    return next((row for row in rows if row.name == name), None)


def _mentioning(word: str) -> list[str]:
    """List the entries whose file has the word. It is far quicker than loading them to read their tags."""
    files = sorted(catalogue_folder().glob(f"*/{DEFINITION_NAMES[0]}"))
    return [file.parent.name for file in files if word.encode() in file.read_bytes()]


def _resolve(selector: str, options: Options, variants: bool) -> list[Scenario]:
    path = Path(os.path.expanduser(selector))
    if os.path.isfile(path) and path.suffix == ".py":
        return [bare_scenario(path, options)]
    if os.path.isfile(path) and path.name not in DEFINITION_NAMES:
        raise InputError(f"{path}: not a .py file, nor a scenario.yaml; a config file goes after --config")
    if os.path.isfile(path):
        path = path.parent
    rows = _from_disk(path) if selector and os.path.isdir(path) else []
    if not rows and _scenario_file(path.parent) and "/" in selector:
        return _pick_variant(_load_folder(path.parent, str(path.parent)), path.name)
    name = ScenarioName(selector.rstrip("/"))
    if not rows and (rows := _from_catalogue(name.family)) and name.variant:
        return _pick_variant(rows, name.variant)
    if rows:
        return [row for row in rows if variants or not row.name.variant]
    if os.path.isdir(path):
        raise InputError(
            f"{path}: no scenario.yaml in this folder or below it; name a bare script by its path"
        )
    if "/" in selector or path.suffix:
        raise InputError(f"{selector}: no such file or folder")
    names = [folder.name for pattern in ("*", f"{CHANGES}/*") for folder in catalogue_folder().glob(pattern)]
    raise InputError(
        f"no scenario is named '{selector}'" + (did_you_mean(selector, names) or "; see `matrix list`")
    )


def _pick_variant(rows: list[Scenario], pattern: str) -> list[Scenario]:
    names = [row.name.variant for row in rows if row.name.variant]
    picked = [row for row in rows if row.name.variant and fnmatchcase(row.name.variant, pattern)]
    if not picked:
        raise InputError(f"{rows[0].origin}: no variant is named '{pattern}'{did_you_mean(pattern, names)}")
    return picked


def _scenario_file(folder: Path) -> Path | None:
    return next((folder / name for name in DEFINITION_NAMES if os.path.isfile(folder / name)), None)


def _from_catalogue(pattern: str) -> list[Scenario]:
    """A pattern picks deliberate changes only if it fits no bug, so `*` leaves them out."""
    root = catalogue_folder()
    folders = _entries_in(root, pattern) or _entries_in(
        root / CHANGES, "*" if pattern == CHANGES else pattern
    )
    return [replace(row, built_in=True) for folder in folders for row in _load_folder(folder, folder.name)]


def _entries_in(parent: Path, pattern: str) -> list[Path]:
    return sorted(
        each for each in parent.glob("*") if fnmatchcase(each.name, pattern) and _scenario_file(each)
    )


def _from_disk(folder: Path, depth: int = 3) -> list[Scenario]:
    if _scenario_file(folder):
        return _load_folder(folder, str(folder))
    try:
        below = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: cannot read it: {error.strerror}") from None
    return [row for path in below if depth for row in _from_disk(path, depth - 1)]


def _load_folder(folder: Path, selector: str) -> list[Scenario]:
    document = yamlfile.load(_scenario_file(folder) or folder / DEFINITION_NAMES[0])
    name, definitions = os.path.basename(os.path.abspath(folder)), read_definitions(document)
    table_names = {definition.expectations for definition in definitions.values()}
    tables = {file: Expectations(folder / file) for file in table_names if file}
    bundle = Bundle(folder, without=frozenset(table.path for table in tables.values()))
    rows = []
    for variant, definition in definitions.items():
        if definition.program.main_file:
            script = os.path.normpath(definition.script.replace("\\", "/"))
            definition = definition.model_copy(update={"script": script})
        requirements = jobs.requirements_of(definition, folder, folder / (definition.project or "."))
        is_a_job = jobs.is_a_job(definition, requirements, folder)
        project = jobs.project_of(definition, folder, document.name) if is_a_job else None
        key = definition.program.key
        if problem := definition.program.problem_in(project.folder if project else folder):
            raise InputError(
                f"{document.place(('variants', variant, key) if variant else (key,))}: {key}: {problem}"
            )
        alone = ("--no-variants",) if len(definitions) > 1 and not variant else ()
        picks_it = (ScenarioName.of(selector, variant), *alone)
        files = jobs.quoted_files(definition, project) if project else bundle
        row_name = ScenarioName.of(name, variant)
        row = Scenario(row_name, definition, files, picks_it, document.name, None, project, requirements)
        rows.append(replace(row, expectations=tables.get(definition.expectations or "")))
    return rows


def bare_scenario(path: Path, options: Options = NO_OPTIONS) -> Scenario:
    check_syntax(path)
    data = {"title": path.name, "script": path.name, **flags.scenario_keys(options)}
    definition = fields.validate(Definition, yamlfile.Document(str(path), data))
    requirements = jobs.requirements_of(definition, Path(), Path(options.project or "."))
    if jobs.is_a_job(definition, requirements, Path()):
        return jobs.job_from_flags(options, path)
    added = (*definition.handoff.write, *definition.handoff.read) if definition.handoff else ()
    bundle = Bundle(path.parent, (path.name, *options.args, *added))
    name, shell = jobs.row_name(options, path.stem), shell_of(path, bundle, os.environ)
    return Scenario(
        name, definition, bundle, (str(path), *flags.words(options)), str(path), shell, None, requirements
    )
