"""The marks of the catalogue, as scripts/marks.py has worked them out."""

import json
from functools import cache
from pathlib import Path
from typing import TypedDict

from matrix.core.digests import digest
from matrix.spec.scenario import Scenario
from matrix.store.results import Marks

FILE = Path(__file__).with_name("marks.json")
_SHAPES_THE_CALLS = {"script", "args", "env", "params", "listed_params", "group_by", "handoff", "incidental"}


class Stored(TypedDict):
    code: str  # the digest of what they were worked out from
    marks: dict[str, Marks]  # by `key_of`


def code_of(scenario: Scenario) -> str:
    keys = scenario.definition.model_dump(include=_SHAPES_THE_CALLS, exclude_defaults=True)
    return digest(keys, scenario.bundle.digest)


@cache
def stored() -> dict[str, Stored]:
    found: dict[str, Stored] = json.loads(FILE.read_text())
    return found


def current_marks(scenario: Scenario) -> dict[str, Marks] | None:
    """None if it has none, or its code has changed since."""
    found = stored().get(scenario.name) if scenario.built_in else None
    return found["marks"] if found and found["code"] == code_of(scenario) else None


def as_text(entries: dict[str, Stored]) -> str:
    """Give each row a line, so that a change of marks can be reviewed."""

    def entry(name: str) -> str:
        rows = (
            f"\n  {json.dumps(key)}: {json.dumps(each)}"
            for key, each in sorted(entries[name]["marks"].items())
        )
        return f'{json.dumps(name)}: {{"code": "{entries[name]["code"]}", "marks": {{{",".join(rows)}}}}}'

    return "{\n" + ",\n".join(map(entry, sorted(entries))) + "\n}\n"
