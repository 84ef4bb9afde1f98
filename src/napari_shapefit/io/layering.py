"""Structures that overlap, as layers of labels. No label stands in two layers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core import boxes
from ..core.fit import Patch, label_dtype
from ..core.segments import Segment, lineage
from .views import mapped

type Segments = Mapping[int, Segment]


def extents(layer: np.ndarray) -> dict[int, boxes.Box]:
    """The smallest box round each label."""
    box = boxes.bounds(layer)
    return Patch(box, layer[box]).extents()


def renumbered(layer: Any, numbers: Mapping[int, int]) -> Any:
    """`layer` with the labels in `numbers` replaced."""
    old = np.array(sorted({0, *numbers}))
    new = np.array([numbers.get(label, label) for label in old.tolist()])
    dtype = np.promote_types(layer.dtype, label_dtype(new.max()))

    def replaced(labels: np.ndarray) -> np.ndarray:
        result, filled = np.array(labels, dtype), labels != 0
        values = labels[filled]
        at = np.searchsorted(old, values).clip(max=len(old) - 1)
        result[filled] = np.where(old[at] == values, new[at], values)
        return result

    return mapped(layer, replaced)


def separated(layers: Sequence[Any], segments: Segments) -> list[tuple[Any, dict[int, Segment]]]:
    """Layers in which each structure is whole, and none shares one with its parent.

    Each comes with its own segments. An empty structure goes with its parent, or else first.
    """
    home = {}
    for n, layer in enumerate(layers if len(layers) > 1 else ()):
        for label in extents(layer):
            home[label] = n
    groups: list[dict[int, Segment]] = [{} for _ in layers]
    for label, segment in segments.items():
        homes = (home[it] for it in lineage(label, segments)[::-1] if it in home)
        groups[next(homes, 0)][label] = segment

    result = []
    for layer, own in zip(layers, groups, strict=True):
        lines = {label: lineage(label, own) for label in own}
        deepest = max(map(len, lines.values()), default=1)
        for depth in range(deepest):
            numbers = {it: line[depth] if depth < len(line) else 0 for it, line in lines.items()}
            level = renumbered(layer, numbers) if deepest > 1 else layer
            named = {label: own[label] for label, line in lines.items() if len(line) == depth + 1}
            if depth:  # labels without a segment belong to the first level
                level = mapped(level, lambda a, kept=tuple(named): a * np.isin(a, kept))  # type: ignore[misc]
            result.append((level, named))
    return result


def flattened(layers: Sequence[np.ndarray], segments: Segments) -> np.ndarray | None:
    """One label image from which `separated` gives the same structures; None if there is none."""
    if len(layers) == 1:
        return layers[0]
    depths = {label: len(lineage(label, segments)) for label in segments}
    parents = {label: it.parent if depths[label] > 1 else 0 for label, it in segments.items()}
    flat = np.zeros(layers[0].shape, np.result_type(*layers))
    whole = separated(layers, segments)
    for depth in range(1, max(depths.values(), default=1) + 1):
        for layer, _ in whole:
            box = boxes.bounds(layer)
            present = extents(layer[box])
            level = renumbered(layer[box], {it: 0 for it in present if depths.get(it, 1) != depth})
            filled = level > 0
            under = renumbered(level[filled], {it: parents.get(it) or 0 for it in present})
            if not np.array_equal(flat[box][filled], under):
                return None
            flat[box][filled] = level[filled]
    return flat


def packed(
    shape: tuple[int, ...], dtype: DTypeLike, masks: Iterable[tuple[int, Patch]], segments: Segments
) -> list[np.ndarray]:
    """Each label's mask in the first layer that has room for it and none of its kin."""
    layers: list[np.ndarray] = []
    homes: dict[int, int] = {}
    lines = {label: lineage(label, segments) for label in segments}
    for label, (box, mask) in sorted(masks, key=lambda it: len(lines.get(it[0], ()))):
        first = max((homes[it] + 1 for it in lines.get(label, ()) if it in homes), default=0)
        free = (n for n in range(first, len(layers)) if not layers[n][box][mask].any())
        homes[label] = n = next(free, len(layers))
        if n == len(layers):
            layers.append(np.zeros(shape, dtype))
        layers[n][box][mask] = label
    return layers or [np.zeros(shape, dtype)]
