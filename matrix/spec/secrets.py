"""The secrets that scenarios bring: in their keys, and in the files that their programs may read."""

import io
import logging
from collections.abc import Sequence
from pathlib import Path

from matrix.core import placeholders, url_secrets
from matrix.core.credential_search import words_of
from matrix.core.redaction import Redactor
from matrix.spec.scenario import Definition, Scenario
from matrix.spec.settings_files import is_a_dotenv, settings_files

_MOST_SECRETS = 5000  # beyond that, the files are data, and each secret makes the search longer to prepare


def learn_from(scenarios: Sequence[Scenario], redactor: Redactor) -> None:
    seen = set[Path]()
    for scenario in scenarios:
        definition, words = scenario.definition, _words(scenario.definition)
        params: dict[str, list[str]] = {}
        for name, values in (item for grid in definition.params for item in grid.items()):
            params.setdefault(name, []).extend(values)
        redactor.learn(definition.env)
        filled = (f"{name}={value}" for name, value in definition.env.items() if placeholders.names_in(value))
        redactor.learn_command([*words, "--", *filled], params)
        for value in {value for values in params.values() for value in values}:
            redactor.learn_command([value], {})
        specs = " ".join(package.spec for package in definition.requires.packages)
        in_specs = (value for name in placeholders.names_in(specs) for value in params.get(name, ()))
        url_secrets.teach(redactor, " ".join([specs, *in_specs]))
        if not scenario.built_in:
            _learn_files(scenario, [*words, *definition.env.values()], seen, redactor)


def _words(definition: Definition) -> list[str]:
    added = [*definition.handoff.write, "--", *definition.handoff.read] if definition.handoff else []
    return [*words_of(definition.program.target), *definition.args, "--", *added]


def _learn_files(scenario: Scenario, words: list[str], seen: set[Path], redactor: Redactor) -> None:
    is_full = False
    for path, content in settings_files(scenario, words, seen):
        text = content.decode("utf-8-sig", errors="replace")
        if is_a_dotenv(path.name):
            _learn_dotenv(text, redactor)
        elif not is_full:
            known = redactor.learn_file(text, "python" if path.suffix == ".py" else "config")
            is_full = known > _MOST_SECRETS


def _learn_dotenv(text: str, redactor: Redactor) -> None:
    from dotenv import dotenv_values

    logging.getLogger("dotenv.main").disabled = True  # it warns of each line of an .envrc that is code
    for interpolate in (True, False):
        values = dotenv_values(stream=io.StringIO(text), interpolate=interpolate)
        redactor.learn({name: value for name, value in values.items() if value})
