"""Which checks each operator gets. The default depth tries each thing once, and not in every combination."""

import itertools
import zlib

import plain
from samples import placements_of, samples_of
from spreads import spreads_of

PARAMS = ("op", "phase", "placements", "shards", "inputs")
SAMPLES, VARIED_SAMPLES = 6, 3
SPREADS_OF_ONE_INPUT, SPREADS_OF_SEVERAL = 4, 8
MOST_ON_A_MESH = 25_000  # each axis multiplies the placements that DTensor may weigh
# DTensor takes up to 15 s to plan one of these calls, so they get at most this many spreads.
SLOW_TO_PLAN = {
    "nn.functional.scaled_dot_product_attention": 1,
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu": 0,
    "_batch_norm_with_update": 0,
}


def checks_of(name, mesh, deep):
    samples = _richest_samples(name, SAMPLES if deep or mesh == (2,) else VARIED_SAMPLES)
    fitting = [each for each in samples if placements_of(each.tensors) ** len(mesh) <= MOST_ON_A_MESH]
    spreads = [each for sample in fitting for each in spreads_of(sample, mesh)]
    if not deep:
        spreads = _by_default(name, samples[:VARIED_SAMPLES], spreads, mesh)
    return [
        dict(zip(PARAMS, (name, phase, each.placements, each.shards, _inputs(each).name)))
        for each in spreads
        for phase in _phases(name, each)
    ]


def _by_default(name, richest, spreads, mesh):
    has_several = any(len(sample.tensors) > 1 for sample in richest)
    count = SPREADS_OF_SEVERAL if has_several else SPREADS_OF_ONE_INPUT
    of_the_richest = [each for each in spreads if each.sample in richest]
    if mesh == (2,):
        chosen = _most_varied(name, of_the_richest, count)
        chosen = list(dict.fromkeys([*chosen, *_edge_cases(name, [*chosen, *spreads])]))
    else:
        chosen = _most_varied(name, of_the_richest, 1)
    return chosen[: SLOW_TO_PLAN.get(name)]


def _edge_cases(name, spreads):
    """Partial sums and empty shards, once for each set of options, ranks of the inputs and placements.

    DTensor's rules have special cases for both, and the options and ranks decide which rule a call meets.
    """
    found = {}
    for spread in spreads:
        if spread.who == "all" and (spread.shards == "empty" or "P" in spread.axes):
            ranks = tuple(tensor.dim() for tensor in spread.sample.tensors)
            kind = spread.sample.arguments, ranks, spread.placements
            if kind not in found and _phases(name, spread):
                found[kind] = spread
    return list(found.values())


def _inputs(spread):
    return spread.sample.resized(*spread.cut)


def _phases(name, spread):
    inputs = _inputs(spread)
    return plain.phases_of(name, inputs) if inputs else ()


def _richest_samples(name, count):
    """Those with most to shard, and different options before different shapes."""

    def richness(sample):
        first = sample.tensors[0]
        return min(3, sum(size > 1 for size in first.shape)), sum(t.numel() > 1 for t in sample.tensors)

    ordered = sorted(samples_of(name), key=richness, reverse=True)
    distinct = list({sample.arguments: sample for sample in reversed(ordered)}.values())
    ordered.sort(key=lambda sample: sample not in distinct)
    return list(itertools.islice((each for each in ordered if plain.phases_of(name, each)), count))


def _most_varied(name, spreads, count):
    """One after the other, the spread that tries most of what none before it has."""
    # Shuffled, so that operators differ in what they leave out, and alike on every release.
    left = sorted(spreads, key=lambda each: zlib.crc32(f"{name} {each.sample.name} {each[1:]}".encode()))
    tried, chosen = set(), []
    while left and len(chosen) < count:
        best = max(left, key=lambda each: (len(_traits(each) - tried), each.shards == "uneven"))
        if _traits(best) <= tried:
            break
        left.remove(best)
        if _phases(name, best):
            chosen.append(best)
            tried |= _traits(best)
    return chosen


def _traits(spread):
    where = spread.axes, spread.who == "another"
    if set(spread.axes) == {"R"}:
        return {where}
    return {spread.who, spread.shards, spread.sample, where, (spread.sample, where)}
