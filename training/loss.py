"""What the network should have answered on a window, and the gradient of the loss."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_shapefit.evidence.prediction import votes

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
        """Of cross-entropy and Dice for the outline, and cross-entropy for the two estimates."""
        chances, truth = expit(outputs[0].clip(-20, 20)), self.shares**2 * (3 - 2 * self.shares)
        total, shared = (chances + truth).sum() + 1, (chances * truth).sum()
        outline = ENTROPY * (chances - truth) / (truth.sum() + 0.03 * truth.size)
        outline -= OVERLAP * (truth - shared / total) / total * chances * (1 - chances)
        outline *= min((truth.sum() + self.kept_right) / self.size + 0.25, 1)
        # Equal shares for all windows, or the few that cannot be got right would drown the rest.
        outline /= 8 * (abs(outline).sum() + 0.02)
        dice, shares = min(self.dice(chances > 0.5), 1), votes(chances)
        right = np.clip((dice - WRONG) / (RIGHT - WRONG), 0, 1)
        score = SCORE * (expit((shares * outputs[1]).sum()) - right) * shares
        confidence = CONFIDENCE * (expit((shares * outputs[2]).sum()) - dice) * shares
        return np.array([outline, score, confidence], np.float32)
