"""Which index may supply a package.

A name belongs to the first index that has it, so that no stranger on PyPI can supply a private one. The
exception is a public name that PyTorch's index mirrors.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from matrix.environments import pip_conf, pypi, torch_family, wheelhouses
from matrix.environments.cache import Cache
from matrix.environments.pytorchs_index import is_pytorchs
from matrix.environments.request import Site
from matrix.environments.uv import NoSolution
from matrix.spec.declared import Indexes
from matrix.spec.needs import Need

PYPI = "https://pypi.org/simple"
_MIRRORED_BY_PYTORCH = frozenset(
    """certifi charset-normalizer cmake colorama cuda-pathfinder filelock fsspec idna importlib-metadata
    jinja2 lightning-utilities lit markupsafe mpmath mypy-extensions networkx numpy packaging pillow
    portalocker pyre-extensions requests setuptools sympy torchdata torchmetrics torchtune tqdm
    typing-extensions typing-inspect urllib3 zipp""".split()
)
_IN_THE_WAY = re.compile(r"`([\w.-]+)` was found on \S+, but not at the requested version")


def is_pypi(location: str | None) -> bool:
    return urlsplit(location or "").hostname in ("pypi.org", "pypi.python.org")


def with_indexes(site: Site, own: Indexes) -> Site:
    """Add the project's indexes and pip's. PyTorch's own is left out: it serves only what is tied to it."""
    default = None if is_pytorchs(own.default) or is_pypi(own.default) else own.default
    both = replace(own, default=default) | wheelhouses.as_links(pip_conf.indexes())
    extra, links = (
        tuple(each for each in places if not is_pytorchs(each)) for places in (both.extra, both.links)
    )
    indexes = replace(
        both, default=None if is_pytorchs(both.default) else both.default, extra=extra, links=links
    )
    return replace(site, indexes=indexes, replaces_pypi=bool(default))


def tied_to_pytorch(need: Need, own: Indexes) -> Need:
    """Only PyTorch's index has a nightly, or a version such as 1.0+cpu. The rest is on PyPI too."""
    theirs = next(filter(is_pytorchs, (need.index, own.default, *own.extra)), None)
    if not theirs or (need.index and need.index != theirs):
        return need
    is_special = "+" in need.specifier or ".dev" in need.specifier
    return replace(need, index=theirs if is_special else None)


def resolve(
    cache: Cache,
    site: Site,
    needs: Sequence[Need | str],
    options: Sequence[str],
    preferred: Sequence[Need] = (),
    **lists: Sequence[Need],
) -> list[Need]:
    """Resolve, and prefer what a wheelhouse has."""
    named = {need.name for need in preferred}
    preferred = [*preferred, *(pin for pin in wheelhouses.pins(pip_conf.indexes()) if pin.name not in named)]
    return resolve_unbiased(cache, site, needs, options, preferred, **lists)


def resolve_unbiased(
    cache: Cache,
    site: Site,
    needs: Sequence[Need | str],
    options: Sequence[str],
    preferred: Sequence[Need] = (),
    **lists: Sequence[Need],
) -> list[Need]:
    """Resolve, and go on to the default index for each name that may come from there."""
    passed_on: dict[str, Need] = {}
    if not site.replaces_pypi and any(isinstance(need, Need) and need.index == PYPI for need in needs):
        mirror = pypi.searched(cache, site).default
        needs = [replace(n, index=mirror) if isinstance(n, Need) and n.index == PYPI else n for n in needs]
    while True:
        try:
            return pypi.resolve(cache, site, [*needs, *passed_on.values()], options, preferred, **lists)
        except NoSolution as error:
            tied = {need.name for need in needs if isinstance(need, Need) and need.index}
            names = set(filter(_is_public, _IN_THE_WAY.findall(str(error))))
            if not (names := names - tied - passed_on.keys()):
                raise
            default = site.indexes.default if site.replaces_pypi else pypi.searched(cache, site).default
            passed_on |= {name: Need(name, index=default or PYPI) for name in names}


def _is_public(name: str) -> bool:
    return name in _MIRRORED_BY_PYTORCH or torch_family.follows_torch(name)
