"""The target of one scenario, with the changes that may cure it."""

from collections.abc import Sequence
from dataclasses import replace

from matrix.environments.request import Extra, TorchRequest
from matrix.planning.between import with_what_is_installed
from matrix.planning.moves import Ran
from matrix.spec.commits import NOW
from matrix.spec.needs import name_in
from matrix.upgrade.remedies.amendments import Amendment, OtherPatch, OtherVersion
from matrix.upgrade.remedies.switches import Switch


def amended(
    torch: TorchRequest, amendments: Sequence[Amendment], old: Ran | None, target: Ran | None
) -> TorchRequest:
    """It keeps its label, so that waivers and checkpoints treat it as they treat the target."""
    # With `code` it is no target of its own, whose lock would be written beside the real one's.
    state = torch.code or torch.project or NOW
    for each in amendments:
        if isinstance(each, Switch):
            torch = _switched(torch, each)
        elif isinstance(each, OtherPatch):
            torch = replace(torch, version=each.version, project=None, code=state)
        elif each.jobs is None:
            torch = replace(_in_the_build(torch, each), code=state)
        elif target and target.cell.scenario.name in each.jobs:
            torch = replace(_beside_the_build(torch, each, old, target), code=state)
    return torch


def _switched(torch: TorchRequest, switch: Switch) -> TorchRequest:
    if switch.module:
        return replace(torch, switches=(*torch.switches, switch.name))
    name, _, value = switch.code.partition("=")
    return replace(torch, env=tuple((dict(torch.env) | {name: value}).items()))


def _in_the_build(torch: TorchRequest, other: OtherVersion) -> TorchRequest:
    own = next((each for each in torch.packages if each.need.name == other.name), Extra(""))
    new = replace(own, spec=other.change, is_an_upgrade=not other.is_held_back)
    return replace(torch, packages=(*(each for each in torch.packages if each is not own), new))


def _beside_the_build(torch: TorchRequest, other: OtherVersion, old: Ran | None, target: Ran) -> TorchRequest:
    """As --upgrade does it. A label's own packages would win over that."""
    if any(need.name == other.name for need in torch.needs):
        return _in_the_build(torch, other)
    return replace(
        torch,
        dependencies=with_what_is_installed(target),
        upgrades=(*(spec for spec in torch.upgrades if name_in(spec) != other.name), other.change),
        held_back=(*torch.held_back, other.name) if other.is_held_back else torch.held_back,
        old_side=torch.old_side or (old.cell.torch if old else None),
    )
