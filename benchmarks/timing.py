"""Time, memory and Dice on generated inputs, at a usual size and at about ten times that.

    python benchmarks/timing.py [SCENE ...]

Memory is the most that the call holds at once in arrays, beyond its input.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage as ndi

import napari_shapefit as sf
from napari_shapefit.dnsm.fitting import warm_up
from napari_shapefit.template.fitting import warm_up as warm_up_templates
from napari_shapefit.workflows import samples

Scene = tuple[Callable[[], np.ndarray], np.ndarray]  # the call, and the labels that it should give


def noisy(mask: np.ndarray) -> np.ndarray:
    noise = np.random.default_rng(0).integers(0, 60, mask.shape, np.int16)
    return noise + np.int16(100) * (mask > 0)


def lobes(shape: tuple[int, ...], radius: float, shift: float = 0) -> np.ndarray:
    """Two overlapping balls in the middle."""
    axes = np.ogrid[tuple(slice(-n / 2, n / 2) for n in shape)]
    across = sum(np.float32(axis) ** 2 for axis in axes[1:])
    first, second = ((np.float32(axes[0]) - shift + radius * at) ** 2 for at in (0.3, -0.6))
    return ((across < radius**2 - first) | (across < radius**2 / 2 - second)).astype(np.uint8)


def organ(shape: tuple[int, ...], radius: float, template: bool = False) -> Scene:
    truth = lobes(shape, radius)
    image, seeds = noisy(truth), [np.floor_divide(shape, 2)]
    if template:
        return lambda: sf.deform(image, sf.Template.ball(len(shape)), seeds).labels, truth
    return lambda: sf.grow(image, seeds).labels, truth


def nuclei(side: int) -> Scene:
    """`side` squared nuclei, of which some touch."""
    centres = 20 + 24 * np.argwhere(np.ones((side, side)))
    centres += np.random.default_rng(0).integers(-4, 5, centres.shape)
    marks = np.zeros((24 * side + 16,) * 2, np.uint16)
    marks[*centres.T] = labels = np.arange(len(centres)) + 1
    away, nearest = ndi.distance_transform_edt(marks == 0, return_indices=True)
    truth = marks[*nearest] * (away < 9.5)
    image = noisy(truth)
    return lambda: sf.grow(image, centres, labels).labels, truth


def film(count: int) -> Scene:
    masks = [lobes((256, 256), 30, 40 * np.sin(frame / 12)) for frame in range(count + 1)]
    first, frames = sf.Fit.from_labels(masks[0]), [noisy(mask) for mask in masks[1:]]

    def follow() -> np.ndarray:
        return np.array([fit.labels for _, fit in sf.propagate(first, frames) if fit.converged])

    return follow, np.array(masks[1:])


def learning(count: int) -> Scene:
    """Learn shape and appearance, then fit one more case."""
    new, *examples = samples.population(count + 1)
    masks, images = [e.labels for e in examples], [e.image.data for e in examples]
    return lambda: sf.deform(new.image.data, sf.learn(masks, images), new.seeds).labels, new.labels


SCENES: dict[str, Callable[[], Scene]] = {
    "2D-object": partial(organ, (256, 256), 25),
    "2D-large": partial(organ, (4096, 4096), 400),
    "3D-object": partial(organ, (155, 240, 240), 32),
    "3D-large": partial(organ, (400, 512, 512), 100),
    "ball-object": partial(organ, (155, 240, 240), 32, template=True),
    "ball-large": partial(organ, (400, 512, 512), 100, template=True),
    "nuclei-196": partial(nuclei, 14),
    "nuclei-2025": partial(nuclei, 45),
    "frames-10": partial(film, 10),
    "frames-100": partial(film, 100),
    "learn-30": partial(learning, 30),
    "learn-300": partial(learning, 300),
}


def main() -> None:
    warm_up()
    warm_up_templates()
    print("| Scene | Voxels in objects | Seconds | Megabytes | Dice |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or SCENES:
        call, truth = SCENES[name]()
        tracemalloc.start()
        call()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        size = np.count_nonzero(truth)
        dice = 2 * np.count_nonzero(result[result == truth]) / (np.count_nonzero(result) + size)
        print(f"| {name} | {size:,} | {seconds:.3f} | {megabytes:.0f} | {dice:.3f} |", flush=True)


if __name__ == "__main__":
    main()
