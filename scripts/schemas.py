"""Writes the published JSON schemas to docs/schema/. Run it after changing a stored model."""

import json
from pathlib import Path

from matrix.store.decisions import Bisection, Qualification
from matrix.store.results import Record, Run

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "schema"
MODELS: dict[str, type[Record]] = {"results": Run, "qualification": Qualification, "bisect": Bisection}


def schema_files() -> dict[Path, str]:
    files = {}
    for name, model in MODELS.items():
        schema = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **model.model_json_schema(mode="serialization"),
            "title": f"{name}.json",
        }
        files[FOLDER / f"{name}.schema.json"] = json.dumps(schema, indent=1) + "\n"
    return files


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for path, text in schema_files().items():
        path.write_text(text)
