"""Mean Dice after changes to the cases that should not matter."""

from dataclasses import replace

import numpy as np
from cases import Case, load
from compare import parser, shapefit
from scipy import ndimage as ndi

from napari_shapefit.core import boxes


def inverted(case: Case) -> Case:
    return replace(case, image=-case.image.astype(np.float32))


def rescaled(case: Case) -> Case:
    return replace(case, image=1e3 + 37 * case.image.astype(float))


def transposed(case: Case) -> Case:
    order = [*reversed(range(len(case.shape))), len(case.shape)][: case.image.ndim]
    image, seeds = case.image.transpose(order), case.seeds[:, ::-1]
    return replace(case, image=image, truth=case.truth.T, seeds=seeds, spacing=case.spacing[::-1])


def flipped(case: Case) -> Case:
    image = np.flip(case.image, tuple(range(len(case.shape))))
    seeds = np.subtract(case.shape, 1) - case.seeds
    return replace(case, image=image, truth=np.flip(case.truth), seeds=seeds)


def other_clicks(case: Case) -> Case:
    """Each click moves to one of the deepest 30% of the voxels that are nearest to it."""
    if not case.labels.all():  # scribbles
        return case
    rng, seeds = np.random.default_rng(0), case.seeds.copy()
    for label in np.unique(case.labels):
        rows, box = np.flatnonzero(case.labels == label), boxes.bounds(case.truth == label)
        depth = ndi.distance_transform_edt(np.pad(case.truth[box] == label, 1), case.spacing)
        points, depths = np.argwhere(depth) + boxes.low(box) - 1, depth[depth > 0]
        away = np.linalg.norm((points[:, None] - case.seeds[rows]) * case.spacing, axis=2)
        for index, row in enumerate(rows):
            own = away.argmin(1) == index
            seeds[row] = rng.choice(points[own & (depths >= np.quantile(depths[own], 0.7))])
    return replace(case, seeds=seeds)


def resampled(case: Case) -> Case:
    """The last two axes, 1.5 times as fine."""
    shape = np.rint(np.multiply(case.shape, [1, 1.5, 1.5][-len(case.shape) :]))
    zoom = shape / case.shape
    options = {"grid_mode": True, "mode": "nearest"}
    image = ndi.zoom(case.image, [*zoom, 1][: case.image.ndim], np.float32, order=1, **options)
    truth = ndi.zoom(case.truth, zoom, order=0, **options)
    seeds, spacing = ((case.seeds + 0.5) * zoom).astype(int), tuple(case.spacing / zoom)
    return replace(case, image=image, truth=truth, seeds=seeds, spacing=spacing)


def bias_field(case: Case) -> Case:
    """A gain that doubles from one corner of the image to the opposite one."""
    ramps = np.meshgrid(*(np.linspace(0, 1, n) for n in case.shape), indexing="ij", sparse=True)
    gain = (2 ** (sum(ramps) / len(ramps))).astype(np.float32)
    return replace(case, image=case.image * (gain[..., None] if case.channel_axis else gain))


def unchanged(case: Case) -> Case:
    return case


CHANGES = [unchanged, inverted, rescaled, transposed, flipped, other_clicks, resampled, bias_field]


def main() -> None:
    options = parser(__doc__).parse_args()
    print("| Task |", " | ".join(change.__name__.replace("_", " ") for change in CHANGES), "|")
    print("|---" * (len(CHANGES) + 1) + "|")
    for task in options.tasks:
        cases = load(options.folder, task)[:: options.every]
        fit = shapefit(options.folder, task, options.ball)
        means = [
            np.mean([case.dice(fit(case).labels).mean() for case in map(change, cases)])
            for change in CHANGES
        ]
        print(f"| {task} |", " | ".join(f"{mean:.3f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
