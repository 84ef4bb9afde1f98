"""Finding an object of unknown size: cut it out of ever wider windows, until one convinces."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from .. import boxes
from ..boxes import Box
from ..kernel import kernel
from . import filters
from .likelihood import density
from .region import Cells, Weights, compactness, radius_of
from .scene import Scene
from .view import View
from .window import Window

ROUGH = Weights(
    **{
        "smoothing": 0.52,
        "shell": 1.5699,
        "near": 0.2229,
        "anchor": 0.1949,
        "wide": 0.2121,
        "gain": 2.0821,
        "bias": -0.3701,
        "ein": 0.2281,
        "eall": 0.26,
        "el": 0.7177,
        "w0": 0.1724,
        "lam": 0.7561,
        "dirn": 0.6223,
        "keep": 0.5444,
        "seed": 0.9606,
        "seedr": 0.6626,
        "geo": 0.5144,
        "geu": 0.2613,
        "gj": 0.4268,
        "gt": 0.2791,
        "gl": 6.0693,
        "go": 0.1662,
        "gk": 0.2531,
        "gb": 0.0413,
        "riv": 1.2994,
        "riv0": 0.0052,
        "cvx": 0.2699,
        "cvm": 0.3411,
        "rim": 1.7429,
        "ca": 0.6932,
        "cb": 0.3709,
        "cc": 1.3083,
        "lam0": 0.2488,
        "lin2": 0.0376,
    }
)
FINE = Weights(
    **{
        "smoothing": 0.2293,
        "shell": 1.3804,
        "near": 0.2004,
        "anchor": 0.323,
        "wide": 0.1208,
        "gain": 0.4081,
        "bias": 0.0342,
        "ein": 0.5294,
        "eall": 0.2102,
        "el": 0.4765,
        "w0": 0.1705,
        "lam": 0.6245,
        "dirn": 0.9254,
        "keep": 0.2396,
        "seed": 0.5861,
        "seedr": 1.0273,
        "geo": 4.1549,
        "geu": 0.2033,
        "gj": 1.5972,
        "gt": 0.5532,
        "gl": 3.1428,
        "go": 0.4456,
        "gk": 0.3536,
        "gb": 0.3577,
        "riv": 1.2585,
        "riv0": 0.1807,
        "cvx": 1.7425,
        "cvm": 0.1793,
        "rim": 4.125,
        "ca": 0.1502,
        "cb": 0.4719,
        "cc": 0.618,
        "lam0": 0.2651,
        "lin2": 0.0877,
    }
)._replace(cvk=1.5)
STROKE = FINE
ROUGH_CELLS = {2: 2500, 3: 14000}
FINE_CELLS = {2: 5000, 3: 30000}
P = dict(
    init=0.32,
    margin=0.3,
    s_0=-39.9,
    s_noise=3.3,
    s_drift=-8.0,
    s_size4=3.7,
    s_compact=16.0,
    s_full=-24.0,
    s_wide=4.0,
    s_weak=-15.0,
    s_sep=8.0,
    s_typ=6.0,
    s_gin=-0.5,
    rounds=3.0,
)


@kernel
def _traits(cells: Cells, mask: np.ndarray) -> tuple[float, ...]:
    shape, spacing, links, jumps = cells.shape, cells.spacing, cells.links, cells.jumps
    size, own, to_own = len(mask), cells.own, cells.to_own
    border, overall = np.zeros(256, np.float32), np.zeros(256, np.float32)
    for axis in range(3):
        stride = filters.strides_of(shape)[axis]
        for i in range(size - stride):
            if links[axis, i]:
                level = int(np.sqrt(min(jumps[axis, i], np.float32(1))) * 255)
                overall[level] += 1
                if mask[i] != mask[i + stride]:
                    border[level] += 1
    for level in range(255):
        border[level + 1] += border[level]
        overall[level + 1] += overall[level]
    usual = median = strong = 0
    for level in range(255):
        usual += overall[level] < 0.5 * overall[255]
        median += border[level] < 0.5 * border[255]
        strong += border[level] < 0.75 * border[255]
    noise = np.log((median / 255) ** 2 / ((usual / 255) ** 2 + 0.002) + 0.5)
    weak = border[int(0.55 * strong)] / border[255] if border[255] else 1.0

    radius = radius_of(mask, shape)
    haze = filters.blur(mask, shape, 0.25 * radius + 0.5, spacing)
    shares = np.empty((3, size), np.float32)
    full = 0.0
    for i in range(size):
        shares[0, i] = mask[i] * haze[i]
        shares[1, i] = haze[i] - shares[0, i]
        shares[2, i] = max(1 - to_own[i] / (0.35 * radius + 1.8), 0)
        full += mask[i] / size
    inside = density(cells.bins, shares[0], cells.histogram)
    shell = density(cells.bins, shares[1], cells.histogram)
    near = density(cells.bins, shares[2], cells.histogram)
    sep = typ = 0.0
    for b in range(len(inside)):
        sep += abs(inside[b] - shell[b]) / 2
        typ += np.sqrt(inside[b] * near[b])
    costs = np.empty((3, size), np.float32)
    scale = np.float32(1 / ((median / 255) ** 2 + 1e-3))
    for axis in range(3):
        for i in range(size):
            costs[axis, i] = (
                max(jumps[axis, i] * scale - np.float32(0.35), np.float32(0))
                if links[axis, i]
                else filters.FAR
            )
    away, gin = filters.geodesic(own, costs, shape), 0.0
    for i in range(size):
        gin += mask[i] * min(away[i], np.float32(1)) / (full * size)
    return noise, weak, full, sep, typ, gin, compactness(mask, shape, spacing, links)


class Traits(NamedTuple):
    contrast: float


def traits(view):
    return Traits(_traits(view.cells, view.mask)[0])


def candidates(scene, label, points, texture):
    spacing = scene.volume.spacing
    spread = np.linalg.norm((points - points.mean(0)) * spacing, axis=1).mean()
    reach = max(7 * spacing.min(), 0.5 * spread)
    before = None
    while True:
        box = boxes.padded(boxes.around(points), np.maximum(reach / spacing, 2), scene.box)
        view = View(
            scene, label, points, Window.over(box, spacing, ROUGH_CELLS[len(box)]), ROUGH, texture
        )
        ball = view.cells.to_own <= np.minimum(
            max(P["init"] * reach / view.unit, 1), view.cells.to_foreign
        )
        view.refine(ball, 3, fresh=True)
        noise, weak, full, sep, typ, gin, compact = _traits(view.cells, view.mask)
        size = np.log(view.radius / spacing.min())
        drift = 0.4 if before is None else min(abs(size - before), 0.4)
        wide = np.log(view.radius / spread) if len(points) > 2 else 0
        yield (
            view,
            {
                "0": 1,
                "noise": min(noise, 3.5),
                "weak": weak,
                "full": full,
                "size": min(size, 3),
                "size4": min(size, 4),
                "sep": sep,
                "typ": typ,
                "gin": gin,
                "compact": compact,
                "drift": drift,
                "spread": max(wide - 0.4, 0),
                "many": len(points) > 2,
                "wide": wide,
                "small": view.unit / view.radius,
                "nd": len(box) - 2,
            },
        )
        before = size
        reach *= 1.5
        if box == scene.box or reach > 600 * spacing.min():
            return


def _search(scene: Scene, label: int, points: np.ndarray, texture: bool) -> tuple[float, View]:
    best, left = (-np.inf, 0.0, None), 0.0
    for view, traits in candidates(scene, label, points, texture):
        score = sum(P.get("s_" + k, 0) * v for k, v in traits.items())
        left -= np.logaddexp(0, score)
        if left + score > best[0]:
            best = left + score, score, view
        if left < best[0]:
            break
    return best[1:]


def closer(
    scene: Scene, label: int, points: np.ndarray, bounds: Box, radius: float, texture: bool = False
) -> View:
    spacing = scene.volume.spacing
    box = boxes.padded(bounds, P["margin"] * radius / spacing + 1.5, scene.box)
    return View(
        scene,
        label,
        points,
        Window.over(box, spacing, FINE_CELLS[len(box)]),
        STROKE if len(points) > 20 else FINE,
        texture,
    )


def polished(rough: View) -> View:
    view = closer(rough.scene, rough.label, rough.points, rough.bounds, rough.radius, rough.texture)
    return view.refine(
        rough.window.resample(rough.blur(rough.mask, 0.5), view.window, 0) > 0.45,
        round(P["rounds"]),
    )


def find(scene: Scene, label: int, points: np.ndarray) -> list[View]:
    score, view = _search(scene, label, points, False)
    if score < P.get("doubt", 0):
        rough_score, rough = _search(scene, label, points, True)
        if rough_score > max(score + P.get("lead", 2), P.get("least", -1)):
            score, view = rough_score, rough
    pieces = ndi.label(view.mask.reshape(view.window.shape), np.ones((3,) * points.shape[1]))[0][
        view.window.cells(points)
    ]
    if pieces.min() < pieces.max():
        return [
            v for piece in np.unique(pieces) for v in find(scene, label, points[pieces == piece])
        ]
    view = polished(view)
    view.score = score
    return [view]
