"""The trained weights that the package ships."""

from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np

from ..core import archive
from ..core.field import floats
from . import unet
from .inference import Network


class Role(StrEnum):
    """What a network is trained for. The others go on from the general one, and are as large."""

    GENERAL = "network"  # every prompt
    SINGLE = "single"  # in 3D, the first outline from one click, one box or painted slices
    CORRECTIONS = "corrections"  # one click that goes against an outline


def weights_file(ndim: int, role: Role) -> Path:
    return Path(__file__).with_name(f"{role}_{ndim}d.npz")


@cache
def trained(ndim: int, role: Role) -> list[np.ndarray]:
    """The weights that `training.train` has written."""
    unet.keep_memory()
    return load(weights_file(ndim, role))


@cache
def network(ndim: int, role: Role) -> Network:
    """The `trained` weights, ready to run."""
    return Network(trained(ndim, role), ndim)


def load(path: Path) -> list[np.ndarray]:
    return archive.load(path, "network", 1, lambda layers: [floats(w) for w in layers.values()])


def save(path: Path, weights: unet.Weights) -> None:
    """At half precision to keep the package small."""
    layers = {f"layer_{i}": weight.astype(np.float16) for i, weight in enumerate(weights)}
    archive.save(path, "network", 1, layers)
