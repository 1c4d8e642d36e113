"""The target's poetry.lock. Poetry itself makes it, from a draft that names the versions that ran."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import tomlkit
from packaging.version import Version
from poetry.core.constraints.version import parse_constraint

from matrix.core.errors import InfraError, InputError
from matrix.core.text import some_of
from matrix.environments import existing, pypi, releases, uv
from matrix.environments.sources import poetry_syntax
from matrix.environments.sources.loosening import loosened
from matrix.environments.sources.poetry_packages import Entry
from matrix.environments.sources.source import Files, Target
from matrix.spec.conditions import release_of
from matrix.spec.needs import Need


def locked(target: Target, lock: Path, old: Sequence[Entry], read: Callable[[], Iterable[Need]]) -> Files:
    """`lock` is in the scratch copy, and `read` says what it holds."""
    root, pyproject = Path(str(target.site.project)), lock.with_name("pyproject.toml")
    python = existing.describe_interpreter(Path(target.python)).python
    files, text = loosened(target), pyproject.read_text(encoding="utf-8-sig")
    about = {"lock-version": "2.0", "python-versions": "*", "content-hash": ""}
    draft = tomlkit.dumps({"package": list(_drafted(old, target)), "metadata": about})
    for narrowed in dict.fromkeys(_within(text, pythons) for pythons in _ranges(target, python)):
        for file, content in ((pyproject, narrowed), (lock, draft)):
            file.unlink(missing_ok=True)  # it may be a link to the user's own
            file.write_text(content, encoding="utf-8")
        try:
            run_poetry(target, lock.parent, "lock")
            _check(target, [need for need in read() if need.holds_on(python)])
        except (InfraError, InputError) as error:
            failure = InfraError(str(error))
            if isinstance(error, _OtherVersions) or "supported Python range" in str(error):
                continue
            break
        files |= {str(pyproject.relative_to(root)): narrowed} if narrowed != text else {}
        return files | {str(lock.relative_to(root)): lock.read_text(encoding="utf-8")}
    raise failure


def run_poetry(target: Target, folder: Path, *words: str) -> None:
    """The project has no say in where Poetry itself comes from."""
    store = target.cache.store("uv")
    variables = {"UV_CACHE_DIR": str(store / "shared"), "POETRY_CACHE_DIR": str(store / "poetry")}
    variables |= {"POETRY_VIRTUALENVS_CREATE": "false", "POETRY_KEYRING_ENABLED": "false"}
    mirror = pypi.plain_site().indexes.default
    variables |= {"UV_INDEX_URL": mirror} if mirror else {}
    tool = ["tool", "run", "--quiet", "--isolated", "--python", target.python, "--from", "poetry>=2,<3"]
    poetry = ["poetry", "--no-interaction", "--no-plugins", *words]
    uv.run([*tool, *poetry], folder, {**variables, "VIRTUAL_ENV": None, "CONDA_PREFIX": None})


class _OtherVersions(InfraError):
    pass


def _check(target: Target, needs: Iterable[Need]) -> None:
    ran = {name: _public(version) for name, version in target.versions.items()}
    now = {need.name: _public(need.version) for need in needs if need.version}
    if others := sorted(name for name in ran if now.get(name, ran[name]) != ran[name]):
        raise _OtherVersions(f"Poetry locks other versions of {some_of(others)} than those that ran")


def _drafted(old: Sequence[Entry], target: Target) -> Iterator[Entry]:
    """Poetry keeps to the versions in a lock, and asks the index again for all else about them."""
    had = {(entry["name"], _public(entry["version"])) for entry in old}
    moved = {name: _public(v) for name, v in target.versions.items() if (name, _public(v)) not in had}
    yield from (entry for entry in old if entry["name"] not in moved)
    for name, version in moved.items():
        for entry in [each for each in old if each["name"] == name] or [{}]:
            source = entry.get("source", {})
            _, plus, build = entry.get("version", "").partition("+")  # such as +cpu
            stub = {"name": name, "version": f"{version}{plus}{build}", "python-versions": "*", "files": []}
            yield stub | {"optional": False} | ({"source": source} if source.get("type") == "legacy" else {})


def _ranges(target: Target, python: str) -> list[str]:
    """Poetry demands that each package admit all of the project's Pythons, so fewer are tried in turn."""
    release = release_of(target.versions["torch"]) or releases.KNOWN[-1]
    built = releases.built_for(release, on_conda_forge=False)
    oldest, newest, own = (int(each.split(".")[1]) for each in (built[0], built[-1], python))
    between = [(oldest, newest), (own, newest), (own, own)]
    return [f">=3.{oldest}", *(f">=3.{low},<3.{max(high, own) + 1}" for low, high in between)]


def _within(text: str, pythons: str) -> str:
    """Narrow the Pythons of that pyproject.toml."""
    document = tomlkit.parse(text)
    own = document.get("tool", {}).get("poetry", {}).get("dependencies", {})
    is_standard = "python" not in own and "project" in document
    table, key = (document["project"], "requires-python") if is_standard else (own, "python")
    was = parse_constraint(str(table.get(key, "*")))
    now = was.intersect(parse_constraint(pythons))
    if now == was:
        return text
    wanted = pythons if now.is_empty() else str(now)
    table[key] = poetry_syntax.pythons(wanted) if "|" in wanted else wanted
    return tomlkit.dumps(document)


def _public(version: str) -> Version:
    return Version(version.partition("+")[0])
