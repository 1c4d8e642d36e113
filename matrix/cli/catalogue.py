"""matrix list"""

import json
import textwrap
from typing import Any

import click

from matrix.core.text import WIDTH, counted, wrap
from matrix.spec import discovery
from matrix.spec.scenario import Claim, Definition, Scenario

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print it.",
)


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--tag", "tags", metavar="LIST", multiple=True, help="Only scenarios with one of these tags.")
@format_option
def list_command(names: tuple[str, ...], tags: tuple[str, ...], form: str) -> None:
    """Show the built-in catalogue, or the scenarios named."""
    wanted = [tag.strip().lower() for item in tags for tag in item.split(",") if tag.strip()]
    rows = discovery.select(names or ["*", discovery.CHANGES], wanted)
    families = [row for row in rows if row.name.family not in {r.name for r in rows if r is not row}]
    if form == "json":
        click.echo(
            json.dumps({"scenarios": [entry_as_json(scenario, rows) for scenario in families]}, indent=1)
        )
        return
    for scenario in families:
        definition = scenario.definition
        click.echo(wrap(f"{scenario.name}  [{', '.join(definition.tags)}]"))
        click.echo(wrap(definition.title, "    ", "    "))
        if definition.changed_in:
            click.echo(
                wrap(f"deliberate since {definition.changed_in}: {definition.instead}", "    ", "    ")
            )
        else:
            click.echo("    " + textwrap.shorten(f"affects: {affects_in_words(definition)}", WIDTH - 4))
    click.echo(f"\n{counted(len(families), 'scenario')}. --format json adds links, variants and every claim.")


def _claim_in_words(claim: Claim) -> str:
    parts = [
        f"torch {claim.torch}" if claim.torch else "",
        "/".join(claim.backends or ()),
        f"world size {claim.world_size}" if claim.world_size else "",
    ]
    evidence = claim.evidence + (", intermittent" if claim.intermittent else "")
    return f"{', '.join(filter(None, parts)) or 'everything'} ({evidence})"


def affects_in_words(definition: Definition) -> str:
    if not definition.affects and definition.expectations:
        return f"check by check, in {definition.expectations} beside its script"
    if not definition.affects:
        return "no release is on record"
    return "; ".join(dict.fromkeys(map(_claim_in_words, definition.affects)))


def variants_of(scenario: Scenario, rows: list[Scenario]) -> list[Scenario]:
    return [
        row
        for row in rows
        if row.name.variant and row.name.family == scenario.name.family and row is not scenario
    ]


def entry_as_json(scenario: Scenario, rows: list[Scenario]) -> dict[str, Any]:
    shown = {"title", "source", "notes", "tags", "requires", "error", "affects", "refuses", "unaffected"}
    shown |= {"expectations", "instead", "changed_in"}
    return {
        "name": scenario.name,
        "source": None,
        **scenario.definition.model_dump(mode="json", include=shown, exclude_none=True),
        "variants": [
            {"name": row.name, "role": row.definition.role, "instead": row.definition.instead}
            for row in variants_of(scenario, rows)
        ],
    }
