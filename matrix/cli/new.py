"""matrix new"""

import os
import re
import shlex
import stat
from pathlib import Path

import click
import yaml

from matrix.cli.options import WithOptions
from matrix.core.errors import InputError
from matrix.core.redaction import Redactor
from matrix.core.text import some_of
from matrix.spec import discovery, fields, flags
from matrix.spec.bundle import DEFINITION_NAMES, Bundle
from matrix.spec.config import load_options
from matrix.spec.options import Given
from matrix.spec.privacy import ignored_among
from matrix.spec.secrets import learn_from
from matrix.store.masking import masked


@click.command(cls=WithOptions)
@click.argument("script", type=Path)
@click.option("--out", metavar="DIR", type=Path, help="The folder to make. Default: named for the script.")
@click.option("--title", metavar="TEXT", help="One line that says what goes wrong.")
@click.option("--link", metavar="URL", help="The public report.")
@click.option("--tag", "tags", metavar="LIST", multiple=True, help="Words by which --tag finds it.")
def new_command(
    script: Path, out: Path | None, title: str | None, link: str | None, tags: tuple[str, ...], given: Given
) -> None:
    """Turn a bare script and its error into a scenario folder.

    \b
      matrix new bug.py --error 'Connection closed' --out my-bug
    """
    if not script.is_file():
        raise InputError(f"{script}: no such file")
    options = load_options(given)
    scenario = discovery.bare_scenario(script, options)
    folder = out or Path(script.stem.replace("_", "-"))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists; choose another --out")
    if too_large := scenario.bundle.left_out:
        raise InputError(
            f"{too_large[0]}: is too large for a scenario; keep data elsewhere and name it by its full path"
        )
    about = {"title": title or options.error or script.stem, "source": link, "tags": fields.comma_list(tags)}
    data = about | flags.scenario_keys(options) | {"script": script.name, "env": scenario.definition.env}
    text = yaml.safe_dump(
        {key: value for key, value in data.items() if value or value is False},
        sort_keys=False,
        allow_unicode=True,
    )
    redactor = Redactor(os.environ)
    learn_from([scenario], redactor)
    has_a_secret = masked(data, redactor) != data
    ignored = sorted(ignored_among(scenario.bundle.folder, set(scenario.bundle.files) - {script.name}))
    ignored += [DEFINITION_NAMES[0]] if has_a_secret else []
    folder.mkdir(parents=True, exist_ok=True)
    if ignored:  # first, so that git never sees them
        lines = ("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) + "\n" for name in ignored)
        _create(folder / ".gitignore", os.fsencode("".join(lines)), 0o666)
    _copy(scenario.bundle, folder)
    _create(folder / DEFINITION_NAMES[0], text.encode(), 0o600 if has_a_secret else 0o666)
    if has_a_secret:
        click.echo(f"{DEFINITION_NAMES[0]} may hold a secret, so only you can read it.")
    if ignored:
        click.echo(f"Git will ignore {some_of(ignored)}; see {folder / '.gitignore'}.")
    click.echo(
        f"Wrote {folder / 'scenario.yaml'}. To measure it, and get an `affects` block to paste:\n"
        f"  matrix run {shlex.quote(str(folder))} --out measured\n"
        "  matrix report measured --format affects"
    )


def _copy(bundle: Bundle, folder: Path) -> None:
    """With the modes that the files and their folders have."""
    for name, content in bundle.files.items():
        for part in reversed([Path(name), *Path(name).parents[:-1]]):
            source = bundle.folder / part
            mode = stat.S_IMODE(source.stat().st_mode) & 0o777
            if source.is_dir():
                mode |= stat.S_IRWXU
                (folder / part).mkdir(mode, exist_ok=True)
            else:
                _create(folder / part, content, mode)
            (folder / part).chmod(mode)  # the umask may have taken some of it


def _create(path: Path, content: bytes, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
