"""The paper's energy: the squared distance of each voxel from its region's mean."""

import numpy as np


def chan_vese(channels: np.ndarray, cover: np.ndarray) -> tuple[np.ndarray, float]:
    """Evidence and constant with which the energy is `constant - sum(evidence * cover)`.

    `channels` is (channels, *cover's shape). The two means are the best ones for `cover`.
    """
    costs = []
    for share in (cover, 1 - cover):
        mean = np.tensordot(channels, share, cover.ndim) / max(share.sum(), 1e-6)
        costs.append(((channels.T - mean).T ** 2).sum(0))
    inside, outside = costs
    return outside - inside, float(outside.sum())
