"""Fit the perceptron that tells objects like the examples from others. See docs/training.md."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch
from napari_shapefit.core.volume import Volume
from napari_shapefit.evidence import likeness
from napari_shapefit.evidence.descriptors import Descriptor, Looks, describe, stacked
from napari_shapefit.evidence.profile import Profile
from napari_shapefit.finding.candidates import candidates_in
from napari_shapefit.nn import weights

from . import crops, manifest, pool
from .scenes import Labelled, crowded

HIDDEN = 16
DECAY = 5e-4
_FEWEST = 7  # objects in an image
_SIDE = {2: 230, 3: 100}  # of a real crop
_IMAGES = {"generated 2D": 110, "generated 3D": 8, "overlaid": 22}
_REAL = 24  # crops of a kind, at most


class Crowd(NamedTuple):
    """The candidates that three examples gave in one image."""

    profile: Profile  # of a few more, as a user may give any number
    descriptors: Descriptor
    opinions: np.ndarray
    overlaps: np.ndarray  # each one's intersection over union with its true object
    objects: int


def crowd_of(rng: np.random.Generator, scene: Labelled) -> Crowd | None:
    """The examples are whole, and neither the smallest nor the largest, as users pick them."""
    if len(scene.targets) < _FEWEST:
        return None
    volume = Volume(scene.image, scene.spacing, 0)
    looks, whole = Looks.of(volume), boxes.whole(volume.shape)
    masks = [scene.masks[label] for label in scene.targets]
    found = stacked([describe(looks, mask) for mask in masks])
    sizes = np.array([np.count_nonzero(mask.labels) for mask in masks])
    low, high = np.quantile(sizes, [0.25, 0.9])
    usual = np.flatnonzero((sizes >= max(low, 30)) & (sizes <= high) & (found.cut == 0))
    if len(usual) < 3:
        return None
    examples = [masks[index] for index in rng.permutation(usual)[:6]]
    steps = candidates_in(looks, Profile.of(looks, examples[:3]), whole, examples[0].at)
    candidates = [candidate for batch, _ in steps for candidate in batch]
    if not candidates:
        return None
    outlines, descriptors, opinions = zip(*candidates, strict=True)
    overlaps = [max(_overlap(outline, mask) for mask in masks) for outline in outlines]
    return Crowd(
        Profile.of(looks, examples),
        stacked(descriptors),
        *map(np.array, (opinions, overlaps)),
        len(masks),
    )


def _overlap(first: Patch, second: Patch) -> float:
    if not boxes.overlap(first.box, second.box):
        return 0.0
    shared = np.count_nonzero(first.labels & second.on(first.box))
    return shared / (np.count_nonzero(first.labels) + np.count_nonzero(second.labels) - shared)


def _crop(rng: np.random.Generator, cases: Sequence[pool.Case]) -> Labelled:
    case = cases[rng.integers(len(cases))]
    side, middle = _SIDE[len(case.spacing)], boxes.low(case.extents[rng.choice(list(case.extents))])
    low = np.clip(middle - side // 2, 0, np.subtract(case.labels.shape, side).clip(0))
    box = boxes.between(low, low + side)
    masks = Patch(boxes.whole(case.labels[box].shape), case.labels[box]).masks()
    return Labelled(case.image[:, *box].astype(np.float32), case.spacing, masks, list(masks), True)


def crowds(
    rng: np.random.Generator, cases: Sequence[pool.Case], share: float
) -> dict[str, list[Crowd]]:
    """By kind of image."""
    kinds, photographs = defaultdict(list), pool.photographs()
    for case in cases:
        if len(case.extents) >= _FEWEST:
            kinds[case.kind].append(case)
    grey = [c for kind in kinds.values() for c in kind if c.image.ndim == 3 and len(c.image) == 1]

    def scenes(kind: str) -> Iterator[Labelled]:
        while True:
            if kind in kinds:
                yield _crop(rng, kinds[kind])
            elif kind == "overlaid":
                scene, source = _crop(rng, grey), photographs[rng.integers(len(photographs))]
                yield crops.overlaid(rng, scene, crops.texture(rng, source, scene.image.shape[1:]))
            else:
                yield crowded(rng, int(kind[-2]))

    counts = {kind: min(2 + len(kinds[kind]), _REAL) for kind in kinds} | _IMAGES
    found: dict[str, list[Crowd]] = {}
    for kind, count in counts.items():
        if grey or kind != "overlaid":
            usable = filter(None, (crowd_of(rng, scene) for scene in scenes(kind)))
            found[kind] = [next(usable) for _ in range(int(np.ceil(share * count)))]
    return found


def loss(
    flat: np.ndarray, rows: np.ndarray, truth: np.ndarray, shares: np.ndarray
) -> tuple[float, np.ndarray]:
    """The weighted cross-entropy with weight decay, and its gradient."""
    hidden, output, linear = layers_of(flat.astype(rows.dtype), rows.shape[1])
    units = np.tanh(rows @ hidden)
    odds = units @ output + rows @ linear
    slopes = (shares * (expit(odds) - truth)).astype(rows.dtype)
    inner = rows.T @ (slopes[:, None] * output * (1 - units**2))
    value = shares @ (np.logaddexp(0, odds) - truth * odds) + DECAY * flat @ flat
    return value, np.r_[inner.ravel(), units.T @ slopes, rows.T @ slopes] + 2 * DECAY * flat


def layers_of(flat: np.ndarray, inputs: int) -> list[np.ndarray]:
    hidden, output, linear = np.split(flat, [inputs * HIDDEN, (inputs + 1) * HIDDEN])
    return [hidden.reshape(inputs, HIDDEN), output, linear]


def fitted(rng: np.random.Generator, kinds: dict[str, list[Crowd]]) -> list[np.ndarray]:
    """Each pair of a candidate and an example is one row. A kind's share grows with its images."""
    rows, truth, shares = [], [], []
    for kind in kinds.values():
        for crowd in kind:
            pairs = likeness.inputs(crowd.profile, crowd.descriptors, crowd.opinions)
            rows.append(pairs.reshape(-1, pairs.shape[2]))
            truth.append(np.repeat(np.clip((crowd.overlaps - 0.4) / 0.25, 0, 1), pairs.shape[1]))
            share = 1 / (pairs.shape[1] * crowd.objects**0.7 * len(kind) ** 0.6)
            shares.append(np.full(len(rows[-1]), share))
    table, weight = np.concatenate(rows, dtype=np.float32), np.concatenate(shares)
    start = rng.normal(0, 0.2, (table.shape[1] + 1) * HIDDEN + table.shape[1])
    data = table, np.concatenate(truth), weight / weight.sum()
    result = minimize(loss, start, data, "L-BFGS-B", jac=True, options={"maxiter": 200})
    return layers_of(result.x, table.shape[1])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="of real images")
    parser.add_argument("kinds", nargs="*", help="those of its kinds whose images are crowds")
    parser.add_argument("--output", type=Path, default=likeness.WEIGHTS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1, help="of the usual number of images")
    options = parser.parse_args(arguments)
    rng, commit = np.random.default_rng(options.seed), manifest.commit()
    cases = pool.load(options.folder).training if options.folder else []
    kinds = crowds(rng, [case for case in cases if case.kind in options.kinds], options.share)
    weights.save(options.output, fitted(rng, kinds))
    networks = [manifest.digest(weights.weights_file(ndim)) for ndim in (2, 3)]
    data = {kind: len(images) for kind, images in kinds.items()}
    record = {"commit": commit, "seed": options.seed, "data": data, "networks": networks}
    manifest.write(options.output, record)


if __name__ == "__main__":
    main()
