"""Where a result cannot have the template's shape: what is then given, and what is said."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from ..core import boxes
from ..core.fit import Patch
from ..core.interpolation import sample, sample_with_slopes
from ..core.seeds import nearest_voxels
from ..core.topology import SLIVER, piece_and_hole_sizes, pieces_and_holes, topology, without_specks
from .deformation.shape import pitch_of
from .scene import TemplateScene

HIDDEN = 0.15  # the share of a structure beyond the box or on the barrier that is worth a note
# A piece or hole that has shrunk to this share of the template's smallest stands for nothing.
COLLAPSED = 1 / 30
# So does a wall of which so much lies where there is none, pressed to such a share of its bulk.
MADE_UP, PRESSED = 0.2, 0.5
FILLED = 0.9  # and a hole of which so much looks like the wall round it


def without_tokens(
    scene: TemplateScene, nodes: np.ndarray, drawn: Patch, shown: Patch, start: Patch | None
) -> Patch:
    """The regions without what only serves their topology. `shown` marks what is there."""
    drawn = _with_holes_filled(scene, _without_made_up(scene, nodes, drawn, shown), shown)
    return _without_collapsed(scene, nodes, drawn, start)


def _without_made_up(scene: TemplateScene, nodes: np.ndarray, drawn: Patch, shown: Patch) -> Patch:
    """Without the long, thin walls that close a shape where the regions `shown` have none."""
    shape, inside = scene.shape, scene.shape.inside(2000)
    points, slopes = sample_with_slopes(nodes, inside.points)
    voxels = nearest_voxels(points.T / scene.volume.spacing)
    bulk = abs(np.linalg.det(slopes.T))
    lacking = Patch(drawn.box, scene.free(drawn.box) & (shown.on(drawn.box) == 0))
    result = drawn.labels.copy()
    for index in range(1, len(shape.distances)):
        own = inside.regions == index
        made_up = own & lacking.at(voxels) & (bulk < PRESSED * np.quantile(bulk, 0.9))
        if np.count_nonzero(made_up) <= MADE_UP * np.count_nonzero(own):
            continue
        mask = result == index
        rest = mask & ~lacking.labels
        rest = without_specks(rest, SLIVER * rest.sum(), SLIVER * rest.sum()) & mask
        if topology(rest) != topology(mask):
            result[mask & ~rest] = 0
    return Patch(drawn.box, result)


def _with_holes_filled(scene: TemplateScene, drawn: Patch, shown: Patch) -> Patch:
    """Without the holes that the regions `shown` fill, unless they hold a seed or other objects."""
    result, filled = drawn.labels.copy(), (shown.on(drawn.box) > 0) & scene.free(drawn.box)
    seeds = scene.seeds.inside(drawn.box).points - boxes.low(drawn.box)
    for index in (i for i, wanted in enumerate(scene.shape.topologies, 1) if wanted.holes):
        holes = pieces_and_holes(result == index)[1]
        shares = np.bincount(holes.ravel(), (filled & (result == 0)).ravel()) / np.bincount(
            holes.ravel()
        )
        shares[[0, *holes[*seeds.T]]] = 0
        result[(shares > FILLED)[holes] & (result == 0) & scene.free(drawn.box)] = index
    return Patch(drawn.box, result)


def _without_collapsed(
    scene: TemplateScene, nodes: np.ndarray, drawn: Patch, start: Patch | None
) -> Patch:
    """Without the pieces and holes that only the topology has kept. Seeds and `start` keep any."""
    shape, regions = scene.shape, drawn.labels
    least = COLLAPSED * pitch_of(nodes) ** shape.ndim / scene.volume.spacing.prod()
    seeds, result = scene.seeds.inside(drawn.box), regions.copy()
    for index, sizes in enumerate(shape.smallest_parts, 1):
        own, (piece, hole) = regions == index, least * sizes
        mask = without_specks(own, piece, hole) & (own | (regions == 0) & scene.free(drawn.box))
        mask &= max(piece_and_hole_sizes(own)[0], default=0) >= piece
        if (mask == own).all():
            continue
        changes = ndi.label(mask != own, np.ones((3,) * shape.ndim))[0]
        confirmed = np.zeros_like(own) if start is None else start.on(drawn.box) == regions
        met = seeds[drawn.at(seeds.points) == seeds.labels]
        confirmed[*(met.points - boxes.low(drawn.box)).T] = True
        changed = ~np.isin(changes, [0, *np.unique(changes[confirmed])])
        result[changed] = index * mask[changed]
    return Patch(drawn.box, result)


def shortfalls(scene: TemplateScene, nodes: np.ndarray, drawn: Patch) -> Iterator[tuple[int, str]]:
    """Each region that is incomplete, with the end of a sentence that says how."""
    shape, inside = scene.shape, scene.shape.inside(2000)
    voxels = nearest_voxels(sample(nodes, inside.points).T / scene.volume.spacing)
    hidden = ~Patch(drawn.box, scene.free(drawn.box)).at(voxels)
    for index, wanted in enumerate(shape.topologies, 1):
        found, own = topology(drawn.labels == index), inside.regions == index
        share = float(hidden[own].mean()) if own.any() else 0.0
        cut = "is cut off by the image's border, the box or another object"
        if found != wanted:
            cause = cut if share else "does not show the template's shape"
            yield index, f"{cause}: it has {found}, and the template {wanted}"
        elif share > HIDDEN and scene.open_ended:
            yield index, f"{cut}: about {share:.0%} of it is missing"
