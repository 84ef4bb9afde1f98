"""Finding a template's pose: try many, then refine the best by random search."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...core import boxes
from ...core.field import Field, affine, floats, transformed
from ...core.interpolation import splat
from ...core.kernel import thread_map
from ...core.poses import jitters, orientations, pose_through, rotations, scales, turned_from
from ..deformation.shape import RegionPoints, TemplateShape, even_indices
from ..fields import averaged, read_standardised
from ..scene import TemplateScene
from .fitness import Fitness, centred, contrast, overlap

MAX_SIZE_RATIO = 1.6  # how much larger or smaller than expected an object may be
POSE_COUNT = {2: 600, 3: 3000}
ROTATION_COST = 0.01  # what a right angle costs, so that a symmetrical shape stays upright
REFLECTION_COST = 0.03  # and so that it is mirrored only if that fits better
USUAL_TURN = 0.15  # one less the cosine of the angle by which patients commonly lie askew
MIN_POSE_DISTANCE = 0.2  # radii between the points of poses that count as different
SIZE_COST = 0.5  # what a pose pays for the square of its log size
HIDING_COST = 0.2  # what a clicked shape pays for lying wholly on the barrier or beyond the box
OUTLINE_GAIN = 1.0  # what a pose gains by covering the clicked structures' own outlines
SEED_COST = 1.5  # what a seed costs that lies a radius from its structure


class RankedPoses(NamedTuple):
    poses: np.ndarray
    fitnesses: np.ndarray


def random_search(
    shape: TemplateShape, fitness: Fitness, poses: np.ndarray, keep: int, rounds: int = 8
) -> RankedPoses:
    """Refine the `keep` best of `poses`. The best result comes first."""
    rng = np.random.default_rng(0)

    def penalised(poses: np.ndarray) -> np.ndarray:
        turns = poses[:, :-1, :-1] / scales(poses)[:, None, None]
        turned = (shape.ndim - np.trace(turns, axis1=1, axis2=2)) / 2
        reflected = np.linalg.det(turns) < 0
        return fitness(poses) - ROTATION_COST * turned - REFLECTION_COST * reflected

    fitnesses = np.concatenate([penalised(poses[i : i + 500]) for i in range(0, len(poses), 500)])
    offspring = 6 * shape.ndim
    for index, amount in enumerate(np.geomspace(0.15, 0.025, rounds)):
        survivors = max(keep // (1 + min(index // 2, 2)), 1)
        best = _distinct(shape, RankedPoses(poses, fitnesses), survivors)
        changes = jitters(rng, offspring, shape.centre, shape.radius, amount)
        changes[0] = np.eye(shape.ndim + 1)
        if index == 4:  # one round part often fits well while the rest points the wrong way
            changes = np.concatenate([changes, _part_rotations(rng, shape)])
        candidates = best.poses[:, None] @ changes
        tried = penalised(candidates.reshape(-1, *poses.shape[1:])).reshape(len(candidates), -1)
        poses, fitnesses = candidates[np.arange(len(candidates)), tried.argmax(1)], tried.max(1)
    return _distinct(shape, RankedPoses(poses, fitnesses), keep)


def unusual(shape: TemplateShape, poses: np.ndarray) -> np.ndarray:
    """From 0 for a pose that is turned like an example, to 1 for one that is far from all."""
    return 1 - np.exp(-turned_from(poses, shape.usual_turns) / USUAL_TURN)


def orientation_known(shape: TemplateShape) -> float:
    """From 1 if the examples are all turned alike, as in scans, to 0 if they lie in any way."""
    poses = affine(shape.usual_turns, 0)
    alike = [np.exp(-turned_from(poses, turn[None]) / USUAL_TURN) for turn in shape.usual_turns]
    return float(np.clip(3 * np.mean(alike) - 1, 0, 1))


def _part_rotations(rng: np.random.Generator, shape: TemplateShape) -> np.ndarray:
    """Rotations about the centre of each part."""
    if shape.ndim == 2:
        turns = rotations(np.linspace(0, 2 * np.pi, 24, endpoint=False)[:, None])
    else:
        turns = orientations(rng, 48, 3, reflect=False)
    return np.concatenate([pose_through(turns, pivot, pivot) for pivot in shape.pivots])


def _distinct(shape: TemplateShape, found: RankedPoses, most: int) -> RankedPoses:
    """The best poses, without those that nearly repeat a better one."""
    order = np.argsort(-found.fitnesses, kind="stable")[: 16 * most]
    kept = order[distinct_rows(shape, found.poses[order], most)]
    return RankedPoses(found.poses[kept], found.fitnesses[kept])


def distinct_rows(shape: TemplateShape, poses: np.ndarray, most: int) -> list[int]:
    """Of the first poses that do not nearly repeat an earlier one."""
    points = transformed(poses, shape.inside(8).points)
    near = MIN_POSE_DISTANCE * shape.radius * scales(poses)
    kept: list[int] = []
    left = np.ones(len(poses), bool)
    while left.any() and len(kept) < most:
        kept.append(i := int(left.argmax()))
        left &= np.square(points - points[:, i, None]).sum(0).mean(1) > near[i] ** 2
    return kept


def seed_penalty(shape: TemplateShape, poses: np.ndarray, seeds: RegionPoints) -> np.ndarray:
    """What each pose costs for the seeds that it leaves outside their regions."""
    if not len(seeds.regions):
        return np.zeros(len(poses))
    chosen = even_indices(len(seeds.regions), 16)
    offsets = seeds.points[:, chosen] - poses[:, :-1, -1:]
    back = poses[:, :-1, :-1].swapaxes(1, 2) / scales(poses)[:, None, None] ** 2
    points = floats((back @ offsets).swapaxes(0, 1))
    regions = seeds.regions[chosen]
    distances = shape.field.at(points)[regions, :, np.arange(len(regions))].T
    last = np.reshape(shape.nodes.shape[1:], (-1, 1, 1)) - 1
    beyond = np.linalg.norm(points - np.clip(points, 0, last), axis=0) * (regions > 0)
    errors = np.maximum(beyond - distances, 0) / shape.radius
    # A background seed deep inside may be one that cannot be met, and must not push the shape off.
    return SEED_COST * np.minimum(errors, np.where(regions > 0, np.inf, 0.1)).mean(1)


def _random_linear_parts(
    rng: np.random.Generator, shape: TemplateShape, count: int, reflect: bool
) -> np.ndarray:
    """The first quarter of them are turned about as the examples are."""
    sizes, usual = MAX_SIZE_RATIO ** rng.triangular(-1, 0, 1, (count, 1, 1)), count // 4
    askew = rotations(rng.normal(0, 0.15, (usual, 2 * shape.ndim - 3)))
    others = orientations(rng, count - usual, shape.ndim, reflect)
    return np.concatenate([rng.choice(shape.usual_turns, usual) @ askew, others]) * sizes


def poses_at_seeds(
    shape: TemplateShape, seeds: RegionPoints, scale: float, reflect: bool
) -> np.ndarray:
    """Poses of about that scale which suit the seeds. At least one must be in a structure."""
    rng, count = np.random.default_rng(0), 6 * POSE_COUNT[shape.ndim]
    anchor, inside = np.flatnonzero(seeds.regions)[0], shape.inside(4000)
    sources = inside.points[:, inside.regions == seeds.regions[anchor]].T
    sources = rng.choice(sources if len(sources) else inside.points.T, count)
    linears = scale * _random_linear_parts(rng, shape, count, reflect)
    poses = pose_through(linears, sources, seeds.points[:, anchor])
    return poses[np.argsort(seed_penalty(shape, poses, seeds), kind="stable")[: count // 3]]


def poses_at_matches(
    shape: TemplateShape,
    image: Field,
    free: np.ndarray,
    points: np.ndarray,
    pattern: np.ndarray,
    any_turn: bool,
) -> np.ndarray:
    """For many turns and sizes, the poses where `pattern` at `points` best matches the image.

    The turns are those of the examples, or with `any_turn` all others. Only the `free` grid points
    may hold the template's centre.
    """
    farthest = np.linalg.norm(points.T - shape.centre, axis=1).max()
    reach = farthest * MAX_SIZE_RATIO * shape.pitch / image.step
    size = [fft.next_fast_len(int(n) + 2, True) for n in np.maximum(image.shape, reach) + reach]
    axes, crop = tuple(range(-shape.ndim, 0)), boxes.whole(image.shape)
    spectra = fft.rfftn([*image.values, np.square(image.values).sum(0)], size, axes)
    middle, count = np.array(size) // 2, points.shape[1]
    stencils = np.vstack([centred(pattern), np.ones(count)]) / count
    width = 0.5 * shape.radius * shape.pitch

    def matches(linear: np.ndarray) -> np.ndarray:
        # The pattern is drawn back to front, which turns the convolution into a correlation.
        reversal = pose_through(-linear / image.step[:, None], shape.centre, middle)
        coordinates = transformed(reversal, points)
        kernels = fft.rfftn(splat(stencils, coordinates, size), axes=axes)
        products = [(kernels[:-1] * spectra[:-1]).sum(0), *(kernels[-1] * spectra)]
        sums = np.roll(fft.irfftn(products, size, axes), -middle, axes)[:, *crop]
        variance = np.maximum(sums[-1] - np.square(sums[1:-1]).sum(0), 1e-3)
        correlation = abs(sums[0]) * free / np.sqrt(variance)
        peaks = []
        for _ in range(4):
            peaks.append(np.unravel_index(correlation.argmax(), correlation.shape))
            taken = boxes.padded(boxes.around(np.array(peaks[-1:])), width / image.step, crop)
            correlation[taken] = 0
        return pose_through(np.array([linear] * 4), shape.centre, image.origin + peaks * image.step)

    rng = np.random.default_rng(0)
    linears = shape.pitch * _random_linear_parts(rng, shape, 120 * shape.ndim, reflect=True)
    usual, others = np.split(linears, [len(linears) // 4])
    return np.concatenate(thread_map(matches, list(others if any_turn else usual)))


def best_poses(
    scene: TemplateScene,
    fitness: Fitness,
    poses: np.ndarray,
    effort: float,
    free: Field,
    scale: float,
) -> RankedPoses:
    """Search for poses that also are of about that scale, avoid the barrier and suit the seeds."""
    shape = scene.shape
    free, points = free.bordered([0]), shape.inside(24).points
    hiding_cost = HIDING_COST if scene.seeds.objects else 1

    def penalised(poses: np.ndarray) -> np.ndarray:
        blocked = hiding_cost * (1 - free.at(transformed(poses, points))[0].mean(1))
        size_penalty = SIZE_COST * np.log(scales(poses) / scale) ** 2
        missed = seed_penalty(shape, poses, scene.seed_points)
        return fitness(poses) - missed - blocked - size_penalty

    keep = 16 * shape.ndim * effort * (1 if scene.has_object else 2)
    return random_search(shape, penalised, poses, int(keep))


def poses_by_contrast(
    scene: TemplateScene, sized: bool, outlines: Mapping[int, Field] | None = None
) -> RankedPoses:
    """Poses at the seeds for a shape of unknown appearance, and unless `sized`, of any size.

    `outlines` holds the chances of those regions that have been outlined on their own.
    """
    shape, spacing = scene.shape, scene.volume.spacing
    window = scene.window(scene.search_box(2.5 * shape.radius * shape.pitch if sized else None))
    by_image = contrast(
        shape, read_standardised(scene.volume, window).blurred(window.spacing.min())
    )
    by_outlines = overlap(shape, outlines) if outlines else None

    def fitness(poses: np.ndarray) -> np.ndarray:
        return by_image(poses) + (OUTLINE_GAIN * by_outlines(poses) if by_outlines else 0)

    free = averaged(scene.free(window.box)[None], window)
    largest = max(boxes.shape(window.box) * spacing) / 3
    octaves = np.arange(max(int(np.log2(largest / (3 * spacing.min()))), 1))
    found = []
    for scale in [shape.pitch] if sized else largest / shape.radius / 2**octaves:
        poses = poses_at_seeds(shape, scene.seed_points, scale, reflect=False)
        found.append(best_poses(scene, fitness, poses, 1, free, scale))
    return max(found, key=lambda each: each.fitnesses[0])


def nodes_on_object(
    shape: TemplateShape,
    scores: Field,
    seeds: RegionPoints | None = None,
    reflect: bool = False,
    turn_cost: float = 0,
) -> np.ndarray | None:
    """Nodes that lay the shape on the object that `scores` show; None if they show nothing.

    The shape stays turned as usual, unless a turn gains more than `turn_cost`.
    """
    mask = scores.values[1:].max(0) > scores.values[0]
    if not mask.any():
        return None
    chosen = np.flatnonzero(mask)
    coordinates = np.array(np.unravel_index(chosen[even_indices(len(chosen), 20_000)], mask.shape))
    centre = scores.origin + scores.step * coordinates.mean(1)
    covariance = np.cov(coordinates, bias=True) + np.eye(shape.ndim) / 12
    moments = covariance * np.outer(scores.step, scores.step)
    scale = (np.linalg.det(moments) / np.linalg.det(shape.moments)) ** (0.5 / shape.ndim)
    inside, each = shape.inside(250), np.arange(len(shape.inside(250).regions))

    def fitness(poses: np.ndarray) -> np.ndarray:
        points = transformed(poses, inside.points)
        values = scores.at(points)
        gain = (values[inside.regions, :, each].T - values[0]).mean(1)
        gain *= (scales(poses) / scale) ** shape.ndim
        gain -= turn_cost * unusual(shape, poses)
        return gain if seeds is None else gain - seed_penalty(shape, poses, seeds)

    linear = scale * np.eye(shape.ndim)
    if not shape.round:
        rng = np.random.default_rng(0)
        turns = orientations(rng, POSE_COUNT[shape.ndim] // 8, shape.ndim, reflect)
        poses = pose_through(turns * scale, shape.centre, centre)
        linear = random_search(shape, fitness, poses, 4, 4).poses[0, :-1, :-1]
    # The stretch that gives the shape the object's second moments saves many steps of descent.
    root = _power(linear @ shape.moments @ linear.T, 0.5)
    stretch = np.linalg.solve(root, _power(root @ moments @ root, 0.5)) @ np.linalg.inv(root)
    return transformed(pose_through(stretch @ linear, shape.centre, centre), shape.nodes)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
