"""Writes docs/scenario-keys.md from the docstrings under the fields of the models of scenario.yaml."""

import ast
import inspect
import itertools
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from matrix.spec.differences import Difference
from matrix.spec.handoff import Handoff
from matrix.spec.scenario import Claim, Definition, Requires
from matrix.spec.signature import Signature

PAGE = Path(__file__).resolve().parent.parent / "docs" / "scenario-keys.md"
SECTIONS: dict[str, type[BaseModel]] = {
    "The top level": Definition,
    "`requires`": Requires,
    "`handoff`": Handoff,
    "A signature": Signature,
    "A difference": Difference,
    "A claim": Claim,
}


def docstrings_of_fields(model: type[BaseModel]) -> dict[str, str]:
    """pydantic can read them too, but it would then parse the source at every start of the tool."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(after.value).split())
        for field, after in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    return f"`{str(field.default).lower()}`" if isinstance(field.default, str | int | float) else ""


def page() -> str:
    lines = [
        "# The keys of scenario.yaml",
        "",
        "Written by `.venv/bin/python scripts/scenario_keys.py`. See [Scenarios](scenarios.md) first.",
    ]
    for heading, model in SECTIONS.items():
        meanings = docstrings_of_fields(model)
        lines += ["", f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{key}` | {default_of(field)} | {meanings[key]} |"
            for key, field in model.model_fields.items()
        ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
