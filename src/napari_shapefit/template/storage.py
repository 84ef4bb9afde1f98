"""A template's parts as plain arrays, and back. docs/templates.md describes the format."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.field import Field, floats
from ..core.segments import Segment
from ..core.topology import Topology
from ..evidence.profile import Profile
from ..nn import unet
from .appearance import Appearance
from .deformation.shape import TemplateShape
from .examples import Example
from .regions import MAX_STRUCTURES

VERSION = 3
MAX_NODES = 2**19  # several times those of the finest lattice

type Arrays = Mapping[str, np.ndarray]


def read(arrays: Arrays, name: str, *shape: int | None, least: float = -np.inf) -> np.ndarray:
    """An array of that shape, where None is any length, with finite values above `least`."""
    array = arrays[name]
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, n) for n, wanted in sizes):
        raise ValueError(f"{name} has the wrong shape")
    if not (np.isfinite(array) & (array > least)).all():
        raise ValueError(f"{name} holds impossible values")
    return array


def of_shape(shape: TemplateShape) -> dict[str, np.ndarray]:
    arrays = {
        "topologies": np.array(shape.topologies, np.int64),
        "distances": shape.distances,
        "spacing": shape.spacing,
        "pitch": np.array(shape.pitch),
        "modes": shape.modes,
    }
    return arrays if shape.turns is None else arrays | {"turns": shape.turns}


def shape_in(arrays: Arrays, count: int) -> TemplateShape:
    spacing = read(arrays, "spacing", None, least=0).astype(float)
    ndim, grid = len(spacing), (None,) * len(spacing)
    shape = TemplateShape(
        floats(read(arrays, "distances", count + 1, *grid)),
        spacing,
        tuple(Topology(*row) for row in read(arrays, "topologies", count, 3, least=-1).tolist()),
        float(read(arrays, "pitch", least=0)),
        floats(read(arrays, "modes", None, ndim, *grid)),
        read(arrays, "turns", None, ndim, ndim) if "turns" in arrays else None,
    )
    lattice = shape.modes.shape[2:]
    if ndim not in (2, 3) or not 0 < count <= MAX_STRUCTURES or min(lattice) < 2:
        raise ValueError("it holds no 2D or 3D shape")
    if np.prod(lattice, dtype=float) > MAX_NODES:
        raise ValueError(f"its lattice has more than {MAX_NODES:,} nodes")
    shape.check()
    return shape


def of_appearance(appearance: Appearance) -> dict[str, np.ndarray]:
    prior = appearance.prior
    arrays = {"window_origin": prior.origin, "window_step": prior.step}
    arrays |= {"prior": prior.values, "mean_image": appearance.mean}
    return arrays | {f"layer_{i}": weight for i, weight in enumerate(appearance.weights)}


def appearance_in(arrays: Arrays, count: int, ndim: int) -> Appearance | None:
    if "prior" not in arrays:
        return None
    values = floats(read(arrays, "prior", count, *(None,) * ndim))
    prior = Field(values, read(arrays, "window_origin", ndim), read(arrays, "window_step", ndim))
    mean = floats(read(arrays, "mean_image", None, *prior.shape))
    layers = sum(name.startswith("layer_") for name in arrays)
    weights = [floats(read(arrays, f"layer_{i}", None, None)) for i in range(layers)]
    taps, inputs = 3**ndim, 2 * len(mean) + 2 * count
    had = weights[0].shape[1] // taps
    if had in (len(mean), inputs - count):  # versions 1 and 2 lacked the later inputs
        weights[0] = np.insert(weights[0], [had * taps] * (inputs - had) * taps, 0, 1)
    unet.check(weights, inputs, count + 1, prior.shape)
    return Appearance(prior, mean, tuple(weights))


def of_examples(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """Without their names, which may be those of patients."""
    arrays: dict[str, np.ndarray] = {}
    for i, (_, regions, _, spacing, image) in enumerate(examples):
        arrays |= {f"example_{i}_regions": regions, f"example_{i}_spacing": spacing}
        if image:
            arrays[f"example_{i}_image"] = image.values.astype(np.float16)
            arrays |= {f"example_{i}_origin": image.origin, f"example_{i}_step": image.step}
    return arrays


def examples_in(arrays: Arrays, labels: tuple[int, ...], ndim: int) -> tuple[Example, ...]:
    examples: list[Example] = []
    while f"{(key := f'example_{len(examples)}')}_regions" in arrays:
        regions = read(arrays, f"{key}_regions", *(None,) * ndim, least=-1).astype(np.uint8)
        if np.setdiff1d(regions, 0).tolist() != list(range(1, len(labels) + 1)):
            raise ValueError(f"{key} has other structures than the template")
        spacing, image = read(arrays, f"{key}_spacing", ndim, least=0).astype(float), None
        if f"{key}_image" in arrays:
            image = Field(
                floats(read(arrays, f"{key}_image", len(arrays["mean_image"]), *(None,) * ndim)),
                read(arrays, f"{key}_origin", ndim),
                read(arrays, f"{key}_step", ndim, least=0),
            )
        name = f"earlier example {len(examples) + 1}"
        examples.append(Example(name, regions, labels, spacing, image))
    return tuple(examples)


def of_segments(segments: Mapping[int, Segment]) -> dict[str, np.ndarray]:
    entries = {label: segment._asdict() for label, segment in segments.items()}
    return {"segments": np.array(json.dumps(entries, default=np.generic.item))} if entries else {}


def segments_in(arrays: Arrays) -> dict[int, Segment]:
    entries = dict(json.loads(str(arrays.get("segments", "{}"))))
    return {
        int(label): Segment(**entry | {"colour": entry["colour"] and tuple(entry["colour"])})
        for label, entry in entries.items()
    }


def of_profile(profile: Profile | None) -> dict[str, np.ndarray]:
    return {f"profile_{k}": array for k, array in profile.to_arrays().items()} if profile else {}


def profile_in(arrays: Arrays) -> Profile | None:
    own = {k.removeprefix("profile_"): arrays[k] for k in arrays if k.startswith("profile_")}
    return Profile.from_arrays(own) if own else None
