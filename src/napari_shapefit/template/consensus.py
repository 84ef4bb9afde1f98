"""What examples agree on: their labels, and a typical shape with the right topology."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi

from ..core.topology import Topology, morph, topology, without_specks
from .deformation.shape import TemplateShape
from .examples import Example
from .regions import regions_with

SPECK = 0.01  # the share of a structure below which a piece, hole or tunnel is a slip of the brush

type Topologies = tuple[Topology, ...]


def usual_labels(examples: Sequence[Example]) -> tuple[int, ...]:
    """The commonest set of labels; of equally common ones, the fullest."""
    votes = Counter(example.labels for example in examples)
    return max(votes, key=lambda labels: (votes[labels], len(labels)))


def with_structures(
    examples: Sequence[Example], labels: tuple[int, ...]
) -> tuple[list[Example], list[str]]:
    """The examples that have those structures, with no others, and notes on the outliers."""
    usual = 2 * sum(example.labels == labels for example in examples) > len(examples)
    notes, kept = [], []
    for example in examples:
        differs = f"{example.name} has labels {list(example.labels)} instead of {list(labels)}"
        if len(example.labels) == len(labels) == 1 or example.labels == labels:
            kept.append(example._replace(labels=labels))
            if example.labels != labels and usual:  # else each has its own
                notes.append(f"{differs}, and is taken for the same structure")
        elif set(labels) < set(example.labels):
            notes.append(f"{differs}; the others count as background")
            wanted = [example.labels.index(label) + 1 for label in labels]
            regions = regions_with(example.regions, wanted)
            kept.append(example._replace(regions=regions, labels=labels))
        else:
            notes.append(f"{differs}, and is left out")
    return kept, notes


def typical_shape(examples: Sequence[Example]) -> TemplateShape:
    """The example of median size among those with the most usual topology.

    Unless most examples agree as they are, their slips do not count. A tie goes to fewer pieces and
    then to closed rings and shells, since an outline breaks more easily than it closes.
    """
    found = [_topologies(example) for example in examples]
    if max(Counter(found).values()) <= max(len(found) / 2, 1):
        examples = [_without_slips(example) for example in examples]
        found = [_topologies(example) for example in examples]
    votes = Counter(found)

    def rank(each: Topologies) -> tuple[int, ...]:
        pieces, holes, tunnels = np.sum(each, 0)
        return votes[each], -pieces, holes + tunnels

    usual = max(votes, key=rank)
    alike = [example for example, own in zip(examples, found, strict=True) if own == usual]
    alike.sort(key=lambda e: np.count_nonzero(e.regions) * e.spacing.prod())
    return TemplateShape.of(alike[len(alike) // 2].regions, alike[len(alike) // 2].spacing)


def topology_notes(examples: Sequence[Example], shape: TemplateShape) -> list[str]:
    return [
        f"label {label} of {example.name} has {has}, but the template's has {wanted}"
        for example in examples
        for label, has, wanted in zip(
            example.labels, _topologies(example), shape.topologies, strict=True
        )
        if has != wanted
    ]


def topologies_of(regions: np.ndarray, count: int) -> Topologies:
    return tuple(topology(regions == i + 1) for i in range(count))


def _topologies(example: Example) -> Topologies:
    return topologies_of(example.regions, len(example.labels))


def _without_slips(example: Example) -> Example:
    """Without stray specks, pinholes, and tunnels that a few voxels close."""
    regions = np.pad(example.regions, 2)
    for index in range(1, len(example.labels) + 1):
        own = regions == index
        least, others = SPECK * np.count_nonzero(own), (regions > 0) & ~own
        mask = without_specks(own, least, least) & ~others
        if tunnels := topology(mask).tunnels:
            cube = np.ones((3,) * mask.ndim)
            for smooth in (ndi.binary_closing(mask, cube) & ~others, ndi.binary_opening(mask)):
                tried = morph(without_specks(smooth, least, least) & ~others, mask) > 0
                now = topology(tried)
                slight = np.count_nonzero(tried != mask) < least
                if slight and now[:2] == topology(mask)[:2] and now.tunnels < tunnels:
                    mask, tunnels = tried, now.tunnels
        regions = np.where(mask, index, regions * others).astype(np.uint8)
    return example._replace(regions=regions)
