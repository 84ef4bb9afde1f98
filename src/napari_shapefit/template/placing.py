"""Finding a template's pose: try many, then refine the best by random search."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..core import boxes
from ..core.field import Field, floats, moved
from ..core.interpolation import splat
from ..core.kernel import thread_map
from ..core.poses import jitters, orientations, rotations, scales, taking
from .merits import Merit, centred, contrast
from .shape import Samples, Shape, spread
from .site import Site, averaged, read

SIZES = 1.6  # how much larger or smaller than expected an object may be
TRIES = {2: 600, 3: 3000}
TURNED = 0.01  # what a right angle costs, so that a symmetrical shape stays upright
REFLECTED = 0.03
APART = 0.2  # radii between the points of poses that count as different
ODD_SIZE = 0.5  # what a pose pays for the square of its log size
ASTRAY = 1.5  # what a click costs that lies a radius from its structure


class Found(NamedTuple):
    poses: np.ndarray
    merits: np.ndarray


def search(shape: Shape, merit: Merit, poses: np.ndarray, keep: int, rounds: int = 8) -> Found:
    """Refine the `keep` best of `poses`. The best result comes first."""
    rng = np.random.default_rng(0)

    def judged(poses: np.ndarray) -> np.ndarray:
        turns = poses[:, :-1, :-1] / scales(poses)[:, None, None]
        turned = (shape.ndim - np.trace(turns, axis1=1, axis2=2)) / 2
        return merit(poses) - TURNED * turned - REFLECTED * (np.linalg.det(turns) < 0)

    merits = np.concatenate([judged(poses[i : i + 500]) for i in range(0, len(poses), 500)])
    brood = 6 * shape.ndim
    for index, amount in enumerate(np.geomspace(0.15, 0.025, rounds)):
        best = distinct(shape, Found(poses, merits), max(keep // (1 + min(index // 2, 2)), 1))
        changes = jitters(rng, brood, shape.centre, shape.radius, amount)
        changes[0] = np.eye(shape.ndim + 1)
        if index == 4:  # one round part often fits well while the rest points the wrong way
            changes = np.concatenate([changes, _spins(rng, shape)])
        young = best.poses[:, None] @ changes
        tried = judged(young.reshape(-1, *poses.shape[1:])).reshape(len(young), -1)
        poses, merits = young[np.arange(len(young)), tried.argmax(1)], tried.max(1)
    return distinct(shape, Found(poses, merits), keep)


def _spins(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Rotations about the centre of each part."""
    if shape.ndim == 2:
        turns = rotations(np.linspace(0, 2 * np.pi, 24, endpoint=False)[:, None])
    else:
        turns = orientations(rng, 48, 3, reflect=False)
    return np.concatenate([taking(turns, pivot, pivot) for pivot in shape.pivots])


def distinct(shape: Shape, found: Found, most: int) -> Found:
    """The best poses, without those that nearly repeat a better one."""
    order = np.argsort(-found.merits, kind="stable")[: 16 * most]
    points = moved(found.poses[order], shape.inside(8).points)
    near = APART * shape.radius * scales(found.poses[order])
    kept: list[int] = []
    left = np.ones(len(order), bool)
    while left.any() and len(kept) < most:
        i = left.argmax()
        kept.append(order[i])
        left &= np.square(points - points[:, i, None]).sum(0).mean(1) > near[i] ** 2
    return Found(found.poses[kept], found.merits[kept])


def misfit(shape: Shape, poses: np.ndarray, clicks: Samples) -> np.ndarray:
    """What each pose costs for the clicks that it leaves outside their regions."""
    if not len(clicks.regions):
        return np.zeros(len(poses))
    chosen = spread(len(clicks.regions), 16)
    offsets = clicks.points[:, chosen] - poses[:, :-1, -1:]
    back = poses[:, :-1, :-1].swapaxes(1, 2) / scales(poses)[:, None, None] ** 2
    points = floats((back @ offsets).swapaxes(0, 1))
    regions = clicks.regions[chosen]
    distances = shape.field.at(points)[regions, :, np.arange(len(regions))].T
    last = np.reshape(shape.nodes.shape[1:], (-1, 1, 1)) - 1
    beyond = np.linalg.norm(points - np.clip(points, 0, last), axis=0) * (regions > 0)
    return ASTRAY * np.maximum(beyond - distances, 0).mean(1) / shape.radius


def _linears(rng: np.random.Generator, count: int, ndim: int, reflect: bool) -> np.ndarray:
    sizes = SIZES ** rng.triangular(-1, 0, 1, (count, 1, 1))
    return orientations(rng, count, ndim, reflect) * sizes


