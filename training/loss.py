"""What the network should have answered on a window, and the gradient of the loss."""

import math
from typing import Any, NamedTuple

import numpy as np

from napari_shapefit.evidence.prediction import OUTSIDE_VOTE

ENTROPY, OVERLAP, SCORE, CONFIDENCE = 0.5, 2.5, 0.15, 0.1  # the weights of the loss's terms
WRONG, RIGHT = 0.55, 0.88  # the Dice at which an outline's score should say so


class Truth(NamedTuple):
    shares: np.ndarray  # the object's share of each block
    size: float  # of the object in blocks, with what lies beyond the window
    # Beyond the window of a correction, the last answer stays: its size there, and what is right.
    kept: float = 0.0
    kept_right: float = 0.0

    def dice(self, mask: np.ndarray) -> float:
        shared = self.shares[mask].sum() + self.kept_right
        return float(2 * shared / (mask.sum() + self.kept + self.size))

    def slopes(self, outputs: np.ndarray) -> np.ndarray:
        """The gradient of the loss by the network's `outputs`."""
        flat, shares = outputs.reshape(len(outputs), -1), self.shares.ravel()
        found = slopes(flat, np.ones_like(shares), shares, *self[1:])[0]
        return np.array(found, np.float32).reshape(outputs.shape)


def slopes(
    outputs: Any, valid: Any, shares: Any, size: Any, kept: Any, kept_right: Any
) -> tuple[list[Any], Any]:
    """Of cross-entropy and Dice for the outline, and cross-entropy for the two estimates.

    It returns each window's Dice too. The arrays are numpy's or torch's, with the blocks on the
    last axis, and may hold a batch of windows whose padding is 0 in `valid` and `shares`.
    """
    chances, truth = _expit(outputs[0]) * valid, shares**2 * (3 - 2 * shares)
    total, shared, wanted = _sum(chances + truth) + 1, _sum(chances * truth), _sum(truth)
    outline = ENTROPY * (chances - truth) / (wanted + 0.03 * _sum(valid))
    outline -= OVERLAP * (truth - shared / total) / total * chances * (1 - chances)
    outline *= ((wanted + kept_right) / size + 0.25).clip(0, 1)
    # Equal shares for all windows, or the few that cannot be got right would drown the rest.
    outline /= 8 * (_sum(abs(outline)) + 0.02)
    mask, votes = chances > 0.5, chances + OUTSIDE_VOTE * valid
    votes /= _sum(votes)
    dice = (2 * (_sum(shares * mask) + kept_right) / (_sum(mask) + kept + size)).clip(0, 1)
    right = ((dice - WRONG) / (RIGHT - WRONG)).clip(0, 1)
    score = SCORE * (_expit(_sum(votes * outputs[1])) - right) * votes
    confidence = CONFIDENCE * (_expit(_sum(votes * outputs[2])) - dice) * votes
    return [outline, score, confidence], dice


def _sum(values: Any) -> Any:
    return values.sum(-1)[..., None]


def _expit(logits: Any) -> Any:
    return 1 / (1 + math.e ** -logits.clip(-20, 20))
