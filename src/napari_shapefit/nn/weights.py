"""The trained weights that the package ships."""

from functools import cache
from pathlib import Path

import numpy as np

from ..core import archive
from ..core.field import floats
from . import unet
from .inference import Network


def weights_file(ndim: int, correcting: bool = False) -> Path:
    """Of the network that outlines objects, or of the one that corrects outlines."""
    return Path(__file__).with_name(f"{'corrections' if correcting else 'network'}_{ndim}d.npz")


@cache
def trained(ndim: int, correcting: bool, /) -> list[np.ndarray]:
    """The weights that `training.train` has written."""
    unet.keep_memory()
    return load(weights_file(ndim, correcting))


@cache
def network(ndim: int, correcting: bool, /) -> Network:
    """The `trained` weights, ready to run."""
    return Network(trained(ndim, correcting), ndim)


def load(path: Path) -> list[np.ndarray]:
    return archive.load(path, "network", 1, lambda layers: [floats(w) for w in layers.values()])


def save(path: Path, weights: unet.Weights) -> None:
    """At half precision to keep the package small."""
    layers = {f"layer_{i}": weight.astype(np.float16) for i, weight in enumerate(weights)}
    archive.save(path, "network", 1, layers)