def at_clicks(shape: Shape, clicks: Samples, scale: float, reflect: bool) -> np.ndarray:
    """Poses of about that scale which suit the clicks. At least one must be in a structure."""
    rng, count = np.random.default_rng(0), 6 * TRIES[shape.ndim]
    anchor, inside = np.flatnonzero(clicks.regions)[0], shape.inside(4000)
    sources = inside.points[:, inside.regions == clicks.regions[anchor]].T
    sources = rng.choice(sources if len(sources) else inside.points.T, count)
    linears = scale * _linears(rng, count, shape.ndim, reflect)
    poses = taking(linears, sources, clicks.points[:, anchor])
    return poses[np.argsort(misfit(shape, poses, clicks), kind="stable")[: count // 3]]


def at_matches(
    shape: Shape, image: Field, free: np.ndarray, points: np.ndarray, pattern: np.ndarray
) -> np.ndarray:
    """For many turns and sizes, the poses where `pattern` at `points` best matches the image.

    Only the `free` cells may hold the template's centre.
    """
    reach = np.linalg.norm(points.T - shape.centre, axis=1).max() * SIZES * shape.pitch / image.step
    size = [fft.next_fast_len(int(n) + 2, True) for n in np.maximum(image.shape, reach) + reach]
    axes, crop = tuple(range(-shape.ndim, 0)), boxes.whole(image.shape)
    spectra = fft.rfftn([*image.values, np.square(image.values).sum(0)], size, axes)
    middle, count = np.array(size) // 2, points.shape[1]
    stencils = np.vstack([centred(pattern), np.ones(count)]) / count
    width = 0.5 * shape.radius * shape.pitch

    def matches(linear: np.ndarray) -> np.ndarray:
        # The pattern is drawn back to front, which turns the convolution into a correlation.
        cells = moved(taking(-linear / image.step[:, None], shape.centre, middle), points)
        kernels = fft.rfftn(splat(stencils, cells, size), axes=axes)
        products = [(kernels[:-1] * spectra[:-1]).sum(0), *(kernels[-1] * spectra)]
        sums = np.roll(fft.irfftn(products, size, axes), -middle, axes)[:, *crop]
        variance = np.maximum(sums[-1] - np.square(sums[1:-1]).sum(0), 1e-3)
        alike = abs(sums[0]) * free / np.sqrt(variance)
        peaks = []
        for _ in range(4):
            peaks.append(np.unravel_index(alike.argmax(), alike.shape))
            alike[boxes.padded(boxes.around(np.array(peaks[-1:])), width / image.step, crop)] = 0
        return taking(np.array([linear] * 4), shape.centre, image.origin + peaks * image.step)

    linears = shape.pitch * _linears(np.random.default_rng(0), 100 * shape.ndim, shape.ndim, True)
    return np.concatenate(thread_map(matches, list(linears)))


def refined(site: Site, merit: Merit, poses: np.ndarray, free: Field, scale: float) -> Found:
    """Search for poses that also are of about that scale, lie on free cells and suit the clicks."""
    shape = site.shape
    free, points = free.bordered([0]), shape.inside(24).points

    def judged(poses: np.ndarray) -> np.ndarray:
        blocked = 1 - free.at(moved(poses, points))[0].mean(1)
        odd = ODD_SIZE * np.log(scales(poses) / scale) ** 2
        return merit(poses) - misfit(shape, poses, site.clicks) - blocked - odd

    return search(shape, judged, poses, 16 * shape.ndim * (1 if site.certain else 2))


def by_contrast(site: Site, sized: bool) -> Found:
    """Poses at the clicks for a shape of unknown looks, and unless `sized`, of any size."""
    shape, spacing = site.shape, site.volume.spacing
    window = site.window(site.survey(2.5 * shape.radius * shape.pitch if sized else None))
    merit = contrast(shape, read(site.volume, window).blurred(window.spacing.min()))
    free = averaged(site.free(window.box)[None], window)
    largest = max(boxes.shape(window.box) * spacing) / 3
    octaves = np.arange(max(int(np.log2(largest / (3 * spacing.min()))), 1))
    found = (
        refined(site, merit, at_clicks(shape, site.clicks, scale, reflect=False), free, scale)
        for scale in ([shape.pitch] if sized else largest / shape.radius / 2**octaves)
    )
    return max(found, key=lambda each: each.merits[0])


def onto(
    shape: Shape, scores: Field, clicks: Samples | None = None, reflect: bool = False
) -> np.ndarray | None:
    """Nodes that lay the shape on the object that `scores` show; None if they show nothing."""
    mask = scores.values[1:].max(0) > scores.values[0]
    if not mask.any():
        return None
    chosen = np.flatnonzero(mask)
    cells = np.array(np.unravel_index(chosen[spread(len(chosen), 20_000)], mask.shape))
    centre = scores.origin + scores.step * cells.mean(1)
    moments = (np.cov(cells, bias=True) + np.eye(shape.ndim) / 12) * np.outer(*[scores.step] * 2)
    scale = (np.linalg.det(moments) / np.linalg.det(shape.moments)) ** (0.5 / shape.ndim)
    inside, each = shape.inside(250), np.arange(len(shape.inside(250).regions))

    def merit(poses: np.ndarray) -> np.ndarray:
        points = moved(poses, inside.points)
        seen = scores.at(points)
        gain = (seen[inside.regions, :, each].T - seen[0]).mean(1)
        gain *= (scales(poses) / scale) ** shape.ndim
        return gain if clicks is None else gain - misfit(shape, poses, clicks)

    linear = scale * np.eye(shape.ndim)
    if not shape.round:
        turns = orientations(np.random.default_rng(0), TRIES[shape.ndim] // 8, shape.ndim, reflect)
        poses = taking(turns * scale, shape.centre, centre)
        linear = search(shape, merit, poses, 4, 4).poses[0, :-1, :-1]
    # The stretch that gives the shape the object's second moments saves many steps of descent.
    root = _power(linear @ shape.moments @ linear.T, 0.5)
    stretch = np.linalg.solve(root, _power(root @ moments @ root, 0.5)) @ np.linalg.inv(root)
    return moved(taking(stretch @ linear, shape.centre, centre), shape.nodes)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
