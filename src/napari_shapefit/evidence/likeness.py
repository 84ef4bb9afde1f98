"""The odds that an outline is an object of the examples' kind. docs/finding.md has the method.

A small perceptron compares the outline with one example at a time. `training.likeness` fits it.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import logit, softmax

from ..nn import weights
from .descriptors import Descriptor
from .profile import Profile

WEIGHTS = Path(weights.__file__).with_name("likeness.npz")
_POOLING = 1.5  # in log-odds; the higher, the more the examples that agree less have a say
_NEAR = 1.0  # the distance in traits up to which a rejected object counts against an outline
_REJECTION = 8.0  # the most that it takes off the log-odds
_ABSOLUTE = slice(5, None)  # the traits that mean the same in every image


@cache
def trained() -> list[np.ndarray]:
    return weights.load(WEIGHTS)


def inputs(profile: Profile, found: Descriptor, opinions: np.ndarray) -> np.ndarray:
    """(outlines, examples, inputs). `opinions` has the network's score and confidence of each."""
    differences = profile.differences(found)[:, profile.wanted]
    own = np.c_[
        profile.traits(found)[:, _ABSOLUTE].clip(-4, 4),
        found.cut,
        opinions[:, 0].clip(-4, 4) / 2,
        logit(opinions[:, 1].clip(0.02, 0.98)),
        np.ones(len(opinions)),
    ]
    own = np.repeat(own[:, None], differences.shape[1], 1)
    return np.dstack([differences.clip(0), (-differences[..., :-1]).clip(0), own])


def perceptron(layers: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """One hidden layer, beside a linear term."""
    hidden, output, linear = layers
    return np.tanh(rows @ hidden) @ output + rows @ linear


def log_odds(
    profile: Profile,
    found: Descriptor,
    opinions: np.ndarray,
    layers: Sequence[np.ndarray] | None = None,
) -> np.ndarray:
    """For each of the stacked descriptors `found`."""
    each = perceptron(layers or trained(), inputs(profile, found, opinions))
    odds = (each * softmax(each / _POOLING, 1)).sum(1)
    if profile.wanted.all():
        return odds
    away = np.linalg.norm(profile.differences(found), axis=2)
    good, bad = away[:, profile.wanted].min(1), away[:, ~profile.wanted].min(1)
    nearer = ((good - bad) / (good + bad + 1e-9) * 2).clip(0, 1)
    return odds - _REJECTION * nearer / (1 + (bad / _NEAR / 2) ** 4)
