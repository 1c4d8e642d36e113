"""matrix new"""

import shlex
from pathlib import Path
from typing import Any

import click
import yaml

from matrix.cli.options import WithScriptArguments, bare_script_options
from matrix.errors import InputError
from matrix.spec import discovery, fields
from matrix.spec.options import Options
from matrix.supervision.in_slot.workspace import write_files


@click.command(cls=WithScriptArguments)
@click.argument("script", type=Path)
@click.option("--out", metavar="DIR", type=Path, help="The folder to make. Default: named for the script.")
@click.option("--title", metavar="TEXT", help="One line that says what goes wrong.")
@click.option("--link", metavar="URL", help="The public report.")
@click.option("--tag", "tags", metavar="LIST", multiple=True)
@bare_script_options
def new_command(
    script: Path, out: Path | None, title: str | None, link: str | None, tags: tuple[str, ...], **options: Any
) -> None:
    """Turn a bare script and its error into a scenario folder."""
    if not script.is_file():
        raise InputError(f"{script}: no such file")
    keys = discovery.BareKeys.among(Options(**options))
    scenario = discovery.bare_scenario(script, keys)
    folder = out or Path(script.stem.replace("_", "-"))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists; choose another --out")
    if too_large := scenario.bundle.left_out:
        raise InputError(
            f"{too_large[0]}: is too large for a scenario; keep data elsewhere and name it by its full path"
        )
    about = {"title": title or keys.error or script.stem, "source": link, "tags": fields.comma_list(tags)}
    data = about | keys.scenario_keys() | {"script": script.name, "env": scenario.definition.env}
    text = yaml.safe_dump(
        {key: value for key, value in data.items() if value or value is False},
        sort_keys=False,
        allow_unicode=True,
    )
    write_files(folder, scenario.bundle.files | {"scenario.yaml": text.encode()})
    click.echo(
        f"Wrote {folder / 'scenario.yaml'}. To measure it, and get an `affects` block to paste:\n"
        f"  matrix run {shlex.quote(str(folder))} --out measured\n"
        "  matrix report measured --format affects"
    )
