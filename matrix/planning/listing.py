"""The cells of a scenario whose script lists its own checks, such as one for each operator of a release."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from matrix.core import limits
from matrix.core.errors import InfraError, Untestable, did_you_mean
from matrix.core.place import Params
from matrix.core.text import listed
from matrix.planning.cells import Cell
from matrix.spec.fields import values_among


def cells_listed_by(lister: Cell, checks: Iterable[dict[str, str]]) -> list[Cell]:
    key, own = lister.id, lister.params  # a stored check has these too, but with any secret hidden
    return [replace(lister, params=Params(own | check | own), listed_by=key) for check in checks]


def chosen_among(announced: Sequence[Params], lister: Cell) -> list[Params]:
    """Those that --param keeps."""
    names, checks = lister.scenario.definition.listed_params, list(dict.fromkeys(announced))
    if odd := next((check for check in checks if set(check) != set(names)), None):
        raise InfraError(f"its script lists a check with {listed(odd)}, and not with {listed(names)}")
    if len(checks) > limits.CELLS:
        raise InfraError(f"its script lists more checks than the limit of {limits.CELLS:,} cells")
    if not checks:
        raise Untestable("its script lists no check")
    for name, texts in lister.only.items():
        known = {check[name] for check in checks}
        values = {value for text in texts for value in values_among(text, known)}
        checks = [check for check in checks if check[name] in values]
        if not checks:
            hint = did_you_mean(texts[0], known)
            raise Untestable(f"its script lists no check with {name}={','.join(texts)}{hint}")
    return [Params((name, check[name]) for name in names) for check in checks]
