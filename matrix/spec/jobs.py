"""From a definition to a scenario with its project and its requirements."""

import os
from pathlib import Path

from matrix.core.errors import InputError
from matrix.core.place import ScenarioName
from matrix.spec import fields, flags, yamlfile
from matrix.spec.bundle import Bundle
from matrix.spec.conda_files import read_any
from matrix.spec.options import Options
from matrix.spec.project import Project
from matrix.spec.requirements import names_a_folder
from matrix.spec.scenario import Definition, Scenario
from matrix.spec.shell import python_variables

COMMAND_LINE = "command line"


def job_from_flags(options: Options, script: Path | None = None) -> Scenario:
    """Make the job. Paths may be from the current folder, as a shell completes them, or the project."""
    root = Path(os.path.expanduser(options.project or "."))

    def in_project(path: str) -> str:
        typed = os.path.relpath(os.path.expanduser(path), root)
        is_there = os.path.lexists(os.path.expanduser(path.partition("::")[0]))
        return typed if is_there and typed.split("/")[0] != ".." else path

    moved = {
        "link": tuple(map(in_project, options.link)),
        "pytest": options.pytest and in_project(options.pytest),
    }
    data = flags.scenario_keys(options.model_copy(update=moved))
    if script:
        data["script"] = os.path.relpath(script, root)
    title = str(script or next(iter(flags.program(options).values()))).strip() or COMMAND_LINE
    definition = fields.validate(Definition, yamlfile.Document(COMMAND_LINE, {"title": title, **data}))
    definition = definition.model_copy(update={"env": _shells_variables(root) | definition.env})
    requirements = requirements_of(definition, Path(), root)
    project = project_of(definition, Path(), COMMAND_LINE)
    if problem := definition.program.problem_in(project.folder):
        raise InputError(problem if script else f"--{definition.program.key}: {problem}")
    name, files = row_name(options, definition.program.name), quoted_files(definition, project)
    selector = (*([str(script)] if script else []), *flags.words(options))
    return Scenario(name, definition, files, selector, COMMAND_LINE, None, project, requirements)


def row_name(options: Options, default: str) -> ScenarioName:
    if options.name is not None and (not options.name.strip() or "/" in options.name):
        raise InputError(f"--name: '{options.name}' is empty or has a slash, which marks a variant")
    return ScenarioName((options.name or default).strip())


def is_a_job(definition: Definition, requirements: tuple[Path, ...], project: Path) -> bool:
    is_said = definition.program.is_a_job or definition.project or definition.link
    return bool(is_said) or names_a_folder(requirements, project, read_any)


def project_of(definition: Definition, base: Path, origin: str) -> Project:
    try:
        return Project.at(base / os.path.expanduser(definition.project or "."), definition.link)
    except ValueError as error:
        raise InputError(f"--{error}" if origin == COMMAND_LINE else f"{origin}: {error}") from None


def requirements_of(definition: Definition, base: Path, project: Path) -> tuple[Path, ...]:
    """Find its requirements. Each file is looked for from `base`, and then from the project."""
    names = map(os.path.expanduser, definition.requires.requirements)
    paths = (next(filter(os.path.exists, [base / name, project / name]), base / name) for name in names)
    return tuple(Path(os.path.abspath(path)) for path in paths)


def quoted_files(definition: Definition, project: Project) -> Bundle:
    script = definition.program.main_file
    return Bundle(project.folder, (script, *definition.args) if script else ())


def _shells_variables(project: Path) -> dict[str, str]:
    """Return Python's variables. What on PYTHONPATH leads into the project must lead into the copy."""
    variables = python_variables(os.environ)[0]
    if "PYTHONPATH" in variables:
        root = project.resolve()
        entries = (Path(entry).resolve() for entry in variables["PYTHONPATH"].split(os.pathsep) if entry)
        moved = (
            "{project}" / path.relative_to(root) if path.is_relative_to(root) else path for path in entries
        )
        variables["PYTHONPATH"] = os.pathsep.join(map(str, moved))
    return variables
