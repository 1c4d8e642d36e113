"""Regressions that someone has decided to live with."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matrix.core.place import Selector
from matrix.core.redaction import stand_in
from matrix.spec import fields, yamlfile


class Waiver(fields.Model):
    scenario: fields.Phrase
    reason: fields.Phrase
    backend: fields.Words | None = None
    world_size: fields.Counts | None = None
    params: dict[str, fields.Chosen] = {}
    metric: fields.Phrases | None = None

    def selector(self, rows: Sequence[Mapping[str, str]]) -> Selector:
        """Make its selector, with its text split into the values that these rows of its scenario have.

        A variant is a row of its own: waiving a bug does not waive its workaround's breaking.
        """
        known = {name: {row[name] for row in rows if name in row} for name in self.params}
        params = {name: fields.values_among(each, known[name]) for name, each in self.params.items()}
        # A run stores a secret value under another name.
        params = {
            name: (*values, *known[name].intersection(map(stand_in, values)))
            for name, values in params.items()
        }
        return Selector(self.scenario, params, self.backend, self.world_size)


def load_waivers(path: str | None) -> list[Waiver]:
    if not path:
        return []
    document = yamlfile.load(Path(path).expanduser())
    entries = fields.as_list(document.data or [])
    return [fields.validate(Waiver, document, entry or {}, (index,)) for index, entry in enumerate(entries)]
